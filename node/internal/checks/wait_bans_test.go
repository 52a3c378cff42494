package checks_test

import (
	"context"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/rig"
)

// loseOwner ends the node's term as a crash would, which charges every bucket, and makes it the owner again.
func (l *lobby) loseOwner() {
	n := l.node
	n.Do(state.Command{End: &state.End{Process: rig.Self, Renewal: n.Replica.View().Running(rig.Self).Renewal}})
	time.Sleep(state.Term / 4)
	claim := &state.Claim{Process: rig.Self}
	for p := range bucket.Partition(bucket.Partitions) {
		claim.Partitions = append(claim.Partitions, p)
	}
	n.Do(state.Command{Claim: claim})
}

func TestAWaitThatALossMadeHopelessBeginsNoBan(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/s, burst: 10, allowance: 5, ban: 1h}", func(l *lobby) {
		l.loseOwner()
		l.want(l.check(3, 0, ""), atOnce)
		// Without the loss, its turn would come in three seconds.
		l.want(l.check(10, 4*time.Second, ""), "exhausted after 0s")
		// This one would have been denied in any case.
		l.want(l.check(10, 0, ""), "banned after 0s")
	})
}

func TestAWaitThatAnOutageUsedUpBeginsNoBan(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/10s, ban: 1h}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		// Their turns would come after 10 and 20 seconds.
		first, second := l.check(1, 25*time.Second, ""), l.check(1, 25*time.Second, "")
		l.node.CutOff()
		time.Sleep(17 * time.Second)
		l.node.Reconnect()
		<-first.done
		<-second.done
		rig.Equal(l.t, "the first is allowed", first.Allowed, true)
		rig.Equal(l.t, "the second's reason", second.Reason, bucket.Exhausted)
	})
}

func TestACheckWithoutRoomToWaitBeginsNoBan(t *testing.T) {
	inLobby(t, "{name: l, rate: 1/s, ban: 1h}", func(l *lobby) {
		l.want(l.check(1, 0, ""), atOnce)
		refused := checkOf(1, time.Minute, "")
		refused.RoomToWait = func() bool { return false }
		l.want(l.call(func(ctx context.Context, d *bucket.Decision) error { return l.Check(ctx, refused, d) }), "exhausted/queue_full after 0s")
	})
}

func TestABanSendsItsSubjectsWaitersAway(t *testing.T) {
	inLobby(t, "{name: slots, algorithm: concurrency, max: 1, ban: 1h}", func(l *lobby) {
		l.want(l.reserve(0, ""), atOnce)
		waiter := l.reserve(time.Minute, "")
		time.Sleep(time.Second)
		l.want(l.reserve(0, ""), "banned after 0s")
		l.want(waiter, "banned after 1s")
	})
}
