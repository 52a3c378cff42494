package op

import (
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/bucket/wire"
)

// The kinds that are about a bucket's queue. Each has one draw, and needs feature level 2.
const (
	// Wait takes a Place in the queue, for as long as its Patience. It is answered Passed when its turn has
	// come, and otherwise when it cannot come in time. Repeated, it replaces the first.
	Wait Kind = 65
	// Leave gives up a Place and its turn. Late or repeated, it finds none. With no Place it only asks
	// whether the receiver would take a Wait.
	Leave Kind = 66
)

// Waiting is what an op says of a check that has a wait. All of it needs feature level 2.
type Waiting struct {
	// MayWait says that a denial of this Check only begins a wait, and must count for nothing.
	MayWait bool
	// GaveUp says that this is the last Check of one with a wait. Excused adds that the wait failed for lack
	// of room or of an owner. That was not its subject's doing, so it begins no ban.
	GaveUp, Excused bool
	// Place is set once the check has waited.
	Place queue.Place
	// Reserves says that a Wait is for a reservation, and Rejoins that it comes from a queue that has moved.
	Reserves, Rejoins bool
}

func (w *Waiting) appendWaiting(to []byte) []byte {
	return wire.Hash(wire.Int(wire.Flags(to, w.MayWait, w.Reserves, w.Rejoins, w.GaveUp, w.Excused), w.Place.Since), w.Place.ID)
}

func (w *Waiting) readWaiting(r *wire.Reader) {
	r.Flags(&w.MayWait, &w.Reserves, &w.Rejoins, &w.GaveUp, &w.Excused)
	w.Place = queue.Place{Since: r.Instant(), ID: queue.ID(r.Hash())}
}
