package checks

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/route"
)

// TakeBlock sets aside up to want repetitions of a check, for a client to admit by itself. It
// returns how many, and the token to return them with.
func (s *Service) TakeBlock(ctx context.Context, c *bucket.Check, want int64, d *bucket.Decision) (checks int64, token string, _ error) {
	if want < 1 || want > int64(bucket.MaxUnits) {
		return 0, "", bucket.Invalid("want", "must be from 1 to %d", bucket.MaxUnits)
	}
	if err := s.accept(c); err != nil {
		return 0, "", err
	}
	checks, token, err := s.Router.TakeBlock(ctx, c, want, d)
	if checks > 0 {
		s.Meter.NoteBlock(c, d)
	}
	return checks, token, route.Failure(err)
}

// ReturnBlock counts the checks that a block admitted, and gives the rest back.
func (s *Service) ReturnBlock(ctx context.Context, token string, used int64) error {
	if err := s.Replica.Answering(); err != nil {
		return err
	}
	met, settled, err := s.Router.ReturnBlock(ctx, token, used)
	if settled {
		s.Meter.CountBlock(met, uint64(used))
	}
	return route.Failure(err)
}
