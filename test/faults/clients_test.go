package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
)

// callTimeout is how long a client waits. Only a paused node takes that long.
const callTimeout = 10 * time.Second

// drive sends a client's calls until ctx ends, and waits for their answers.
func (r *run) drive(ctx context.Context, d dice, c client) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for rested := time.Now(); ; {
		time.Sleep(time.Duration(d.ExpFloat64() * float64(c.every) * float64(max(c.batch, 1))))
		if ctx.Err() != nil {
			return
		}
		if c.surge > 0 && time.Since(rested) > c.surge {
			time.Sleep(d.between(0, 8*c.surge))
			rested = time.Now()
			continue
		}
		d := d.fork()
		calls.Go(func() { r.act(d, c) })
	}
}

// act makes one of a client's calls, with all that follows from it.
func (r *run) act(d dice, c client) {
	switch {
	case c.reserve:
		r.reserve(d, c)
	case c.blocks:
		r.spendBlock(d, c)
	case c.charges:
		r.charge(d, c)
	case c.lifts:
		r.lift(d, c.limits[0])
	case c.operates:
		r.operate(d, pick(d, c.limits...))
	default:
		requests := make([]request, max(c.batch, 1))
		for i := range requests {
			requests[i] = r.request(d, c)
			requests[i].check.Wait = requests[0].check.Wait
		}
		nodes := r.running()
		if !c.loyal {
			nodes = r.anyNodes(d)
		}
		if r.overloaded() && d.oneIn(2) {
			r.shed(nodes, requests...)
		} else {
			r.check(nodes, requests...)
		}
	}
}

// request is a check as the product and as the checker spell it.
type request struct {
	check bucket.Check
	draws []history.Draw
	// outside has the draws that its confinement must leave out.
	outside []history.Draw
}

// target is a bucket, and the variant that a call on it fits.
type target struct {
	*limit
	subject int
	variant string
}

// usual returns a subject's bucket with the variant that it has most often.
func (l *limit) usual(subject int) target {
	return target{l, subject, l.variants[subject%len(l.variants)]}
}

// visit is usual, but for the upper half of the subjects, who often stray into other variants.
func (l *limit) visit(d dice, subject int) target {
	t := l.usual(subject)
	if 2*subject >= l.subjects && d.oneIn(3) {
		t.variant = pick(d, l.variants...)
	}
	return t
}

func (r *run) request(d dice, c client) request {
	subjects := map[string]int{}
	for _, l := range c.limits {
		subjects[l.per] = d.IntN(l.subjects)
	}
	var targets []target
	for _, l := range c.limits {
		targets = append(targets, l.visit(d, subjects[l.per]))
	}
	q := r.requestAs(d, c, 1+d.Int64N(c.most), targets...).from(d, c.tenants)
	if c.waits > 0 {
		q.check.Wait = d.between(ms, c.waits)
	}
	return q
}

// requestFor draws an amount of tokens if one of the limits counts them, or else
// that cost.
func (r *run) requestFor(amount int64, targets ...target) (q request) {
	q.check.Cost = bucket.Units(amount)
	if slices.ContainsFunc(targets, func(t target) bool { return t.HasUnit }) {
		q.check.Cost, q.check.Units = 1, []bucket.Amount{{Unit: "tokens", Units: bucket.Units(amount)}}
	}
	for _, l := range targets {
		// Each run has its own subjects, and so its own owners.
		subject := bucket.Attribute{Name: l.per, Value: fmt.Sprintf("%s%d.%d", l.per, r.seed, l.subject)}
		if !slices.Contains(q.check.Attributes, subject) {
			q.check.Attributes = append(q.check.Attributes, subject)
		}
		q.check.Attributes = append(q.check.Attributes, bucket.Attribute{Name: l.Name, Value: cmp.Or(l.variant, "met")})
		q.check.Rates = append(q.check.Rates, l.callerRates()...)
		draw := history.Draw{Limit: l.Name, Subject: subject.Value, Variant: l.variant, Units: int64(q.check.Cost)}
		if l.HasUnit {
			draw.Units = amount
		}
		if l.priced {
			draw.Counts = pricedCounts(amount)
			q.check.Units = amountsOf(draw.Counts)
		}
		q.draws = append(q.draws, draw)
	}
	return q
}

func (r *run) anyNodes(d dice) []*process {
	nodes := r.running()
	d.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

// send makes one call on the first node that is ready, and records the ops that f
// fills in. An answer that a crash overtook never reached the client.
func (r *run) send(nodes []*process, ops []history.Op, f func(context.Context, *process) error) []history.Op {
	for _, p := range nodes {
		taken := p.call(func() {
			ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
			defer cancel()
			r.sawPolicy(p)
			called := r.now()
			err := f(ctx, p)
			r.sawPolicy(p)
			if p.crashed.Load() {
				err = errCrashed
			}
			for i := range ops {
				o := &ops[i]
				o.Region, o.Draws = p.machine.region, r.placed(p, o.Draws)
				o.Outside = r.placed(p, o.Outside)
				o.Node, o.Call, o.Return = p.name, called, r.now()
				if err != nil {
					o.Answer, o.Degraded, o.Error = history.Failed, false, err.Error()
					for i := range o.Draws {
						o.Draws[i].Denied, o.Draws[i].Banned = false, false
					}
					for i := range o.Outside {
						o.Outside[i].Denied, o.Outside[i].Shown = false, false
					}
				}
			}
			r.record(func(h *history.History) { h.Ops = append(h.Ops, ops...) })
		})
		if taken {
			return ops
		}
	}
	return ops // as Failed, and unrecorded: no node took it
}

// placed names each subject for where it is counted, when that is not all in one region.
func (r *run) placed(p *process, draws []history.Draw) []history.Draw {
	draws = slices.Clone(draws)
	for i := range draws {
		draws[i].Subject += r.placeOf(r.limitNamed(draws[i].Limit), p.machine.region)
	}
	return draws
}

// placeOf returns what follows the name of a subject that calls in a region.
func (r *run) placeOf(l *limit, region string) string {
	switch {
	case r.history.Regions == nil:
		return ""
	case l.Shared:
		return " at the home of " + l.Name
	}
	return " at " + region
}

func (w *workload) limitNamed(name string) *limit {
	return w.limits[slices.IndexFunc(w.limits, func(l *limit) bool { return l.Name == name })]
}

var answers = map[bucket.Reason]history.Answer{
	bucket.Fits: history.Allowed, bucket.Exhausted: history.Exhausted,
	bucket.Partitioned: history.Partitioned, bucket.TooLarge: history.TooLarge, bucket.Banned: history.Banned,
}

func answer(o *history.Op, d *bucket.Decision) {
	o.Answer, o.Degraded, o.RetryAfter, o.Delay, o.Reservation = answers[d.Reason], d.Degraded, d.RetryAfter, d.Delay, d.Reservation
	o.Blocked, o.Queued, o.Waited = d.Subreason == bucket.Blocked, d.Subreason == bucket.Queued, d.Waited
	for _, outcome := range d.Limits {
		for i := range o.Draws {
			if o.Draws[i].Limit == outcome.Rule.Limit.Name {
				o.Draws[i].Denied, o.Draws[i].Banned = !outcome.Allowed, outcome.Banned
				o.Draws[i].OverShare = outcome.OverShare
				if o.Draws[i].Counts != nil {
					o.Draws[i].Units = int64(outcome.Amount)
				}
			}
		}
		for i := range o.Outside {
			if o.Outside[i].Limit == outcome.Rule.Limit.Name {
				o.Outside[i].Denied, o.Outside[i].Shown = !outcome.Allowed, true
			}
		}
	}
}

func (r *run) check(nodes []*process, requests ...request) []history.Op {
	return r.decide(nodes, false, requests)
}

// shed sends checks as a gateway's go on a node that has no room for them.
func (r *run) shed(nodes []*process, requests ...request) []history.Op {
	return r.decide(nodes, true, requests)
}

func (r *run) decide(nodes []*process, shed bool, requests []request) []history.Op {
	ops, checks, decisions := make([]history.Op, len(requests)), make([]bucket.Check, len(requests)), make([]bucket.Decision, len(requests))
	for i, q := range requests {
		ops[i].Draws, ops[i].Outside, ops[i].Shed, checks[i] = q.draws, q.outside, shed, q.check
		if !shed {
			ops[i].Wait = q.check.Wait
		}
	}
	return r.send(nodes, ops, func(ctx context.Context, p *process) (err error) {
		switch {
		case shed:
			err = p.CheckWithoutOwners(ctx, checks, decisions)
		case len(checks) == 1:
			err = p.Check(ctx, &checks[0], &decisions[0])
		default:
			err = p.CheckBatch(ctx, checks, decisions)
		}
		for i := 0; i < len(ops) && err == nil; i++ {
			answer(&ops[i], &decisions[i])
		}
		return err
	})
}

// reserve plays one reservation through, on any nodes: it may be extended, and
// then settled once, twice, too late or never.
func (r *run) reserve(d dice, c client) {
	q, ttl := r.request(d, c), d.between(500*ms, 3*time.Second).Round(ms)
	ops := []history.Op{{Verb: history.Reserve, Draws: q.draws, Outside: q.outside, TTL: ttl, Wait: q.check.Wait}}
	grant := r.send(r.anyNodes(d), ops, func(ctx context.Context, p *process) error {
		var decision bucket.Decision
		err := p.Reserve(ctx, &q.check, ttl, &decision)
		if err == nil {
			answer(&ops[0], &decision)
		}
		return err
	})[0]
	if grant.Answer != history.Allowed {
		return
	}
	if d.oneIn(4) {
		time.Sleep(d.between(0, ttl))
		ttl = d.between(500*ms, 3*time.Second).Round(ms)
		r.amend(d, history.Op{Verb: history.Extend, Region: grant.Region, Reservation: grant.Reservation, TTL: ttl})
	}
	for range pick(d, 0, 1, 1, 1, 1, 2) {
		time.Sleep(d.between(0, ttl*9/8))
		settle := history.Op{Verb: history.Settle, Region: grant.Region, Reservation: grant.Reservation}
		if len(q.check.Units) > 0 && !d.oneIn(5) {
			budget := c.limits[slices.IndexFunc(c.limits, func(l *limit) bool { return l.HasUnit })]
			settle.Draws = []history.Draw{{Limit: budget.Name, Units: d.Int64N(c.most * 3 / 2)}}
			if budget.priced {
				settle.Draws[0].Counts = settledCounts(d, c.most*3/2)
			}
		}
		r.amend(d, settle)
	}
}

func (r *run) amend(d dice, o history.Op) {
	ops := []history.Op{o}
	r.send(inRegion(r.anyNodes(d), o.Region), ops, func(ctx context.Context, p *process) error {
		var used []bucket.Amount
		for _, draw := range o.Draws {
			used = append(used, bucket.Amount{Unit: "tokens", Units: bucket.Units(draw.Units)})
			if draw.Counts != nil {
				used = amountsOf(draw.Counts)
			}
		}
		amended, err := p.amend(ctx, o.Reservation, used, o.TTL)
		ops[0].Answer, ops[0].Degraded = history.Unchanged, amended.Degraded
		if amended.Changed {
			ops[0].Answer = history.Changed
		}
		return err
	})
}

// spendBlock takes a block, admits checks from it for as long as it lasts, and
// gives back the rest.
func (r *run) spendBlock(d dice, c client) {
	q, asked := r.request(d, c), r.now()
	var block node.Block
	var giver *process
	r.send(r.anyNodes(d), nil, func(ctx context.Context, p *process) (err error) {
		giver = p
		block, err = p.TakeBlock(ctx, &q.check, 1+d.Int64N(20), &bucket.Decision{})
		if err != nil || p.crashed.Load() {
			block = node.Block{}
		}
		return err
	})
	var used int64
	for ; used < block.Checks; used++ {
		time.Sleep(d.between(0, 100*ms))
		if r.now()-asked >= node.BlockLasts {
			break
		}
		r.record(func(h *history.History) {
			h.Ops = append(h.Ops, history.Op{
				Node: "a client", Region: giver.machine.region, Call: r.now(), Return: r.now(), Draws: r.placed(giver, q.draws), Answer: history.Allowed,
			})
		})
	}
	if block.Checks > 0 {
		r.send(inRegion(r.anyNodes(d), giver.machine.region), nil, func(ctx context.Context, p *process) error { return p.ReturnBlock(ctx, block.Token, used) })
	}
}

// useUp takes all that is left of every bucket. After that the limit is pinned
// from both sides: no more was admitted, and the last denial needs its cause.
func (r *run) useUp(d dice, limits []*limit) {
	var buckets sync.WaitGroup
	defer buckets.Wait()
	for _, l := range limits {
		for subject := 0; subject < l.subjects && l.Algorithm != history.Concurrency; subject++ {
			d := d.fork()
			buckets.Go(func() {
				r.exhaust(d, l.visit(d, subject))
				if len(l.variants) > 1 {
					r.exhaust(d, l.usual(subject))
				}
			})
		}
	}
}

func (r *run) exhaust(d dice, t target) {
	// The count of tries ends it on a bucket that never denies.
	for amount, tries := int64(64), 0; amount > 0 && tries < 30; tries++ {
		if r.check(r.anyNodes(d), r.requestFor(amount, t))[0].Answer != history.Allowed {
			amount /= 4
		}
	}
}

// amend extends a reservation, or with no ttl settles it.
func (p *process) amend(ctx context.Context, reservation string, used []bucket.Amount, ttl time.Duration) (node.Amended, error) {
	if ttl > 0 {
		return p.Extend(ctx, reservation, ttl)
	}
	return p.Settle(ctx, reservation, used)
}
