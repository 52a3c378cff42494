package promise

import "github.com/varco-limiter/varco/node/internal/op"

// Vote makes one answer of those of a check's owners.
//
// Invariants:
//
//  1. A check passes only if every owner, and every lease that stands in for one, lets it.
//  2. With several owners, each only holds its units until the vote is over. Taking them and
//     refunding them later would not do: the bucket could refill and be emptied in between, and
//     the refund would then be extra.
//  3. An attempt that is given up gives all of its holds back before the next begins.
//  4. Leases are asked last, so they never need to give anything back.
//  5. A refund is never sent twice, and never goes to a lease. Neither does a charge with an
//     ID, which only the owner can know again.
type Vote struct {
	// NeedsOwners says that no lease may stand in, and Repeatable that the owners would know a
	// second copy from a first.
	NeedsOwners, Repeatable bool
	// Denied says that some owner has denied the check.
	Denied bool

	again, unanswered bool
	failure           Failure
}

// NeedsHolds reports whether a check's owners must only hold its units. After a denial that
// stands, whoever is still to be asked must give them back too.
func NeedsHolds(owners int, denied bool) bool { return owners > 1 || denied }

// Ballot is what became of the part of a check that was sent to one owner.
type Ballot struct {
	Outcome op.Outcome
	Passed  bool
	// WorthRetrying says that the partition is moving, or has just moved, and the check has
	// time left.
	WorthRetrying bool
}

// Failure is why a check has no answer at all.
type Failure uint8

// The failures.
const (
	NoFailure  Failure = iota
	Overloaded         // too much is queued for an owner
	Refused            // an owner cannot do it, and has said why
	NoOwner            // it needs an owner, and none answered
)

// With returns v with one more owner's ballot.
func (v Vote) With(b Ballot) Vote {
	switch {
	case b.Outcome == op.Done:
		v.Denied = v.Denied || !b.Passed
	case b.Outcome == op.Overloaded:
		v.failure = Overloaded
	case b.Outcome == op.Refused && v.Repeatable:
		v.failure = Refused
	case b.Outcome.InDoubt() && v.NeedsOwners && !v.Repeatable:
		v.failure = NoOwner
	case b.WorthRetrying:
		v.again = true
	case v.NeedsOwners:
		v.failure = NoOwner
	default:
		v.unanswered = true
	}
	return v
}

// Step is what to do once every ballot is in.
type Step uint8

// The steps. The attempt's holds are given back unless the check ends up admitted.
const (
	Admit     Step = iota
	Deny           // limits that always charge keep their units
	AskLeases      // for the draws that no owner answered; they only take if nobody has denied
	TryAgain
	Fail
)

// Result returns the next step, and for Fail its cause.
func (v Vote) Result() (Step, Failure) {
	switch {
	case v.failure != NoFailure:
		return Fail, v.failure
	case v.again:
		return TryAgain, NoFailure
	case v.unanswered:
		return AskLeases, NoFailure
	case v.Denied:
		return Deny, NoFailure
	}
	return Admit, NoFailure
}
