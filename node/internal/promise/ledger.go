package promise

import "github.com/varco-limiter/varco/bucket"

// Ledger is how far one bucket in its owner's memory is ahead of the log. Its zero value is
// that of a bucket that was just loaded from the log.
//
// Invariants:
//
//  1. The units that were admitted, and are in no committed record, are never more than the
//     allowance. A check that would pass it is answered only after a commit.
//  2. Whatever a charge of one allowance would not make up for is also committed first: a
//     reservation, a refund, a unit taken from credit, and debt.
//  3. Units stop counting as unlogged only when a record that has them is known to be
//     committed, or when they have refilled.
//  4. A bucket is never dropped from memory while a record of it is due or on its way.
type Ledger struct {
	unlogged bucket.Units
	// changed says that the bucket differs from the last record that was sent, and due that the
	// next commit must have it.
	changed, due bool
	// sending counts the commits with it that are on their way.
	sending uint8

	// Recorded says that the log has some record of the bucket, and Idle that nothing has
	// touched it since the last sweep. They are the owner's, and here only to share the space.
	Recorded, Idle bool
}

// NeedsCommit reports whether what c takes must be in the log before it is answered.
func (l Ledger) NeedsCommit(c *bucket.Cell, act *bucket.Act) bool {
	n, changes := c.Takes(true, act)
	if !changes {
		return false
	}
	pastAllowance := l.unlogged+n > c.Rule.Allowance()
	intoDebt := n > c.Verdict.Before.Remaining
	return pastAllowance || act.Reserves(c) || n < 0 || intoDebt || c.Bucket.OnCredit(c.Rule, n)
}

// WantsRecord reports whether taking n units should start a commit. It does from half an
// allowance, so that the commit is usually done before any check has to wait for it.
func (l Ledger) WantsRecord(c *bucket.Cell, n bucket.Units, act *bucket.Act) bool {
	return l.NeedsCommit(c, act) || 2*(l.unlogged+n) >= c.Rule.Allowance()
}

// Took returns l after a check has taken n units. If the check waits for a commit that has
// this bucket, they are logged before they are admitted, and never count as unlogged.
func (l Ledger) Took(n bucket.Units, loggedFirst bool) Ledger {
	if !loggedFirst {
		l.unlogged += max(n, 0)
	}
	return l
}

// Refilled returns l for a bucket that is full again. No record could show more left than
// that, so its unlogged units need none. A commit on its way will still subtract its own.
func (l Ledger) Refilled() Ledger {
	if !l.Committing() {
		l.unlogged = 0
	}
	return l
}

// CopiedFrom returns l for a new bucket that starts as a copy of the overflow bucket. After a
// loss the copy is made again from that one's record, so what the record lacks counts against
// the copy's allowance too.
func (l Ledger) CopiedFrom(overflow Ledger) Ledger {
	l.unlogged = overflow.unlogged
	return l
}

// Touched returns l after any change to the bucket.
func (l Ledger) Touched() Ledger {
	l.changed, l.Idle = true, false
	return l
}

// MadeDue returns l once the next commit must have the bucket.
func (l Ledger) MadeDue() Ledger {
	l.changed, l.due = true, true
	return l
}

// Sent returns l once the bucket's record is in a commit, and the unlogged units that the commit
// covers: all but those that a commit ahead of it, which is still on its way, will subtract.
func (l Ledger) Sent(ahead bucket.Units) (_ Ledger, covered bucket.Units) {
	l.changed, l.due, l.Idle = false, false, false
	l.sending++
	return l, l.unlogged - ahead
}

// Committed returns l once that commit is known to be in the log. Units that were admitted
// meanwhile stay unlogged.
func (l Ledger) Committed(covered bucket.Units) Ledger {
	l.unlogged -= covered
	l.sending--
	return l
}

// Failed returns l once that commit's outcome is unknown. Its units stay unlogged, and the
// owner makes the bucket due again.
func (l Ledger) Failed() Ledger {
	l.sending--
	return l
}

// Changed reports whether the bucket differs from the last record that was sent.
func (l Ledger) Changed() bool { return l.changed }

// Due reports whether the next commit must have the bucket.
func (l Ledger) Due() bool { return l.due }

// Sending reports whether a record of the bucket is on its way.
func (l Ledger) Sending() bool { return l.sending > 0 }

// Committing reports whether a record of the bucket is due or on its way.
func (l Ledger) Committing() bool { return l.due || l.Sending() }

// Exceeds reports whether more is unlogged than an allowance, as after a policy that lowers it.
func (l Ledger) Exceeds(allowance bucket.Units) bool { return l.unlogged > allowance }
