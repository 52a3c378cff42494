package checks_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/checks"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/wait"
)

// A lobby is a node whose checks may wait, on virtual time.
type lobby struct {
	*checks.Service
	t    *testing.T
	node *rig.Node
}

func inLobby(t *testing.T, limits string, test func(*lobby)) {
	rig.Run(t, "limits: ["+limits+"]", func(t *testing.T, n *rig.Node) { test(newLobby(t, n)) })
}

func newLobby(t *testing.T, n *rig.Node) *lobby {
	l := &lobby{Service: service(n), t: t, node: n}
	l.Waits = wait.New(t.Context(), n.Router)
	return l
}

// A caller is one call in the background.
type caller struct {
	bucket.Decision
	err   error
	done  chan struct{}
	leave context.CancelFunc
}

// checkOf takes attributes as "tenant=a kind=batch".
func checkOf(cost bucket.Units, wait time.Duration, attributes string) *bucket.Check {
	c := &bucket.Check{Cost: cost, Wait: wait}
	for pair := range strings.FieldsSeq(attributes) {
		name, value, _ := strings.Cut(pair, "=")
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: value})
	}
	return c
}

// call returns once the call is answered or asleep.
func (l *lobby) call(do func(context.Context, *bucket.Decision) error) *caller {
	ctx, leave := context.WithCancel(l.t.Context())
	c := &caller{done: make(chan struct{}), leave: leave}
	go func() {
		defer close(c.done)
		c.err = do(ctx, &c.Decision)
	}()
	synctest.Wait()
	return c
}

func (l *lobby) check(cost bucket.Units, wait time.Duration, attributes string) *caller {
	return l.call(func(ctx context.Context, d *bucket.Decision) error {
		return l.Check(ctx, checkOf(cost, wait, attributes), d)
	})
}

func (l *lobby) reserve(wait time.Duration, attributes string) *caller {
	return l.call(func(ctx context.Context, d *bucket.Decision) error {
		return l.Reserve(ctx, checkOf(1, wait, attributes), time.Hour, d)
	})
}

func (l *lobby) settle(c *caller) {
	l.t.Helper()
	_, err := l.Settle(l.t.Context(), c.Reservation, nil)
	rig.Must(l.t, err)
}

// want waits for an answer, such as "allowed after 1s" or "exhausted/queued after 0s".
func (l *lobby) want(c *caller, answer string) *caller {
	l.t.Helper()
	<-c.done
	rig.Must(l.t, c.err)
	verdict := "allowed"
	if !c.Allowed {
		verdict = strings.TrimSuffix(c.Reason.String()+"/"+c.Subreason.String(), "/")
	}
	rig.Equal(l.t, "the answer", fmt.Sprint(verdict, " after ", c.Waited.Round(time.Millisecond)), answer)
	return c
}

func (l *lobby) waiters() (n int) {
	synctest.Wait()
	for _, q := range l.node.Owner.Queues() {
		n += q.Waiters
	}
	return n
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests with hundreds of waiters")
	}
}

const atOnce = "allowed after 0s"

func TestEveryAlgorithmServesItsWaitersInOrderAndOnTime(t *testing.T) {
	for algorithm, turns := range map[string][3]string{
		"token_bucket": {"5s", "10s", "15s"}, "leaky_bucket": {"5s", "10s", "15s"}, "sliding_window": {"15s", "20s", "30s"},
		"fixed_window": {"10s", "10s", "20s"}, "sliding_log": {"10s", "10s", "20s"}, "anchored_window": {"10s", "10s", "20s"},
	} {
		t.Run(algorithm, func(t *testing.T) {
			inLobby(t, "{name: l, rate: 2/10s, algorithm: "+algorithm+"}", func(l *lobby) {
				l.want(l.check(2, time.Minute, ""), atOnce)
				waiters := []*caller{l.check(1, time.Minute, ""), l.check(1, time.Minute, ""), l.check(1, time.Minute, "")}
				// The bucket alone would serve this one in time, but not behind the others.
				l.want(l.check(2, 12*time.Second, ""), "exhausted after 0s")
				for i, w := range waiters {
					l.want(w, "allowed after "+turns[i])
				}
			})
		})
	}
}

func TestWhatCannotBeServedInTimeIsDeniedAtOnce(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/minute}, {name: slots, algorithm: concurrency, max: 1}", func(l *lobby) {
		l.want(l.check(2, time.Minute, ""), "too_large after 0s")
		l.want(l.reserve(0, ""), atOnce)
		// The slot may be freed at any moment, but the rate gives nothing back in time.
		l.want(l.reserve(59*time.Second, ""), "exhausted after 0s")
		rig.Equal(l.t, "hopeless", l.Waits.Figures().Ended["hopeless"], 2)
	})
}

func TestASlotGoesToTheFirstWaiterWhenItIsSettled(t *testing.T) {
	inLobby(t, "{name: slots, algorithm: concurrency, max: 1}", func(l *lobby) {
		holder := l.want(l.reserve(0, ""), atOnce)
		first, second := l.reserve(time.Minute, ""), l.reserve(time.Minute, "")
		time.Sleep(7 * time.Second)
		l.settle(holder)
		l.want(first, "allowed after 7s")
		l.want(second, "exhausted after 1m0s")
		rig.Equal(l.t, "still waiting", l.waiters(), 0)
	})
}

func TestARefundOrAnotherPolicyWakesAWaiter(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/minute}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		first, second := l.check(1, 5*time.Minute, ""), l.check(1, 5*time.Minute, "")
		time.Sleep(time.Second)
		rig.Must(l.t, l.Charge(l.t.Context(), checkOf(-1, 0, ""), new(bucket.Decision)))
		l.want(first, "allowed after 1s")
		time.Sleep(time.Second)
		l.node.SetPolicy("limits: [{name: other, rate: 1/s}]")
		l.want(second, "allowed after 2.001s")
	})
}

func TestSmallChecksDoNotStarveALargeWaiter(t *testing.T) {
	for name, c := range map[string]struct {
		keys   string
		within time.Duration
	}{
		"plain": {"", 10 * time.Second},
		// Each of three other tenants may take as much as it does.
		"fair": {", fair: {by: tenant}", 41 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inLobby(t, "{name: l, rate: 10/s, burst: 100"+c.keys+"}", func(l *lobby) {
				l.want(l.check(100, 0, "tenant=t0"), atOnce)
				large, queued := l.check(100, time.Minute, "tenant=large"), 0
				for i := 0; l.waiters() > 0; i++ {
					time.Sleep(20 * time.Millisecond)
					small := l.check(1, 0, fmt.Sprint("tenant=t", i%3))
					<-small.done
					if !small.Allowed && small.Limits[0].Remaining > 0 {
						queued++
					}
				}
				<-large.done
				if !large.Allowed || large.Waited > c.within || queued == 0 {
					l.t.Errorf("allowed %v after %v, with %d small checks behind it", large.Allowed, large.Waited, queued)
				}
			})
		})
	}
}

func TestAWaiterHoldsNothingOfItsOtherLimits(t *testing.T) {
	inLobby(t, "{name: own, per: user, rate: 1/minute}, {name: shared, rate: 2/hour}", func(l *lobby) {
		l.want(l.check(1, 0, "user=a"), atOnce)
		waiter := l.check(1, 2*time.Minute, "user=a")
		l.want(l.check(1, 0, "user=b"), atOnce)
		// Its turn comes, and the other limit is then too far off.
		l.want(waiter, "exhausted after 1m0s")
		rig.Equal(l.t, "left of its own limit", waiter.Limits[0].Remaining, 1)
	})
}

func TestAWaiterThatLeavesTakesNothing(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/10s}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		gone, next := l.check(1, time.Minute, ""), l.check(1, time.Minute, "")
		time.Sleep(time.Second)
		gone.leave()
		l.want(next, "allowed after 10s")
		rig.Is(l.t, gone.err, context.Canceled)
		rig.Equal(l.t, "counted", l.Meter.Traffic().Total, meter.Decisions{Allowed: 2})
	})
}

func TestWaitersAreServedByPriorityAndThenByWeight(t *testing.T) {
	skipIfShort(t)
	const provider = `{name: l, rate: 10/s, burst: %d, fair: {by: tenant}, variants: [
		{name: large, match: {tenant: large}, weight: 3}, {name: batch, match: {tenant: batch}, priority: -1}]}`
	for _, burst := range []int{1, 20} {
		inLobby(t, fmt.Sprintf(provider, burst), func(l *lobby) {
			l.want(l.check(bucket.Units(burst), 0, "tenant=other"), atOnce)
			waiters := map[string][]*caller{}
			for _, tenant := range []string{"batch", "small", "large"} {
				for range 200 {
					waiters[tenant] = append(waiters[tenant], l.check(1, 5*time.Minute, "tenant="+tenant))
				}
			}
			for tenant, want := range map[string]int{"batch": 0, "small": 50, "large": 150} {
				served := 0
				for _, w := range waiters[tenant] {
					<-w.done
					rig.Equal(l.t, "served in the end", w.Allowed, true)
					if w.Waited <= 20*time.Second {
						served++
					}
				}
				if served < want*9/10 || served > want*11/10 {
					l.t.Errorf("with a burst of %d, %d of %s were served in 20 s, want about %d", burst, served, tenant, want)
				}
			}
		})
	}
}

func TestAModestTenantPassesBesideGreedyWaiters(t *testing.T) {
	skipIfShort(t)
	for _, size := range []bucket.Units{10, 300} {
		inLobby(t, "{name: l, rate: 1000/s, fair: {by: tenant}}", func(l *lobby) {
			for i := range 20_000 / size {
				l.check(size, time.Minute, fmt.Sprint("tenant=greedy", i%5))
			}
			time.Sleep(2 * time.Second)
			passed := 0
			for range 100 {
				time.Sleep(107 * time.Millisecond)
				modest := l.check(2, 0, "tenant=modest")
				<-modest.done
				if modest.Allowed {
					passed++
				}
			}
			if passed < 98 || l.waiters() == 0 {
				l.t.Errorf("%d of 100 passed beside %d waiters for %d units", passed, l.waiters(), size)
			}
		})
	}
}

func TestFairSlotsGoToTheTenantThatHoldsFewest(t *testing.T) {
	inLobby(t, "{name: slots, algorithm: concurrency, max: 4, fair: {by: tenant}}", func(l *lobby) {
		var greedy []*caller
		for range 8 {
			greedy = append(greedy, l.reserve(time.Minute, "tenant=greedy"))
		}
		late := []*caller{l.reserve(time.Minute, "tenant=late"), l.reserve(time.Minute, "tenant=late")}
		for i, next := range []*caller{late[0], late[1], greedy[4], greedy[5]} {
			time.Sleep(time.Second)
			l.settle(l.want(greedy[i], atOnce))
			l.want(next, fmt.Sprintf("allowed after %ds", i+1))
		}
	})
}

func TestAWaiterIsBilledOnce(t *testing.T) {
	inLobby(t, "{name: l, per: user, rate: 1/10s, usage: {keep: 9d}}", func(l *lobby) {
		l.want(l.check(1, 0, "user=a"), atOnce)
		served, hopeless := l.check(1, time.Minute, "user=a"), l.check(1, time.Second, "user=a")
		l.want(served, "allowed after 10s")
		l.want(hopeless, "exhausted after 0s")
		time.Sleep(5 * time.Second)
		rows := l.node.Log.Machine.Usage(usage.Query{Limit: "l", Size: 10}).Rows
		if len(rows) != 1 || rows[0].Used != 2 || rows[0].Denied != 1 {
			l.t.Errorf("got %+v, want 2 used and 1 denied", rows)
		}
	})
}

func TestAWaiterCountsOnce(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/10s, charge: always}, {name: strict, rate: 1/5s, ban: 1h}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		// Its first denial starts no ban, and is not charged.
		l.want(l.check(1, time.Minute, ""), "allowed after 10s")
		rig.Equal(l.t, "counted", l.Meter.Traffic().Total, meter.Decisions{Allowed: 2})
		// One that gives up is a denial like any other.
		l.want(l.check(1, time.Second, ""), "banned after 0s")
	})
}

func TestTheChecksOfABatchWaitSideBySide(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/10s}", func(l *lobby) {
		batch := []bucket.Check{*checkOf(1, time.Minute, ""), *checkOf(1, time.Minute, ""), *checkOf(1, 0, ""), *checkOf(1, time.Minute, "")}
		decisions := make([]bucket.Decision, len(batch))
		rig.Must(l.t, l.CheckBatch(l.t.Context(), batch, decisions))
		var got []string
		for _, d := range decisions {
			got = append(got, fmt.Sprint(d.Allowed, " ", d.Waited.Round(time.Second)))
		}
		rig.Equal(l.t, "answers", strings.Join(got, ", "), "true 0s, true 10s, false 0s, true 20s")
	})
}

func TestAWaiterNeverDrawsOnALease(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/5s}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		hasty, patient := l.check(1, 30*time.Second, ""), l.check(1, 5*time.Minute, "")
		l.node.CutOff()
		l.want(hasty, "partitioned after 30s")
		l.node.Reconnect()
		<-patient.done
		if !patient.Allowed || patient.Degraded || patient.Waited > 31*time.Second {
			l.t.Errorf("once the owner was back, got %+v", patient.Decision)
		}
	})
}

func TestAStopEndsEveryWait(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/minute}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		waiter := l.check(1, 5*time.Minute, "")
		l.Waits.Stop()
		rig.Equal(l.t, "still waiting", l.waiters(), 0)
		rig.Is(l.t, waiter.err, fail.ErrNotReady, fail.ErrUnchanged)
		rig.Equal(l.t, "failures", l.Meter.Traffic().Total.Failed, 0)
	})
}

func TestAFullLaneRefusesAndTheRestSleep(t *testing.T) {
	skipIfShort(t)
	inLobby(t, "{name: slots, algorithm: concurrency, max: 1}", func(l *lobby) {
		l.want(l.reserve(0, ""), atOnce)
		for range queue.MaxLane {
			go l.Reserve(l.t.Context(), checkOf(1, time.Minute, ""), time.Hour, new(bucket.Decision)) //nolint:errcheck // The test's end ends them.
		}
		rig.Equal(l.t, "waiting", l.waiters(), queue.MaxLane)
		l.want(l.reserve(time.Minute, ""), "exhausted/queue_full after 0s")
	})
}

func TestAWaitNeedsItsRangeAndItsLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLobby(t, rig.Start(t, state.Level1, limits))
		rig.Invalid(t, l.check(1, bucket.MaxWait+1, "").err, "wait_ms")
		rig.Is(t, l.check(1, time.Second, "").err, fail.ErrNeedsUpgrade)
	})
}
