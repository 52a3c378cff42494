package owner_test

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
)

const (
	tokens  = `limits: [{name: l, per: user, unit: tokens, rate: 100000000/day}]`
	heldLog = `limits: [{name: l, per: user, unit: tokens, algorithm: sliding_log, rate: 100000000/day}]`
	longLog = `limits: [{name: l, per: user, algorithm: sliding_log, rate: 2000/day, allowance: 0}]`
)

func holdOf(i int) bucket.HoldID { return bucket.HoldID(i+1) * bucket.HoldIDStep }

// Each of these is the ith request of its kind on a bucket.
func reservation(i int) op.Request {
	return op.Request{Hold: holdOf(i), TTL: time.Hour + time.Duration(i)}
}
func extension(i int) op.Request {
	return op.Request{Kind: op.Amend, Hold: holdOf(i), TTL: 2 * time.Hour}
}
func settlement(i int) op.Request { return op.Request{Kind: op.Amend, Hold: holdOf(i)} }
func plainCheck(int) op.Request   { return op.Request{} }
func chargeOnce(i int) op.Request { return op.Request{Kind: op.Spend, Charge: bucket.ChargeID(i + 1)} }
func grant(i int) op.Request {
	return op.Request{Kind: op.Grant, Credit: bucket.Credit{ID: bucket.CreditID(i), Left: 1, Expires: bucket.Never}}
}

// ask starts a request for one unit of a user's bucket.
func (r *bench) ask(user string, q op.Request) *call {
	d := r.draw(user)
	d.Need, d.Cost = 1, 1
	q.Revision, q.Patience, q.Draws = r.View().Policies.Number, r.Patience, []op.Draw{op.DrawOf(&d)}
	c := &call{done: make(op.Signal, 1)}
	c.Request, c.Sink = q, c.done
	if r.Do(&c.Op, r.Now()) {
		c.done.Finish(&c.Op)
	}
	return c
}

// all makes some requests at once, each of which must pass.
func (r *bench) all(user string, request func(int) op.Request, from, to int) {
	var calls []*call
	for i := from; i < to; i++ {
		calls = append(calls, r.ask(user, request(i)))
	}
	for _, c := range calls {
		<-c.done
		if c.Outcome != op.Done || !c.Passed {
			r.t.Fatalf("a request was answered %+v", c.Response)
		}
	}
}

// metered raises the level, and returns the count of the bytes that r proposes from then on.
func metered(r *bench) *atomic.Int64 {
	r.command(state.Command{Raise: &state.Raise{To: state.Level2, Bearers: []state.Process{self}}})
	proposed := new(atomic.Int64)
	r.Propose = func(ctx context.Context, p state.Proposal) (state.Result, error) {
		proposed.Add(int64(len(p)))
		return r.log.Append(ctx, p)
	}
	r.pass(time.Second)
	return proposed
}

// cost is in bytes. The owner and its replica both allocate.
type cost struct{ proposed, allocated int }

func costOf(proposed *atomic.Int64, change func()) cost {
	var before, after runtime.MemStats
	already := proposed.Load()
	runtime.ReadMemStats(&before)
	change()
	runtime.ReadMemStats(&after)
	return cost{int(proposed.Load() - already), int(after.TotalAlloc - before.TotalAlloc)}
}

// typical returns the most that was proposed, and the median of what was allocated: a list that
// grows is copied now and then.
func typical(costs []cost) cost {
	most := slices.MaxFunc(costs, func(a, b cost) int { return a.proposed - b.proposed })
	slices.SortFunc(costs, func(a, b cost) int { return a.allocated - b.allocated })
	return cost{most.proposed, costs[len(costs)/2].allocated}
}

func TestAChangeCostsItsOwnSize(t *testing.T) {
	const items, changes = 900, 21
	for name, c := range map[string]struct {
		policy       string
		fill, change func(int) op.Request
		// first is the number of the first change.
		first int
	}{
		"a reservation":       {tokens, reservation, reservation, items},
		"an extension":        {tokens, reservation, extension, items / 2},
		"a settlement":        {tokens, reservation, settlement, items / 2},
		"a hold on a log":     {heldLog, reservation, reservation, items},
		"a sliding log":       {longLog, plainCheck, plainCheck, items},
		"a charge with an id": {tokens, chargeOnce, chargeOnce, items},
		"a grant":             {tokens, grant, grant, items},
	} {
		t.Run(name, func(t *testing.T) {
			onVirtualTime(t, c.policy, func(t *testing.T, r *bench) {
				proposed := metered(r)
				r.all("large", c.fill, 0, items-1)
				r.all("large", c.fill, items-1, items) // Checks that waited together get their own entries in the next record.
				var small, large []cost
				for i := c.first; i < c.first+changes; i++ {
					r.pass(time.Millisecond)
					fresh := strconv.Itoa(i)
					if c.first < items { // The change needs its hold.
						r.all(fresh, c.fill, i, i+1)
					}
					small = append(small, costOf(proposed, func() { r.all(fresh, c.change, i, i+1) }))
					large = append(large, costOf(proposed, func() { r.all("large", c.change, i, i+1) }))
				}
				base, got := typical(small), typical(large)
				t.Logf("%+v on a new bucket, and %+v on a large one", base, got)
				rig.Equal(t, "at most twice the bytes proposed", got.proposed <= 2*base.proposed, true)
				// A copy of a list would take 16 bytes an item, or more. A grant's answer lists all the others.
				if c.change(0).Kind != op.Grant {
					rig.Equal(t, "no list is copied", got.allocated-base.allocated < 8*items, true)
				}
			})
		})
	}
}

func TestABucketThatWasIdleStillSendsADelta(t *testing.T) {
	onVirtualTime(t, longLog, func(t *testing.T, r *bench) {
		proposed, sweeper := metered(r), r.Sweeper()
		r.all("u", plainCheck, 0, 900)
		for range 3 {
			r.pass(time.Minute)
			sweeper.Sweep(r.Now().Wall)
		}
		spent := costOf(proposed, func() { r.all("u", plainCheck, 0, 1) })
		rig.Equal(t, "it is small", spent.proposed < 200, true)
		rig.Equal(t, "logged", r.logged("u"), 901)
	})
}

// Once all is quiet, the record that came of deltas must be the one that the owner writes whole.
func TestDeltasAddUpWhateverBecomesOfCommits(t *testing.T) {
	const policy = `limits: [{name: l, per: user, algorithm: sliding_log, unit: tokens, rate: 2000/day, allowance: 2}]`
	rapid.Check(t, func(draws *rapid.T) {
		steps := rapid.SliceOfN(rapid.IntRange(0, 19), 40, 120).Draw(draws, "steps")
		onVirtualTime(t, policy, func(t *testing.T, r *bench) {
			r.all("u", reservation, 0, 20)
			l, sweeper := slowed(r, state.Level2), r.Sweeper()
			requests := []func(int) op.Request{reservation, plainCheck, chargeOnce, grant, extension, settlement}
			for i, step := range steps {
				switch n := l.onTheirWay(); {
				case step < 4:
					r.ask("u", requests[step](20+i))
				case step < 10:
					r.ask("u", requests[4+step%2](i/2))
				case step < 12 || n == 0:
					r.pass(25 * time.Millisecond)
					sweeper.Sweep(r.View().At)
				case step < 17:
					l.deliver(0)
				default:
					l.end(n-1, step != 17, step == 19)
				}
			}
			later := r.Now().Wall.Add(time.Minute)
			summed := l.recordAfterRest(later)
			r.setPolicy(policy + " # The same in another revision, whose first record is whole.")
			whole := l.recordAfterRest(later)
			if _, unmatched := r.Machine.Deltas(); unmatched > 0 || !bytes.Equal(summed, whole) {
				t.Fatalf("%d deltas did not fit; they gave\n%x, not\n%x; steps %v", unmatched, summed, whole, steps)
			}
		})
	})
}

// recordAfterRest has u's record written once more, and returns it as of a time that is yet to come.
func (l *slowLog) recordAfterRest(at bucket.Instant) []byte {
	rest := func() {
		for range 3 {
			l.pass(50 * time.Millisecond)
			for l.onTheirWay() > 0 {
				l.deliver(0)
			}
		}
	}
	rest()
	l.ask("u", op.Request{Kind: op.Retune})
	rest()
	d := l.draw("u")
	var b bucket.Bucket
	l.Machine.Shard(d.Subject.Partition()).Estimate(d.Key(), d.Rule, at, &b)
	return wire.Bucket(nil, &b)
}

// BenchmarkReservation times a reserve and its settlement, with their commits and their replica.
func BenchmarkReservation(b *testing.B) {
	for name, policy := range map[string]string{
		"tokens": tokens, "log": heldLog, "slots": `limits: [{name: l, per: user, algorithm: concurrency, max: 10000}]`,
	} {
		for _, holds := range []int{0, bucket.MaxHolds - 1} {
			b.Run(name+"/"+strconv.Itoa(holds), func(b *testing.B) {
				r := newBench(b, policy, roomy)
				metered(r)
				for i := 0; i < holds; i += 50 {
					r.renew()
					r.all("u", reservation, i, min(i+50, holds))
				}
				b.ReportAllocs()
				for i := holds; b.Loop(); i++ {
					r.Renewed(r.Now())
					r.all("u", reservation, i, i+1)
					r.all("u", settlement, i, i+1)
				}
			})
		}
	}
}
