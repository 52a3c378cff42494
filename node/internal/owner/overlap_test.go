package owner_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/rig"
)

const strict = `limits: [{name: daily, per: user, rate: 100/day, allowance: 0}]`

// slowLog keeps an owner's commits on their way, until the test delivers or loses each.
type slowLog struct {
	*bench
	mu      sync.Mutex
	commits []*commitOnItsWay
}

type commitOnItsWay struct {
	proposal state.Proposal
	answer   chan *state.Result
}

func slowed(r *bench, level state.Level) *slowLog {
	if level > state.Level1 {
		r.command(state.Command{Raise: &state.Raise{To: level, Bearers: []state.Process{self}}})
	}
	l := &slowLog{bench: r}
	r.Propose = func(ctx context.Context, p state.Proposal) (state.Result, error) {
		c := &commitOnItsWay{p, make(chan *state.Result, 1)}
		l.mu.Lock()
		l.commits = append(l.commits, c)
		l.mu.Unlock()
		select {
		case result := <-c.answer:
			if result != nil {
				return *result, nil
			}
		case <-ctx.Done():
		}
		return state.Result{}, errors.New("no answer")
	}
	l.pass(time.Second) // The round that follows a new policy is over.
	return l
}

func (l *slowLog) onTheirWay() int {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.commits)
}

// end takes the commit in some place off its way. It may be applied, and the answer may arrive.
func (l *slowLog) end(i int, applied, answered bool) (result state.Result) {
	synctest.Wait()
	l.mu.Lock()
	c := l.commits[i]
	l.commits = slices.Delete(l.commits, i, i+1)
	l.mu.Unlock()
	if applied {
		var err error
		result, err = l.log.Apply(c.proposal)
		if err != nil {
			l.t.Fatal(err)
		}
	}
	if applied && answered {
		c.answer <- &result
	} else {
		c.answer <- nil
	}
	synctest.Wait()
	return result
}

func (l *slowLog) deliver(i int) state.Result { return l.end(i, true, true) }

// A call is a check that may still wait for its commit.
type call struct {
	op.Op
	done op.Signal
}

func (l *slowLog) start(user string) *call {
	d := l.draw(user)
	c := &call{done: make(op.Signal, 1)}
	c.Request, c.Sink = op.Request{Revision: l.View().Policies.Number, Patience: l.Patience, Draws: []op.Draw{op.DrawOf(&d)}}, c.done
	if l.Do(&c.Op, l.Now()) {
		c.done.Finish(&c.Op)
	}
	synctest.Wait()
	return c
}

func (c *call) admitted() bool { return len(c.done) > 0 && c.Outcome == op.Done && c.Passed }

func TestACheckIsSentBehindTheCommitInFlight(t *testing.T) {
	onVirtualTime(t, strict, func(t *testing.T, r *bench) {
		l := slowed(r, state.Level2)
		first, second, third := l.start("u"), l.start("u"), l.start("u")
		rig.Equal(t, "commits on their way", l.onTheirWay(), 2)
		l.deliver(0)
		rig.Equal(t, "the first is admitted, alone", first.admitted() && !second.admitted(), true)
		l.deliver(0)
		rig.Equal(t, "then the second", second.admitted() && !third.admitted(), true)
		l.deliver(0)
		rig.Equal(t, "then the third", third.admitted(), true)
		rig.Equal(t, "logged", r.logged("u"), 3)
	})
}

func TestAtLevel1OneCommitIsInFlight(t *testing.T) {
	onVirtualTime(t, strict, func(t *testing.T, r *bench) {
		l := slowed(r, state.Level1)
		l.start("u")
		l.start("v")
		rig.Equal(t, "commits on their way", l.onTheirWay(), 1)
	})
}

func TestALargeGroupIsNotFollowedByASmallOne(t *testing.T) {
	onVirtualTime(t, strict, func(t *testing.T, r *bench) {
		l := slowed(r, state.Level2)
		for i := range 2 + 10 {
			l.start(strconv.Itoa(i))
		}
		l.deliver(0)
		l.deliver(0)
		for i := range 10 {
			rig.Equal(t, "commits on their way behind "+strconv.Itoa(i)+" checks", l.onTheirWay(), 1)
			l.start("u")
		}
		rig.Equal(t, "commits on their way behind 10", l.onTheirWay(), 2)
	})
}

func TestUnitsThatAreInTwoCommitsAreLoggedOnce(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		l := slowed(r, state.Level2)
		r.passes("u", 5)
		time.Sleep(50 * time.Millisecond)
		r.passes("u", 5)
		l.start("u")
		rig.Equal(t, "commits on their way", l.onTheirWay(), 2)
		l.deliver(0)
		l.deliver(0)
		rig.Equal(t, "passed afterwards, with no commit answered", r.passes("u", 20), 10)
	})
}

func TestAReleaseCannotOvertakeARecord(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		l := slowed(r, state.Level2)
		r.passes("u", 5)
		time.Sleep(50 * time.Millisecond)
		rig.Equal(t, "commits on their way with u's record", l.onTheirWay(), 1)
		l.releaseBehind()
		rig.Equal(t, "the second, when it arrives first", l.deliver(1).Refusal, state.Stale)
		l.end(0, false, false)
		l.finishHandover()
		rig.Equal(t, "logged", r.logged("u"), 5)
	})
}

// releaseBehind has the owner give up its partitions, in a round behind the one in flight. It takes
// a check that waits to start that round, and the allowance must be ten.
func (l *slowLog) releaseBehind() {
	l.passes("v", 10)
	l.placement = owner.Placement{}
	l.renew()
	l.start("v")
	rig.Equal(l.t, "commits on their way, with the release", l.onTheirWay(), 2)
}

func (l *slowLog) finishHandover() {
	for l.View().Owned(self.ID) > 0 {
		l.pass(50 * time.Millisecond)
		for l.onTheirWay() > 0 {
			l.deliver(0)
		}
	}
}

func TestAReleaseDoesNotRestOnADeltaThatIsUnanswered(t *testing.T) {
	const policy = `limits: [{name: l, per: user, algorithm: sliding_log, rate: 200/day, allowance: 10}]`
	onVirtualTime(t, policy, func(t *testing.T, r *bench) {
		l := slowed(r, state.Level2)
		sendRecord := func() {
			r.passes("u", 5)
			time.Sleep(50 * time.Millisecond)
			rig.Equal(t, "commits on their way with u's record", l.onTheirWay(), 1)
		}
		for range 4 {
			sendRecord()
			l.deliver(0)
		}
		// The defect: a commit is taken without its record, which is the next one's base.
		sendRecord()
		header := wire.Read(l.commits[0].proposal[1:])
		_, _, sequence := header.Bytes(), header.Int(), header.Int()
		l.commits[0].proposal = state.Proposal(state.NewCommit(self, state.Sequence(sequence)))
		l.deliver(0)

		sendRecord()
		l.releaseBehind()
		first, err := l.log.Apply(l.commits[0].proposal)
		rig.Equal(t, "the delta does not fit", err == nil && first.Refusal == state.Unmatched, true)
		rig.Equal(t, "the release behind it", l.deliver(1).Refusal, "")
		l.end(0, false, false)
		l.finishHandover()
		rig.Equal(t, "logged", r.logged("u"), 30)
	})
}

func TestTheLogIsWithinAnAllowanceWhateverBecomesOfCommits(t *testing.T) {
	rapid.Check(t, func(draws *rapid.T) {
		allowance := rapid.SampledFrom([]int{0, 1, 4, 10}).Draw(draws, "allowance")
		steps := rapid.SliceOfN(rapid.IntRange(0, 19), 40, 120).Draw(draws, "steps")
		onVirtualTime(t, `limits: [{name: daily, per: user, rate: 200/day, allowance: `+strconv.Itoa(allowance)+`}]`, func(t *testing.T, r *bench) {
			l := slowed(r, state.Level2)
			users, calls := []string{"u", "v"}, map[string][]*call{}
			for _, step := range steps {
				switch n := l.onTheirWay(); {
				case step < 11:
					user := users[step/9]
					calls[user] = append(calls[user], l.start(user))
				case step < 13 || n == 0:
					r.pass(25 * time.Millisecond)
				case step < 17:
					l.deliver(0)
				default:
					l.end(n-1, step != 17, step == 19)
				}
				for _, user := range users {
					admitted := len(slices.DeleteFunc(slices.Clone(calls[user]), func(c *call) bool { return !c.admitted() }))
					if logged := r.logged(user); bucket.Units(admitted-allowance) > logged {
						t.Fatalf("%s was admitted %d times, and the log has %d; allowance %d, steps %v", user, admitted, logged, allowance, steps)
					}
				}
			}
		})
	})
}
