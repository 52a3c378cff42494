package owner

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// tentativeFor is how long the holds of a check on several owners wait to be
// concluded. Its node answers well within that, or has died.
const tentativeFor = 2 * time.Second

// work is one op's cells, and where each came from.
type work struct {
	cells  []bucket.Cell
	places []place
	// values is the scratch for one subject's.
	values []byte
}

// scratch keeps a work in each processor's cache. One in each partition would cross
// between processors with nearly every check.
var scratch = sync.Pool{New: func() any { return new(work) }}

// forgotten stands in for a limit that the sender's policy has, and that this node
// has seen come and go long ago.
var forgotten = &bucket.Rule{Limit: &bucket.Limit{}, Unlimited: true}

// Do carries out an op on buckets that this node owns, and reports whether its
// response is ready. If not, it waits for a commit and its sink is told.
func (o *Owner) Do(x *op.Op, now clock.Reading) (ready bool) {
	term := o.term.Load()
	ready = o.decide(x, term, now)
	if ready && x.Kind != op.Conclude {
		o.confirm(term, x)
	}
	return ready
}

// A Batch is several ops that share one look at the clock afterwards, since that look is a tenth
// of what each costs. Its zero value is ready for use, and so is one that has ended.
type Batch struct {
	term    *promise.Term
	decided []*op.Op
}

// DoIn is Do, but a response that is ready may not be read until b has ended.
func (o *Owner) DoIn(b *Batch, x *op.Op, now clock.Reading) (ready bool) {
	if len(b.decided) == 0 {
		b.term = o.term.Load()
	}
	ready = o.decide(x, b.term, now)
	if ready && x.Kind != op.Conclude {
		b.decided = append(b.decided, x)
	}
	return ready
}

// End makes the responses of a batch final.
func (o *Owner) End(b *Batch) {
	if len(b.decided) > 0 {
		o.confirm(b.term, b.decided...)
		b.decided = b.decided[:0]
	}
}

// confirm is the second look at the term (promise.Term, invariant 3). If the term has run out, the
// process may have been paused before it decided, so the answers are thrown away.
func (o *Owner) confirm(term *promise.Term, decided ...*op.Op) {
	if term.Covers(o.Now()) {
		return
	}
	for _, x := range decided {
		if x.Outcome == op.Done {
			x.Outcome = op.NoOwner
			if x.Billed { // The term may yet be renewed, and its usage logged.
				x.Outcome = op.Unknown
			}
		}
	}
}

func (o *Owner) decide(x *op.Op, term *promise.Term, now clock.Reading) (ready bool) {
	if len(x.Draws) == 0 {
		x.Outcome = op.Refused
		return true
	}
	if x.Kind == op.Wait || x.Kind == op.Leave {
		return o.queue(x, term, now)
	}
	var few [8]bucket.Partition
	w := scratch.Get().(*work)
	locked := o.lock(few[:0], x.Draws)
	wait := o.do(x, w, locked, term, now)
	for _, p := range locked {
		o.partitions[p].mu.Unlock()
	}
	scratch.Put(w)
	return wait == nil || !o.await(wait, now)
}

func (o *Owner) lock(ids []bucket.Partition, draws []op.Draw) []bucket.Partition {
	for i := range draws {
		ids = append(ids, draws[i].Key.Subject.Partition())
	}
	if len(ids) > 1 {
		slices.Sort(ids)
		ids = slices.Compact(ids)
	}
	for _, p := range ids {
		o.partitions[p].mu.Lock()
	}
	return ids
}

func (o *Owner) do(x *op.Op, w *work, locked []bucket.Partition, term *promise.Term, now clock.Reading) *waiter {
	if x.Kind == op.Conclude || x.Kind == op.Confirm {
		o.conclude(x)
	}
	if x.Kind == op.Conclude {
		return nil
	}
	// The view is read under the lock. A flush for a new policy takes each lock in turn, so every
	// decision either comes before the flush, and is logged by it, or is made under the new policy.
	v := o.View()
	x.Outcome = o.admissible(x, v, locked, term, now)
	if x.Outcome != op.Done {
		return nil
	}
	w.cells, w.places = slices.Grow(w.cells[:0], len(x.Draws))[:len(x.Draws)], slices.Grow(w.places[:0], len(x.Draws))[:len(x.Draws)]
	for i := range x.Draws {
		d := &x.Draws[i]
		p := &o.partitions[d.Key.Subject.Partition()]
		p.now = max(p.now, now.Wall)
		if p.retunings != nil {
			o.retune(p, d.Key, v)
		}
		w.cells[i].Draw = bucket.Draw{Rule: resolve(v, x.Revision, d), Subject: d.Key.Subject, Need: d.Need, Cost: d.Cost, Tenant: d.Tenant}
		w.places[i] = place{partition: p}
		if p.lines != nil && x.Kind != op.Check && x.Kind != op.Peek {
			p.wake(d.Key)
		}
	}
	switch x.Kind {
	case op.Check, op.Peek, op.Spend, op.Block:
		return o.check(x, v, w, now)
	case op.Confirm:
		return o.billConfirmed(x, v, w, now)
	case op.Amend:
		return o.amendAll(x, v, w, now)
	case op.Inspect, op.Reset, op.Grant, op.Revoke, op.Lift, op.Retune:
		return o.administer(x, v, &w.cells[0], &w.places[0])
	}
	x.Outcome, x.Payload = op.Refused, fmt.Appendf(nil, "an owner has no op of kind %d", x.Kind)
	return nil
}

func (o *Owner) admissible(x *op.Op, v *state.View, locked []bucket.Partition, term *promise.Term, now clock.Reading) op.Outcome {
	for _, p := range locked {
		if o.partitions[p].Leaving() {
			if o.failing(now) {
				return op.NoOwner
			}
			return op.Moving
		}
	}
	if !term.Covers(now) {
		return op.NoOwner
	}
	for _, p := range locked {
		if !o.partitions[p].Serves(v.Owners[p].Epoch) {
			return op.Moving
		}
	}
	if x.Revision > v.Policies.Number && !x.Foreign || x.After > v.Index {
		return op.Moving
	}
	for i := range x.Draws {
		if id := x.Draws[i].Key.Limit; !v.Decides(id) || x.Foreign && v.Homed[id] == nil {
			return op.Moving
		}
	}
	return op.Done
}

func resolve(v *state.View, revision state.RevisionNumber, d *op.Draw) *bucket.Rule {
	if d.Rule != nil && revision == v.Policies.Number {
		return d.Rule
	}
	if l := v.Policies.Known(d.Key.Limit); l != nil {
		return l.Resolve(d.Ref)
	}
	return forgotten
}

func (o *Owner) check(x *op.Op, v *state.View, w *work, now clock.Reading) *waiter {
	crowded, learns, queues := o.reached(o.MaxBuckets), false, false
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		plain := c.Rule
		queues = queues || at.partition.lines != nil
		learns = learns || plain.Limit.Tuning != nil || plain.Limit.Reputation != nil
		c.Rule = v.Overridden(plain, c.Subject, now.Wall)
		if !c.Rule.Bucketless() {
			// A subject with an override always gets a bucket of its own: an operator has asked for it.
			o.load(at.partition, c, at, nil, crowded && c.Rule == plain)
		}
	}
	if x.Kind == op.Block {
		x.Granted = sizeBlock(w, x.Checks)
	}
	x.Passed = bucket.Judge(w.cells)
	x.Passed = o.judgeShares(x, w)
	if queues && x.Kind != op.Spend {
		x.Passed = o.gate(x, w)
	}
	switch x.Kind {
	case op.Spend:
		bucket.Waive(w.cells)
		x.Passed = true
	case op.Block:
		x.Passed = x.Passed && x.Granted > 0
	}
	var wait *waiter
	switch {
	case x.Kind == op.Spend:
		wait = o.spend(x, v, w, now)
	case x.MayWait && !x.Passed:
		o.postpone(w)
	case x.Kind != op.Peek:
		if learns {
			o.observe(x.Kind, w)
		}
		if !x.Passed && x.Kind == op.Check {
			o.startBans(x, w, now)
		}
		wait = o.take(x, w, now)
	}
	if !x.Passed && wait == nil {
		wait = o.awaitBans(x, w, now)
	}
	x.Verdicts = x.Verdicts[:0]
	for i := range w.cells {
		x.Verdicts = append(x.Verdicts, w.cells[i].Verdict)
	}
	return wait
}

// minBlock is the fewest checks that a block is worth its commits for.
const minBlock = 8

// sizeBlock makes each draw that of as many checks as all of them have room for.
func sizeBlock(w *work, checks int64) int64 {
	for i := range w.cells {
		switch c := &w.cells[i]; {
		case c.Rule.Unlimited:
		case c.Need <= 0 || w.places[i].key != c.Key():
			checks = 0
		default:
			checks = min(checks, int64(c.Bucket.BlockRoom(c.Rule)/c.Need))
		}
	}
	if checks < minBlock {
		checks = 0
	}
	for i := range w.cells {
		c := &w.cells[i]
		c.Cost = c.Need * bucket.Units(checks)
		c.Need = c.Cost
	}
	return checks
}

// take applies a judged check, and returns its waiter if it needs a commit first.
func (o *Owner) take(x *op.Op, w *work, now clock.Reading) (wait *waiter) {
	act := bucket.Act{Hold: x.Hold}
	if x.Tentative {
		act.TentativeUntil = now.Wall.Add(tentativeFor)
	}
	if x.TTL > 0 {
		act.ReserveUntil = now.Wall.Add(x.TTL)
	}
	for i := 0; i < len(w.cells) && x.Passed && !act.Pending; i++ {
		act.Pending = w.places[i].ledger.NeedsCommit(&w.cells[i], &act)
	}
	billed := w.billed()
	act.Pending = act.Pending || billed && x.Passed && usageNeedsCommit(x, w, &act)
	if act.Pending {
		if o.failing(now) {
			x.Outcome = op.NoOwner
			return nil
		}
		wait = &waiter{op: x}
	}
	// The ledger goes by the bucket as it was judged, so this comes before the units are taken.
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		var n bucket.Units
		n, at.changes = c.Takes(x.Passed, &act)
		at.due = at.retuned && at.ledger.Recorded || at.rescored
		if !at.changes {
			continue
		}
		at.due = at.due || at.ledger.WantsRecord(c, n, &act)
		at.ledger = at.ledger.Took(n, act.Pending && at.due)
		if wait != nil {
			change := wait.add(at)
			if act.Pools(c) {
				change.pooled, change.rule = n, c.Rule
			}
		}
	}
	w.takeShares(x.Passed, &act)
	if billed {
		o.applyAndBill(x, w, &act, wait)
	} else {
		bucket.Apply(w.cells, x.Passed, &act)
	}
	for i := range w.cells {
		if at := &w.places[i]; at.changes || at.moved || at.observed {
			o.store(at, &w.cells[i].Bucket, at.due)
		}
	}
	return wait
}

// conclude ends a tentative check. Its holds are in the table, if anywhere: a
// bucket with one does not leave it.
func (o *Owner) conclude(x *op.Op) {
	for i := range x.Draws {
		key := x.Draws[i].Key
		p := &o.partitions[key.Subject.Partition()]
		p.shares.Conclude(key, x.Hold, x.Ending)
		for _, key := range [...]bucket.Key{key, key.Overflow()} {
			o.finishHold(p, key, func(b *bucket.Bucket) bool { return b.Conclude(x.Hold, x.Ending, p.now) })
		}
	}
}

func (o *Owner) finishHold(p *partition, key bucket.Key, finish func(*bucket.Bucket) (outdated bool)) {
	slot, ok := p.table.Find(key)
	if !ok {
		return
	}
	b := &p.spare
	p.table.Load(slot, b)
	credits := recordedCredits(b)
	outdated := finish(b)
	o.unbillCredit(p, key, b, credits)
	p.table.Store(slot, b)
	p.wake(key)
	if outdated {
		o.markDirty(p, slot)
	}
}
