package snapshot

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// mostAhead is how far past the clocks a restore may move the time of a region that has something to lose.
const mostAhead = 24 * time.Hour

// latestDate returns the latest date that a file may have, or zero for any.
//
// A restore moves the region's time up to its file's, for good, and the audit trail ages by that
// time. The bound is by the clocks, so that one restore after another gets no further. A new region
// takes any file, or the backup of a cluster whose clocks once ran ahead would be lost.
func (s *Service) latestDate(force bool) bucket.Instant {
	v := s.Replica.View()
	isNew := !force && len(v.Tokens.Issued) == 0
	if isNew || v.Level() < state.Level2 {
		return 0
	}
	return max(s.Replica.Time(), bucket.At(s.Replica.ClockTime().Add(mostAhead)))
}
