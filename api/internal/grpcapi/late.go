package grpcapi

import (
	"sync/atomic"
	"time"
)

// A lateWatch notices a call whose message does not follow its headers. One timer serves
// all the calls of a connection, since a timer for each costs as much as its decision.
//
// Calls are counted by the turn in which they began. One that is still there when the next
// turn ends is late: so it has had one turn at least, and two at most.
type lateWatch struct {
	turn    atomic.Uint32
	waiting [2]atomic.Int32
	running atomic.Bool
}

// begin returns the count from which the call takes itself once its message is there.
func (w *lateWatch) begin(turn time.Duration, late func()) *atomic.Int32 {
	waiting := &w.waiting[w.turn.Load()%2]
	waiting.Add(1)
	w.start(turn, late)
	return waiting
}

func (w *lateWatch) start(turn time.Duration, late func()) {
	if w.running.Load() || w.running.Swap(true) {
		return
	}
	time.AfterFunc(turn, func() {
		if w.waiting[(w.turn.Load()+1)%2].Load() > 0 {
			late()
			return
		}
		w.turn.Add(1)
		if w.running.Store(false); w.waiting[0].Load()+w.waiting[1].Load() > 0 {
			w.start(turn, late)
		}
	})
}
