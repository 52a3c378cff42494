package state

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Losses returns the charges for this partition's lost owners that may still count under a limit.
func (s *Shard) Losses(limit bucket.LimitID) []bucket.Loss {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(each(s.losses[limit]))
}
