// Package wire is the binary form of buckets, as the log, snapshots and peers
// carry them. It has no version of its own: whatever contains it does, and must
// raise it for any change here. A bucket without a mark and a past has the bytes of format 1.
//
// Hashes are eight big-endian bytes. Every other number is a signed varint, and a
// list starts with its length.
package wire

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// ErrMalformed is bytes that end early, go on too long, or cannot mean anything.
var ErrMalformed = errors.New("malformed data")

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Int appends a number.
func Int[T integer](to []byte, n T) []byte { return binary.AppendVarint(to, int64(n)) }

// Hash appends a number whose bits are all in use.
func Hash[T ~uint64](to []byte, n T) []byte { return binary.BigEndian.AppendUint64(to, uint64(n)) }

// Flags appends up to eight booleans as one byte, the first in the lowest bit.
func Flags(to []byte, flags ...bool) []byte {
	var packed byte
	for i, set := range flags {
		if set {
			packed |= 1 << i
		}
	}
	return append(to, packed)
}

// Bytes appends data after its length.
func Bytes[T ~string | ~[]byte](to []byte, data T) []byte { return append(Int(to, len(data)), data...) }

// Key appends k.
func Key(to []byte, k bucket.Key) []byte {
	return Hash(Hash(Hash(to, k.Limit), k.Subject.Hi), k.Subject.Lo)
}

// Rate appends r.
func Rate(to []byte, r bucket.Rate) []byte { return Int(Int(to, r.Count), r.Period) }

// RuleRef appends ref. A negative period says that a burst follows, which format 1 has no room for.
func RuleRef(to []byte, ref bucket.RuleRef) []byte {
	to = Int(to, ref.Variant)
	if ref.CallerBurst == 0 {
		return Rate(to, ref.CallerRate)
	}
	ref.CallerRate.Period = -ref.CallerRate.Period
	return Int(Rate(to, ref.CallerRate), ref.CallerBurst)
}

// Amendment appends a.
func Amendment(to []byte, a bucket.Amendment) []byte {
	return Int(Int(Int(Hash(to, a.Hold), a.Used), a.Deadline), a.At)
}

// Reader reads what the functions above append. After its first error it gives
// zeros, so that a caller checks once, at the end.
type Reader struct {
	data   []byte
	failed bool
}

// Read returns a reader of data.
func Read(data []byte) Reader { return Reader{data: data} }

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return len(r.data) > 0 }

// Fail marks the data as malformed.
func (r *Reader) Fail() { r.data, r.failed = nil, true }

// Failed reports whether the data has turned out to be malformed.
func (r *Reader) Failed() bool { return r.failed }

// End returns ErrMalformed unless all of the data was read, and no more.
func (r *Reader) End() error {
	if r.failed || r.More() {
		return ErrMalformed
	}
	return nil
}

// Int reads a number.
func (r *Reader) Int() int64 {
	var zigzag uint64
	var size int
	if len(r.data) > 0 && r.data[0] < 0x80 {
		zigzag, size = uint64(r.data[0]), 1
	} else {
		zigzag, size = longUvarint(r.data)
	}
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.data = r.data[size:]
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// longUvarint is binary.Uvarint, eight bytes at a time. A record has three numbers of seven to nine
// bytes, and every replica reads every record.
func longUvarint(data []byte) (n uint64, size int) {
	const more = 0x8080808080808080
	if len(data) < 9 {
		return binary.Uvarint(data)
	}
	word := binary.LittleEndian.Uint64(data)
	switch ends := ^word & more; {
	case ends != 0:
		throughFirstEnd := ends ^ (ends - 1)
		return packSevens(word & throughFirstEnd), bits.TrailingZeros64(ends)/8 + 1
	case data[8] < 0x80:
		return packSevens(word) | uint64(data[8])<<56, 9
	}
	return binary.Uvarint(data)
}

// packSevens joins the low seven bits of each byte: in pairs, then in fours, then all eight.
func packSevens(word uint64) uint64 {
	word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
	word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
	return word&0x000000000fffffff | word&0x0fffffff00000000>>4
}

// Below reads a number from zero to below limit.
func (r *Reader) Below(limit int) int {
	n := r.Int()
	if n < 0 || n >= int64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Len reads the length of a list. It cannot be more than the bytes that are left,
// which bounds what malformed data makes a caller allocate.
func (r *Reader) Len() int { return r.Below(len(r.data)) }

// Units reads a count of units.
func (r *Reader) Units() bucket.Units { return bucket.Units(r.Int()) }

// Instant reads a time.
func (r *Reader) Instant() bucket.Instant { return bucket.Instant(r.Int()) }

// Duration reads a length of time.
func (r *Reader) Duration() time.Duration { return time.Duration(r.Int()) }

func (r *Reader) take(n int) []byte {
	if n > len(r.data) {
		r.Fail()
		return make([]byte, n)
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// Hash reads a hash.
func (r *Reader) Hash() uint64 { return binary.BigEndian.Uint64(r.take(8)) }

// Flags reads booleans.
func (r *Reader) Flags(flags ...*bool) {
	packed := r.take(1)[0]
	for i, flag := range flags {
		*flag = packed&(1<<i) != 0
	}
}

// Bytes reads data, without copying it.
func (r *Reader) Bytes() []byte { return r.take(r.Len()) }

// Key reads a key.
func (r *Reader) Key() bucket.Key {
	hashes, big := r.take(3*8), binary.BigEndian
	return bucket.Key{Limit: bucket.LimitID(big.Uint64(hashes)), Subject: bucket.Subject{Hi: big.Uint64(hashes[8:]), Lo: big.Uint64(hashes[16:])}}
}

// Rate reads a rate.
func (r *Reader) Rate() bucket.Rate { return bucket.Rate{Count: r.Units(), Period: r.Duration()} }

// RuleRef reads the name of a rule.
func (r *Reader) RuleRef() bucket.RuleRef {
	ref := bucket.RuleRef{Variant: bucket.VariantID(r.Int()), CallerRate: r.Rate()}
	if ref.CallerRate.Period < 0 {
		ref.CallerRate.Period, ref.CallerBurst = -ref.CallerRate.Period, r.Units()
	}
	return ref
}

// Amendment reads an amendment.
func (r *Reader) Amendment() bucket.Amendment {
	return bucket.Amendment{Hold: bucket.HoldID(r.Hash()), Used: r.Units(), Deadline: r.Instant(), At: r.Instant()}
}

func list[T any](r *Reader, item func() T) (items []T) {
	if n := r.Len(); n > 0 {
		items = make([]T, n)
	}
	for i := range items {
		items[i] = item()
	}
	return items
}
