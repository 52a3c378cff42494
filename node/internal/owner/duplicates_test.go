package owner_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/rig"
)

// lagging answers an owner's commits at once, and keeps them from its replica, as a follower's is
// behind its leader. No other entry may be applied meanwhile.
type lagging struct {
	*bench
	mu      sync.Mutex
	waiting []state.Proposal
}

func lag(r *bench) *lagging {
	r.pass(time.Second) // The round that follows a new policy is over.
	l := &lagging{bench: r}
	r.Propose = func(_ context.Context, p state.Proposal) (state.Result, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting = append(l.waiting, p)
		return state.Result{Index: r.Machine.Applied() + state.Index(len(l.waiting))}, nil
	}
	return l
}

// applyOne lets the replica have the oldest commit that it lacks, if any.
func (l *lagging) applyOne() {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		return
	}
	if result, err := l.log.Apply(l.waiting[0]); err != nil || result.Refusal != "" {
		l.t.Fatalf("refused: %q, %v", result.Refusal, err)
	}
	l.waiting = l.waiting[1:]
}

const pastLinger = 25 * time.Millisecond

func TestALoggedBucketIsSoonInMemoryOnlyOnce(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		ctx, cancel := context.WithCancel(t.Context())
		var sweeper sync.WaitGroup
		sweeper.Go(func() { r.Sweeper().Run(ctx, func(now clock.Reading) bucket.Instant { return now.Wall }, func() {}) })
		defer sweeper.Wait()
		defer cancel()

		for user := range 500 {
			r.passes(strconv.Itoa(user), 5)
		}
		r.passes("light", 4)
		rig.Equal(t, "in the tables", r.Listed(), 501)
		r.pass(200 * time.Millisecond)
		rig.Equal(t, "in the tables once logged", r.Listed(), 1)
		rig.Equal(t, "buckets", r.Buckets(), 501)
		rig.Equal(t, "left for a logged user", r.passes("7", 200), 95)
		rig.Equal(t, "left for the light one", r.passes("light", 200), 96)
	})
}

func TestABucketStaysUntilTheReplicaHasItsLastRecord(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		l, sweeper := lag(r), r.Sweeper()
		for range 2 {
			r.passes("u", 5)
			time.Sleep(pastLinger)
		}
		for _, want := range []int{1, 1, 0} {
			sweeper.DropDuplicates()
			sweeper.DropDuplicates()
			rig.Equal(t, "in the tables", r.Listed(), want)
			l.applyOne()
		}
	})
}

func TestDroppingDuplicatesNeverChangesWhatIsLeft(t *testing.T) {
	rapid.Check(t, func(draws *rapid.T) {
		allowance := rapid.SampledFrom([]string{"0", "1", "4"}).Draw(draws, "allowance")
		steps := rapid.SliceOfN(rapid.IntRange(0, 9), 40, 70).Draw(draws, "steps")
		onVirtualTime(t, `limits: [{name: daily, per: user, rate: 100/day, allowance: `+allowance+`}]`, func(t *testing.T, r *bench) {
			l, sweeper, left := lag(r), r.Sweeper(), bucket.Units(100)
			for _, step := range steps {
				switch step {
				case 0, 1:
					left--
					if x, _ := r.check("u"); x.Verdicts[0].After.Remaining != left {
						t.Fatalf("%d left, want %d; allowance %s, steps %v", x.Verdicts[0].After.Remaining, left, allowance, steps)
					}
				case 2, 3:
					time.Sleep(pastLinger)
				case 4, 5:
					l.applyOne()
				case 6:
					sweeper.Sweep(r.Now().Wall)
				default:
					sweeper.DropDuplicates()
				}
			}
		})
	})
}

func TestACheckOfABucketThatWasDroppedAllocatesNothing(t *testing.T) {
	onVirtualTime(t, `limits: [{name: daily, per: user, rate: 100/day, allowance: 10}]`, func(t *testing.T, r *bench) {
		const users = 101
		decide, sweeper := decider(r, users), r.Sweeper()
		for i := range 5 * users {
			decide(i)
		}
		r.pass(pastLinger)
		sweeper.DropDuplicates()
		sweeper.DropDuplicates()
		rig.Equal(t, "in the tables", r.Listed(), 0)
		var next, allocating int
		for range users / 2 {
			allocating += min(int(testing.AllocsPerRun(1, func() { decide(next); next++ })), 1)
		}
		// Not none: under the race detector a sync.Pool drops a quarter of what it is given.
		if allocating > users*2/5 {
			t.Errorf("%d of %d checks allocated", allocating, users/2)
		}
	})
}
