// Package backup is the file that keeps a region's snapshot outside the region. It adds
// what a data directory would: a description, and proof that the snapshot is whole.
//
// A file is a line that names it, the format as one byte, and then frames that each start
// with their length as four bytes: a [Summary] in JSON, the snapshot in any number, and an
// empty one. It ends with the SHA-256 of all that.
package backup

import (
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

const (
	magic = "varco backup\n"

	// FrameBytes is the most that a frame holds.
	FrameBytes = 256 << 10
	// MaxBytes is the largest snapshot. Ten million token buckets take an eighth of it.
	MaxBytes int64 = 4 << 30
)

// What can be wrong with a file, beside state.ErrDamaged and state.ErrNewerFormat.
var (
	ErrForeign  = errors.New("not a file of `varco snapshot save`")
	ErrTooLarge = fmt.Errorf("larger than a snapshot may be, which is %d GiB", MaxBytes>>30)
)

// IsFault reports whether err is the file's own, and not one of reading it. Such an error
// completes the sentence "the file is".
func IsFault(err error) bool {
	return errors.Is(err, ErrForeign) || errors.Is(err, ErrTooLarge) || errors.Is(err, state.ErrDamaged) || errors.Is(err, state.ErrNewerFormat)
}

// Summary describes a snapshot, as of when its save began.
type Summary struct {
	Region string `json:"region"`
	// Node saved it, with this Version of Varco.
	Node    string `json:"node"`
	Version string `json:"version"`
	// At is the time of the last entry that it has.
	At             time.Time `json:"at"`
	PolicyRevision uint64    `json:"policy_revision"`
	Buckets        int       `json:"buckets"`
	Overrides      int       `json:"overrides"`
	// Charged is how many partitions had an owner that did not log its use. A restore
	// charges their buckets one allowance.
	Charged int `json:"charged_partitions"`
	// Stale says that the node was cut off.
	Stale bool `json:"stale"`
}
