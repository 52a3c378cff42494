package grpcapi

import (
	"sync/atomic"
	"time"
)

// A lateWatch notices a call whose message does not follow its headers. One timer serves
// all the calls of a connection, since a timer for each costs as much as its decision.
//
// Time is cut into turns, and each call is counted under the turn in which it began. A call that
// still waits when the following turn ends is late. With turns of 10 s, it has had 10 to 20 s.
type lateWatch struct {
	turn    atomic.Uint32
	waiting [2]atomic.Int32
	running atomic.Bool
}

// begin counts a call as waiting. The caller subtracts 1 from the result once its message has come.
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
		w.running.Store(false)
		if w.waiting[0].Load()+w.waiting[1].Load() > 0 {
			w.start(turn, late)
		}
	})
}
