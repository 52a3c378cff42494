// Package warning has the event that a limit's `notify` makes when a subject's use reaches a
// threshold, and the rule that says when it has.
package warning

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Event says that a subject has reached a threshold in a window. Its JSON is both what a region
// stores and what a receiver gets, so no field can be renamed.
type Event struct {
	ID ID `json:"id"`
	// Time is when the region took note of it.
	Time    time.Time     `json:"time"`
	Region  bucket.Region `json:"region"`
	Limit   string        `json:"limit"`
	Variant string        `json:"variant,omitempty"`
	// Subject is the subject's hash, and Attributes has the values that its limit counts by.
	Subject    string            `json:"subject"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Percent    bucket.Percent    `json:"percent"`
	// Used and Capacity are as of Time. With a Currency, they are billionths of it.
	Used        bucket.Units `json:"used"`
	Capacity    bucket.Units `json:"capacity"`
	Currency    string       `json:"currency,omitempty"`
	WindowStart time.Time    `json:"window_start"`
	WindowEnd   time.Time    `json:"window_end"`
}

// ID names an event by what it is about, so it is the same whichever node makes the event, and
// however often.
type ID [16]byte

const idPrefix = "warn_"

// NewID returns the ID of a threshold in one window of a bucket. The region is empty for a limit
// that counts once for all regions.
func NewID(region bucket.Region, key bucket.Key, start, end bucket.Instant, percent bucket.Percent) ID {
	about := make([]byte, 0, 128)
	for _, n := range []uint64{uint64(key.Limit), key.Subject.Hi, key.Subject.Lo, uint64(start), uint64(end), uint64(percent)} {
		about = binary.BigEndian.AppendUint64(about, n)
	}
	sum := sha256.Sum256(append(about, region...))
	return ID(sum[:len(ID{})])
}

func (id ID) String() string { return idPrefix + hex.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	digits, prefixed := strings.CutPrefix(string(text), idPrefix)
	raw, err := hex.DecodeString(digits)
	if !prefixed || err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not the ID of a warning", text)
	}
	*id = ID(raw)
	return nil
}

// A Channel is one way for events to leave a region. Each gets every event.
type Channel string

// The channels.
const (
	Webhook Channel = "webhook"
	Kafka   Channel = "kafka"
)

// A Receiver is the far end of a channel.
type Receiver interface {
	// Send returns nil once the event is safely there. It is called from several goroutines, and
	// may be called again for an event that it has taken. Its error is shown in the region's
	// status, so it must hold no secret.
	Send(ctx context.Context, e *Event) error
}
