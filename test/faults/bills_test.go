package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

const (
	finalRow        kind = "a final row of usage"
	creditBilled    kind = "usage from credit"
	holdUnconfirmed kind = "unconfirmed usage"
	warningSent     kind = "a warning"
)

const (
	// billsStream names the random numbers that choose the limits with usage.
	billsStream = confinedStream + 1
	// billedBy is how long after the last call a bill has it, and warnedBy how long its warnings take.
	billedBy = 2500 * ms
	warnedBy = billedBy + 3*time.Second
	// allRows is more than any limit of a run has.
	allRows = 1000
)

// addBills gives usage to half of the limits, and adds one that warns.
func (w *workload) addBills(d dice) {
	for _, l := range w.limits {
		// Usage waits for commits of its own, which would hide what "lumpy" is there to show.
		l.Usage = d.oneIn(2) && l.Name != "lumpy"
	}
	l := &limit{per: "user", subjects: 6, Limit: history.Limit{
		Name: "metered", Algorithm: history.FixedWindow, Period: time.Hour, HasUnit: true, Usage: true, Notify: []int64{25, 60, 100, 105},
		OnPartition: pick(d, history.Lease, history.Lease, history.Deny, history.Allow),
	}}
	terms := func(d dice) history.Variant {
		if d.oneIn(4) {
			return history.Variant{Count: 60, Period: pick(d, time.Hour, 24*time.Hour)}
		}
		return history.Variant{Count: pick[int64](d, 40, 100, 200), Period: history.Month, StartsOn: pick(d, 1, 1, 15)}
	}
	w.limits, w.first = append(w.limits, l), append(w.first, l.vary(d, terms))
	w.clients = append(w.clients,
		client{limits: []*limit{l}, every: 120 * ms, most: 3},
		client{limits: []*limit{l}, every: 500 * ms, most: 6, reserve: true},
		client{limits: []*limit{l}, every: time.Second, most: 5, charges: true},
		client{limits: []*limit{l}, every: 1500 * ms, operates: true})
}

// usageKeys spells them. Each begins with its comma.
func (l *limit) usageKeys() (keys string) {
	if l.Usage {
		keys = ", usage: {keep: 400d}"
	}
	var thresholds []string
	for _, percent := range l.Notify {
		thresholds = append(thresholds, fmt.Sprint(percent, "%"))
	}
	if thresholds != nil {
		keys += fmt.Sprintf(", notify: [%s]", strings.Join(thresholds, ", "))
	}
	return keys
}

// exportAfter waits, and then records the rows of each limit with usage. The cluster must be at rest.
func (r *run) exportAfter(wait time.Duration) {
	billed := slices.DeleteFunc(slices.Clone(r.limits), func(l *limit) bool { return !l.Usage })
	if len(billed) == 0 {
		return
	}
	time.Sleep(wait)
	for _, l := range billed {
		r.export(l, usage.ByDay, r.running())
		r.export(l, usage.ByWindow, r.running())
	}
}

// export asks any one of the nodes for a limit with a home, and otherwise one in each region.
func (r *run) export(l *limit, by usage.By, nodes []*process) {
	e := history.Export{Limit: l.Name, ByWindow: by == usage.ByWindow, Call: r.now()}
	q := usage.Query{Limit: l.Name, By: by, Size: allRows}
	asked := map[string]bool{}
	for _, p := range nodes {
		place := r.placeOf(l, p.machine.region)
		if asked[place] {
			continue
		}
		asked[place] = true
		rows := p.RegionUsage(q).Rows
		if l.Shared {
			rows = r.rowsOfAllRegions(p, q)
		}
		for _, row := range rows {
			e.Rows = append(e.Rows, r.rowOf(row, place))
		}
	}
	e.Return = r.now()
	r.record(func(h *history.History) { h.Exports = append(h.Exports, e) })
}

func (r *run) rowsOfAllRegions(p *process, q usage.Query) []usage.Row {
	page, err := p.ExportUsage(r.within(callTimeout), node.UsageQuery{Query: q})
	if err != nil || len(page.Missing) > 0 || page.Next != nil {
		r.t.Fatalf("seed %d: %s cannot export all of %s: %+v, %v", r.seed, p.name, q.Limit, page, err)
	}
	return page.Rows
}

func (r *run) rowOf(row usage.Row, place string) history.Row {
	for k, happened := range map[kind]bool{finalRow: row.Final, creditBilled: row.FromCredit > 0, holdUnconfirmed: row.Unconfirmed > 0} {
		if happened {
			r.did(k)
		}
	}
	subject := "a subject without its values"
	if len(row.Attributes) > 0 {
		subject = row.Attributes[0].Value
	}
	return history.Row{
		Subject: subject + place, Start: row.Start.Sub(epoch), End: row.End.Sub(epoch), Final: row.Final,
		Columns: history.Columns{Used: int64(row.Used), FromCredit: int64(row.FromCredit), Unconfirmed: int64(row.Unconfirmed), Denied: row.Denied},
	}
}

// Send makes a run the receiver of every node's webhook.
func (r *run) Send(_ context.Context, e *warning.Event) error {
	l := r.limitNamed(e.Limit)
	r.did(warningSent)
	r.record(func(h *history.History) {
		h.Warnings = append(h.Warnings, history.Warning{
			ID: e.ID.String(), Limit: e.Limit, Subject: e.Attributes[l.per] + r.placeOf(l, string(e.Region)),
			Percent: int64(e.Percent), Used: int64(e.Used), Capacity: int64(e.Capacity),
			Start: e.WindowStart.Sub(epoch), End: e.WindowEnd.Sub(epoch), At: r.now(),
		})
	})
	return nil
}

// billedRun begins a run of three nodes with one limit, which has usage.
func billedRun(c *cluster, rule history.Rule) (*run, *limit) {
	l := &limit{per: "user", variants: []string{""}, Limit: history.Limit{
		Name: "l", Algorithm: history.FixedWindow, OnPartition: history.Lease, Period: time.Hour, Usage: true,
	}}
	r := emptyRun(c, 0)
	r.workload = &workload{limits: []*limit{l}, first: []history.Rule{rule}}
	r.begin()
	return r, l
}

// An unlimited variant leaves nothing in a bucket, so only usage makes its owner wait for the log.
func TestACrashLosesNoUsageThatItsBucketDoesNotHold(t *testing.T) {
	scenario(t, func(c *cluster) {
		r, l := billedRun(c, history.Rule{Count: 100, Lists: &history.Lists{Variants: []history.Variant{{Name: staff, Unlimited: true}}}})
		nodes := c.roles()
		owner, subject := nodes[2], r.bucketOwnedBy(nodes[2], l)
		subject.variant = staff
		for range 20 {
			r.check([]*process{owner}, r.requestFor(1, subject))
		}
		r.event(history.Crash, owner.name)
		c.crash(owner, true)
		time.Sleep(recovery)
		r.exportAfter(billedBy)
		r.verify()
	})
}

// No bucket has these holds, and the owner's replica is often behind its commits.
func TestUnlimitedReservationsSettleOnceUnderEachLimit(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, `limits:
  - {name: l, per: user, rate: unlimited, unit: tokens, usage: {keep: 9d}}
  - {name: other, per: key, rate: 1000/day, unit: tokens}`)
		nodes := c.roles()
		name, changes := c.ownedBy(nodes[2], 1)[0], 0
		var reservations []string
		settle := func(reservation string) {
			amended, err := nodes[0].Settle(c.t.Context(), reservation, used(1))
			c.must(err)
			if amended.Changed {
				changes++
			}
		}
		for i := range 40 {
			var d bucket.Decision
			attributes := append(user(name), bucket.Attribute{Name: "key", Value: fmt.Sprint(i)})
			c.must(nodes[0].Reserve(c.t.Context(), &bucket.Check{Attributes: attributes, Cost: 1, Units: used(9)}, time.Minute, &d))
			settle(d.Reservation)
			reservations = append(reservations, d.Reservation)
		}
		c.stop(nodes[2])
		c.start(nodes[2].machine)
		c.awaitRest()
		for _, reservation := range reservations {
			c.reserve(nodes[0], name, 1, time.Minute)
			settle(reservation)
		}
		want(c, "settlements that changed something", changes, len(reservations))
		want(c, "usage", usageOf(name, nodes[0]), usage.Counts{Used: 40})
	})
}

func TestAReservationIsBilledAfterItsHomeHasMoved(t *testing.T) {
	scenario(t, func(c *cluster) {
		const keys = "rate: 1000/day, unit: tokens, usage: {keep: 9d}, home: "
		milano, roma, napoli := c.italy(homed(keys + "roma"))
		nodes := append(slices.Clone(milano), roma, napoli)
		var reservations []string
		for _, p := range nodes {
			reservations = append(reservations, c.reserve(p, "ada", 100, 20*time.Second).Reservation)
		}
		c.applyOn(roma, homed(keys+"napoli"))
		time.Sleep(recovery)
		for i, p := range nodes {
			_, err := p.Extend(c.t.Context(), reservations[i], time.Hour)
			c.must(err)
		}
		c.skip(time.Minute)
		for i, p := range nodes {
			_, err := p.Settle(c.t.Context(), reservations[i], used(10))
			c.must(err)
		}
		want(c, "usage", usageOf("ada", milano[0], roma, napoli), usage.Counts{Used: 40})
	})
}

func TestAFormerHomeThatMissedAnExtensionBillsTheSettlement(t *testing.T) {
	scenario(t, func(c *cluster) {
		const keys = "rate: 1000/day, unit: tokens, usage: {keep: 9d}, home: "
		milano, roma, napoli := c.italy(homed(keys + "roma"))
		extended := c.reserve(napoli, "ada", 100, 30*time.Second).Reservation
		left := c.reserve(napoli, "ada", 7, 30*time.Second).Reservation
		c.applyOn(roma, homed(keys+"napoli"))
		time.Sleep(recovery)
		heal := c.part(roma)
		_, err := napoli.Extend(c.t.Context(), extended, time.Hour)
		c.must(err)
		heal()
		c.skip(time.Minute)
		for _, reservation := range []string{extended, left} {
			_, err = napoli.Settle(c.t.Context(), reservation, used(10))
			c.must(err)
		}
		want(c, "usage", usageOf("ada", milano[0], roma, napoli), usage.Counts{Used: 10, Unconfirmed: 7})
	})
}

func TestACheckWhoseAnswerIsLostIsBilledOnce(t *testing.T) {
	scenario(t, func(c *cluster) {
		r, l := billedRun(c, history.Rule{Count: 300, Allowance: 10})
		nodes := c.roles()
		asker, owner := nodes[1], nodes[2]
		subject := r.bucketOwnedBy(owner, l)
		over := r.event(history.Fault, "")
		mend := c.impair([]string{owner.machine.name}, []string{asker.machine.name}, simnet.Trouble{Cut: true})
		o := r.check([]*process{asker}, r.requestFor(7, subject))[0]
		want(c, "a lease admits it", o.Answer == history.Allowed && o.Degraded, true)
		mend()
		over()
		time.Sleep(recovery)
		r.exportAfter(billedBy)
		r.verify()
	})
}

func TestALateReportLeavesAFinalRowAlone(t *testing.T) {
	scenario(t, func(c *cluster) {
		r, l := billedRun(c, history.Rule{Count: 300, Allowance: 10})
		nodes := c.roles()
		subject := r.bucketOwnedBy(nodes[0], l)
		r.check(nodes, r.requestFor(5, subject))
		time.Sleep(billedBy)

		over, heal := r.event(history.Fault, ""), c.isolate(nodes[2].machine.name)
		time.Sleep(recovery)
		want(c, "a lease admits it", r.check(nodes[2:], r.requestFor(7, subject))[0].Answer, history.Allowed)
		r.leap(25 * time.Hour)
		time.Sleep(recovery)
		r.export(l, usage.ByDay, nodes[:1])
		want(c, "the first day is final", r.kinds[finalRow], true)
		heal()
		over()
		time.Sleep(recovery)
		r.exportAfter(billedBy)
		r.verify()
	})
}
