package wire_test

import (
	"encoding/binary"
	"encoding/hex"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

var sample = bucket.Bucket{
	Tally: bucket.Tally{
		Level: bucket.Level{At: 1000, Used: 3, Rest: 4, Rate: bucket.Rate{Count: 5, Period: 6 * time.Nanosecond}},
		Log:   []bucket.Entry{{At: 990, Units: 1}, {At: 995, Units: 2}},
	},
	Holds:   []bucket.Hold{{ID: 8, Units: 7, Deadline: 1009}},
	Credits: []bucket.Credit{{ID: 1, Left: 2, Expires: 3}},
}

// Data directories hold these bytes, so they can never change.
func TestTheStoredFormOfABucket(t *testing.T) {
	const want = "d00f" + "06" + "08" + "0a0c" + "04" + "1302" + "0a04" + "02" + "0000000000000008" + "0e12" + "02" + "0000000000000001" + "0406"
	data := wire.Bucket(nil, &sample)
	if got := hex.EncodeToString(data); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	r := wire.Read(data)
	if got := r.Bucket(); r.End() != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("read back %+v, %v", got, r.End())
	}
}

func TestBytesThatEndEarlyOrLateAreMalformed(t *testing.T) {
	data := append(wire.Bucket(nil, &sample), 0)
	for size := range len(data) + 1 {
		r := wire.Read(data[:size])
		r.Bucket()
		if (r.End() == nil) != (size == len(data)-1) {
			t.Errorf("%d bytes of %d: %v", size, len(data)-1, r.End())
		}
	}
}

func TestNumbersAreReadAsTheStandardLibraryReadsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		noise := rapid.SliceOfN(rapid.Byte(), 12, 12).Draw(t, "bytes")
		for long := range noise {
			data := slices.Clone(noise)
			for i := range long {
				data[i] |= 0x80
			}
			data[long] &^= 0x80
			for end := range len(data) + 1 {
				want, size := binary.Varint(data[:end])
				r := wire.Read(data[:end])
				if got := r.Int(); got != want || r.Failed() != (size <= 0) || r.More() != (size > 0 && size < end) {
					t.Fatalf("%x: got %d, failed %v; want %d from %d bytes", data[:end], got, r.Failed(), want, size)
				}
				if size > 0 && size < end {
					var low bool
					r.Flags(&low)
					if low != (data[size]&1 == 1) {
						t.Fatalf("%x: the reader is not at byte %d", data[:end], size)
					}
				}
			}
		}
	})
}

func FuzzBucket(f *testing.F) {
	f.Add(wire.Bucket(nil, &sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := wire.Read(data)
		b := r.Bucket()
		if r.End() != nil {
			return
		}
		again := wire.Read(wire.Bucket(nil, &b))
		if got := again.Bucket(); !reflect.DeepEqual(got, b) {
			t.Errorf("%+v became %+v", b, got)
		}
	})
}
