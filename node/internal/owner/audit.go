package owner

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// maxUnloggedAudit bounds the entries that wait for one bucket's record, in bytes, so that they fit
// in a commit. That is some three thousand refunds at once.
const maxUnloggedAudit = 1 << 20

// actions has the operator's ops that the audit trail keeps.
var actions = map[op.Kind]state.Action{
	op.Reset: state.ActionReset, op.Grant: state.ActionGrant, op.Revoke: state.ActionRevoke, op.Lift: state.ActionLift,
}

// unloggedAudit has a partition's entries of the audit trail that are not known to be in the log.
//
// An entry is made under the same lock as its change, which is never taken back. It then goes with
// every record of its bucket until one is committed, and with no other. So the log has both or
// neither, whichever commits are lost. The trail ignores an entry that it has had.
type unloggedAudit struct {
	of map[bucket.Key]*auditQueue
	// last numbers the entries of all its buckets.
	last auditNumber
}

type auditNumber uint64

// auditQueue is the entries of one bucket, oldest first.
type auditQueue struct {
	entries []queuedEntry
	bytes   int
}

type queuedEntry struct {
	number  auditNumber
	encoded []byte
}

func (u *unloggedAudit) full(key bucket.Key) bool {
	q := u.of[key]
	return q != nil && q.bytes >= maxUnloggedAudit
}

func (u *unloggedAudit) add(key bucket.Key, e *state.AuditEntry) {
	if u.of == nil {
		u.of = map[bucket.Key]*auditQueue{}
	}
	if u.of[key] == nil {
		u.of[key] = &auditQueue{}
	}
	u.last++
	q, encoded := u.of[key], state.AppendAudit(nil, e)
	q.entries = append(q.entries, queuedEntry{u.last, encoded})
	q.bytes += len(encoded)
}

// attach adds a bucket's entries to the part that has its record. It returns the number of the last,
// or zero if there is none.
func (u *unloggedAudit) attach(key bucket.Key, part *state.Part) (last auditNumber) {
	if q := u.of[key]; q != nil {
		for _, e := range q.entries {
			part.Audit, last = append(part.Audit, e.encoded...), e.number
		}
	}
	return last
}

// logged forgets a bucket's entries up to one that attach returned.
func (u *unloggedAudit) logged(key bucket.Key, last auditNumber) {
	q := u.of[key]
	if q == nil {
		return
	}
	for len(q.entries) > 0 && q.entries[0].number <= last {
		q.bytes -= len(q.entries[0].encoded)
		q.entries = q.entries[1:]
	}
	if len(q.entries) == 0 {
		delete(u.of, key)
	}
}

// audit writes the entry for what an op has done to a cell, whose record must be due.
func audit(x *op.Op, v *state.View, c *bucket.Cell, at *place, e state.AuditEntry) {
	if v.Level() < state.Level2 {
		return
	}
	origin := x.Origin
	if origin == nil { // A node of the first release, in another region, does not say who asked.
		origin = op.NewOrigin(state.Actor{}, "")
	}
	// One op may change a subject's buckets under several limits, and each has an entry.
	e.ID = origin.ID ^ state.AuditID(c.Rule.Limit.ID)
	e.By, e.Limit, e.Subject = origin.By, c.Rule.Limit.Name, c.Subject.String()
	e.After = balanceText(c)
	if e.Note != "" && origin.Note != "" {
		e.Note += ", "
	}
	e.Note += origin.Note
	at.partition.audit.add(at.key, &e)
}

// balanceText says how a cell's bucket stands.
func balanceText(c *bucket.Cell) string {
	in := op.InspectionOf(&c.Bucket, c.Rule)
	currency := c.Rule.Limit.Currency
	text := fmt.Sprintf("used %s, remaining %s", currency.Amount(in.Used), currency.Amount(in.Remaining))
	var credit bucket.Units
	for _, each := range in.Credits {
		credit += each.Left
	}
	if credit > 0 {
		text += ", credit " + currency.Amount(credit)
	}
	if in.Banned {
		text += ", banned until " + in.Ban.Until.Time().UTC().Format(time.RFC3339)
	}
	return text
}

func isRefund(c bucket.Cell) bool { return c.Cost < 0 }

// spend makes a charge that has been judged, and audits what it refunds.
func (o *Owner) spend(x *op.Op, v *state.View, w *work, now clock.Reading) *waiter {
	if !slices.ContainsFunc(w.cells, isRefund) {
		return o.charge(x, w, now)
	}
	before := make([]string, len(w.cells))
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		if at.partition.audit.full(at.key) {
			x.Outcome = op.Overloaded
			return nil
		}
		before[i] = balanceText(c)
	}
	wait := o.charge(x, w, now)
	if wait == nil { // A refund that is made always waits for its record.
		return nil
	}
	for i := range w.cells {
		// A bucket that has had this charge's ID before has no cost by now.
		c, at := &w.cells[i], &w.places[i]
		if isRefund(*c) && !at.changes && c.Rule.Limit.KeepUsage > 0 {
			o.recordUnchanged(v, c, at)
		}
		if isRefund(*c) && at.changes {
			audit(x, v, c, at, state.AuditEntry{Action: state.ActionRefund, Before: before[i], Note: "amount " + c.Rule.Limit.Currency.Amount(-c.Cost)})
		}
	}
	return wait
}

func (o *Owner) charge(x *op.Op, w *work, now clock.Reading) *waiter {
	if x.Charge != 0 {
		return o.chargeOnce(x, w, now)
	}
	o.observe(x.Kind, w)
	return o.take(x, w, now)
}
