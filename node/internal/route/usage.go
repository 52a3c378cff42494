package route

import (
	"cmp"
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// Owners count the use that they admit. The node that answers a check counts what only it knows:
// that the check was denied in the end, that a lease admitted it, or that an owner's answer was lost.

func anyBilled(draws []bucket.Draw) bool {
	for i := range draws {
		if draws[i].Rule.Limit.KeepUsage > 0 {
			return true
		}
	}
	return false
}

func (j *job) source(c *call) op.Source { return op.Source{Policy: policyOf(c.view), Check: j.check} }

// name lets a leg's owner read the values of the subjects that have usage.
func (j *job) name(c *call, l *leg) {
	j.applied, j.epochs = c.router.Owner.Machine.Applied(), c.router.Table.Owners()
	j.routedBy = c.router.Owner.View()
	if l.to == c.router.Self {
		l.Source = j.source(c) // It seldom needs them, so they are not worked out yet.
	} else {
		l.PackValues(j.source(c))
	}
}

// bill counts something of one draw, unless this node has left its region.
func (r *Router) bill(d *bucket.Draw, from op.Source, e usage.Entry) {
	if d.Rule.Limit.KeepUsage > 0 && r.Leases.Enter() {
		r.Leases.Bill(d, from, e)
		r.Leases.Exit()
	}
}

// billDenial counts a denied check under each limit that denied it.
func (j *job) billDenial(c *call) {
	for i := range j.draws {
		d, v := &j.draws[i], &j.verdicts[i]
		if v.Reason == bucket.Fits || d.Rule.Limit.Shadow {
			continue
		}
		e := usage.Entry{Counts: usage.Counts{Denied: 1}}
		if v.Reason == bucket.Exhausted && !v.Degraded && !v.Held && warning.NearlyAll.ReachedBy(v.Capacity-v.Before.Remaining, v.Capacity) {
			e.Refused = d.Need
		}
		c.router.bill(d, j.source(c), e)
	}
}

// billLeased counts the draws that the leases are answering. The caller has entered them.
func (j *job) billLeased(c *call, act *bucket.Act, passed bool) {
	for i := range j.draws {
		d := &j.draws[i]
		if j.sources[i] != unanswered || !passed && !d.Rule.Limit.ChargeAlways {
			continue
		}
		e := usage.Entry{Counts: usage.Counts{Used: d.Cost}}
		if passed && c.TTL > 0 && d.Rule.Limit.Holds() {
			e.Kind, e.Hold, e.Deadline = usage.Held, act.Hold, act.ReserveUntil
		} else if d.Cost == 0 {
			continue
		}
		c.router.Leases.Bill(d, j.source(c), e)
	}
}

// billDoubts takes off what an owner may have counted without its answer arriving. The check is denied,
// or counted again by whoever admits it. A reservation is settled at zero instead, and a charge with an
// ID counts once as it is.
func (j *job) billDoubts(c *call) {
	if c.Kind == op.Peek || c.Charge != 0 {
		return
	}
	for i := range j.legs {
		l := &j.legs[i]
		if !l.Outcome.InDoubt() {
			continue
		}
		for _, draw := range l.draws {
			d := &j.draws[draw]
			countedLater := l.Tentative || c.TTL > 0 && d.Rule.Limit.Holds()
			if d.Cost > 0 && (!countedLater || d.Rule.Limit.ChargeAlways) {
				c.router.bill(d, j.source(c), j.doubt(c, d))
			}
		}
	}
}

func (j *job) doubt(c *call, d *bucket.Draw) usage.Entry {
	if !c.view.Decides(d.Rule.Limit.ID) {
		// This region's log cannot show whether the home's has it.
		return usage.Entry{Counts: usage.Counts{Used: -d.Cost}}
	}
	epoch := j.epochs[d.Subject.Partition()].Epoch
	return usage.Entry{Kind: usage.Doubted, Counts: usage.Counts{Used: d.Cost}, Sent: usage.Position{Index: uint64(j.applied), Epoch: uint64(epoch)}}
}

// unbill takes off a draw that a block was settled with, although its check did not pass.
func (j *job) unbill(c *call, draw int) {
	d := &j.draws[draw]
	c.router.bill(d, j.source(c), usage.Entry{Counts: usage.Counts{Used: -d.Cost}})
}

// A confirmation is a leg whose owner is to count its check.
type confirmation struct {
	job *job
	leg *leg
}

// confirmLater readies a tentative leg for an op.Confirm, and reports whether it has anything to count.
func (j *job) confirmLater(c *call, l *leg, ending bucket.Ending) (counts bool) {
	for i := range l.Draws {
		d := &l.Draws[i]
		limit := d.Rule.Limit
		used := ending == bucket.Admitted && (c.TTL == 0 || !limit.Holds()) || ending == bucket.Denied && limit.ChargeAlways
		if !used || limit.KeepUsage == 0 {
			d.Cost = 0
		}
		counts = counts || d.Cost > 0
	}
	if counts {
		l.Kind, l.Ending = op.Confirm, ending
		c.confirmations = append(c.confirmations, confirmation{j, l})
	}
	return counts
}

// confirm returns once the owners have counted the checks that all of them agreed to, or this node has.
// An owner that counted such a check sooner could crash before it heard of a denial.
func (c *call) confirm(now clock.Reading) {
	c.pending.Store(1)
	for _, cf := range c.confirmations {
		cf.leg.Patience = c.router.patience(now.Mono - c.began.Mono)
		c.send(cf.leg.to, &cf.leg.Op, now)
	}
	c.flush()
	if c.pending.Add(-1) > 0 {
		<-c.done
	}
	for _, cf := range c.confirmations {
		l := cf.leg
		if l.Outcome == op.Done || l.Outcome.InDoubt() {
			continue
		}
		for i, draw := range l.draws {
			if used := l.Draws[i].Cost; used > 0 {
				c.router.bill(&cf.job.draws[draw], cf.job.source(c), usage.Entry{Counts: usage.Counts{Used: used}})
			}
		}
	}
	c.confirmations = c.confirmations[:0]
}

// billedAbroad returns the region whose owners count a limit's usage, unless that is this one.
func billedAbroad(v *state.View, l *bucket.Limit) bucket.Region {
	if l.KeepUsage == 0 {
		return ""
	}
	if k := v.Homed[l.ID]; k != nil && k.Holder != v.Region {
		return k.Holder
	}
	return ""
}

// tellFormerHomes passes an amendment on to the regions that granted its holds, and have handed them over since.
func (r *Router) tellFormerHomes(ctx context.Context, a *amendment) {
	if !a.result.Changed || a.issuer != "" {
		return
	}
	v := r.Owner.View()
	for i, d := range a.request.Draws {
		if a.homes[i] == billedAbroad(v, d.Rule.Limit) {
			continue
		}
		amendment := bucket.Amendment{Hold: a.request.Hold, Used: d.Cost, At: a.request.At}
		if a.request.TTL > 0 {
			amendment.Deadline = amendment.At.Add(a.request.TTL)
		}
		r.TellFormerHome(ctx, cmp.Or(a.homes[i], v.Region), d, amendment, !a.result.Degraded)
	}
}
