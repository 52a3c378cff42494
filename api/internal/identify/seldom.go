package identify

import (
	"sync/atomic"
	"time"
)

// Seldom keeps a message that any request can cause from flooding the log. Its
// zero value is ready for use.
type Seldom struct{ minute atomic.Int64 }

// Due reports true once in each minute of the clock.
func (s *Seldom) Due() bool {
	now, last := time.Now().Unix()/60, s.minute.Load()
	return now != last && s.minute.CompareAndSwap(last, now)
}
