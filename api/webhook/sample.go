package webhook

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
)

// SendSample sends a made-up warning, and returns it. It has a type of its own, so that no customer
// is written to, and a new ID, so that a receiver does not drop a second one as a repeat.
func (s *Sender) SendSample(ctx context.Context) (*warning.Event, error) {
	now := time.Now().UTC().Truncate(time.Millisecond)
	month := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	e := &warning.Event{
		Time: now, Region: "default", Limit: "plan",
		Subject: bucket.Subject{}.String(), Attributes: map[string]string{"tenant": "example"},
		Percent: 80, Used: 80_000, Capacity: 100_000, WindowStart: month, WindowEnd: month.AddDate(0, 1, 0),
	}
	rand.Read(e.ID[:])
	return e, s.post(ctx, sampleType, e)
}
