package promise

import "github.com/varco-limiter/varco/consensus/state"

// Term is the time in which an owner may decide from memory. Its zero value covers no time.
//
// Invariants:
//
//  1. A term runs for state.Term from when the owner sent a renewal, and only once the owner's
//     own replica has accepted that renewal.
//  2. The leader cannot see a renewal before it was sent, and waits state.EndAfter from then,
//     which is longer than a term even on a clock that runs 1% fast. So the term is over before
//     the leader ends it, and before anyone else decides for the owner's buckets.
//  3. An answer counts only if one term covers a reading from before the decision and a reading
//     from after it.
//
// The third is why a paused owner cannot over-admit. Say it reads the clock within its term,
// is frozen for a minute, and wakes to decide from a table that its successor has since
// emptied. The second reading is past the term, so the answer is thrown away. If it is frozen
// only after the second reading, then it decided while it still was the owner, and the loss
// that ended its term has charged for whatever it had not logged.
type Term struct {
	sent Reading
	held bool
}

// TermFrom returns the term of a renewal that was sent at the given reading, and accepted.
func TermFrom(sent Reading) Term { return Term{sent: sent, held: true} }

// Covers reports whether the owner may decide at a reading. Ask before deciding, and again
// afterwards, of the same Term: a later one says nothing of the time between.
func (t *Term) Covers(now Reading) bool { return t.held && now.Within(state.Term, t.sent) }

// Phase is where a node stands with one partition.
type Phase uint8

// The phases, in the order that a tenure goes through them.
const (
	Foreign  Phase = iota // another node's, or nobody's
	Serving               // deciding
	Stopped               // being handed over
	Released              // handed over, though the node's view has yet to show it
)

// Tenure is one stretch of a node's ownership of one partition.
//
// Invariants:
//
//  1. A node decides only in the epoch that its view of the log gives it.
//  2. A tenure that has stopped never serves again, so its last commit misses nothing.
//  3. Each tenure starts from the log. Nothing in memory outlives one: the node may have lost
//     the partition in between, without ever seeing that.
type Tenure struct {
	Phase Phase
	Epoch state.Epoch
}

// Following returns the tenure that a view of the log leaves a node with, and whether that is
// a new one, for which it must forget the partition's buckets.
func (t Tenure) Following(mine bool, epoch state.Epoch) (next Tenure, isNew bool) {
	switch {
	case mine && epoch != t.Epoch:
		return Tenure{Phase: Serving, Epoch: epoch}, true
	case !mine && t.Phase != Foreign:
		return Tenure{}, true
	}
	return t, false
}

// Serves reports whether the node may decide, given the partition's epoch in its view. After a
// restore the view can be ahead of the tenure.
func (t Tenure) Serves(epoch state.Epoch) bool { return t.Phase == Serving && t.Epoch == epoch }

// Leaving reports whether the partition is on its way to another owner.
func (t Tenure) Leaving() bool { return t.Phase == Stopped || t.Phase == Released }
