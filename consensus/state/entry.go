package state

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/varco-limiter/varco/bucket"
)

// Format is the newest version of entries and snapshots. This code reads every version up to
// it, and writes the one of its region's [Level].
const Format = 2

// What can be wrong with stored bytes.
var (
	ErrNewerFormat = errors.New("written by a newer version of Varco")
	ErrDamaged     = errors.New("damaged")
)

// Proposal is an entry without its envelope: a kind, then a body.
type Proposal []byte

const (
	kindCommand = 'c' // JSON
	kindCommit  = 'r'
	// kindFollowing is a commit too: see [Commit.Following].
	kindFollowing = 'f'
	kindReport    = 'l'
	kindUsage     = 'u'
)

// IsCommit reports whether p is a [Commit].
func (p Proposal) IsCommit() bool { return len(p) > 0 && (p[0] == kindCommit || p[0] == kindFollowing) }

// Proposal encodes c.
func (c Command) Proposal() Proposal {
	body, err := json.Marshal(c)
	if err != nil {
		panic(err) // Command has no field that can fail to encode.
	}
	return append(Proposal{kindCommand}, body...)
}

// An entry is its CRC-32C, the format, the leader's time, then the proposal. The
// checksum is here because the log's store has none.
const envelopeBytes = 4 + 1 + 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry returns p as the log of a region at the newest level holds it.
func (p Proposal) Entry(at bucket.Instant) []byte { return p.entry(NewestLevel, at) }

func (p Proposal) entry(format Level, at bucket.Instant) []byte {
	entry := append(make([]byte, 4, envelopeBytes+len(p)), byte(format))
	entry = append(binary.BigEndian.AppendUint64(entry, uint64(at)), p...)
	binary.BigEndian.PutUint32(entry, crc32.Checksum(entry[4:], castagnoli))
	return entry
}

// Verify checks that an entry is whole, and that this version can read it.
func Verify(entry []byte) error {
	if len(entry) <= envelopeBytes || binary.BigEndian.Uint32(entry) != crc32.Checksum(entry[4:], castagnoli) {
		return fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	return checkFormat(int(entry[4]))
}

func checkFormat(format int) error {
	if format > Format {
		return fmt.Errorf("%w (format %d; this one reads up to %d)", ErrNewerFormat, format, Format)
	}
	return nil
}

func openEntry(entry []byte) (bucket.Instant, Proposal, error) {
	if err := Verify(entry); err != nil {
		return 0, nil, err
	}
	return bucket.Instant(binary.BigEndian.Uint64(entry[5:])), entry[envelopeBytes:], nil
}

// decodeJSON refuses a field that it does not know: a replica that skipped one
// would no longer agree with the others.
func decodeJSON[T any](data []byte, into *T) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return fmt.Errorf("%w: %w", ErrNewerFormat, err)
	}
	return nil
}
