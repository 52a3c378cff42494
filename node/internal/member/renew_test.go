package member

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestATermRunsFromWhenItsRenewalWasSent(t *testing.T) {
	for name, c := range map[string]struct {
		shown        state.Sequence
		clockAgrees  bool
		joined, term bool
	}{
		"accepted":                 {shown: 5, clockAgrees: true, joined: true, term: true},
		"sent with a wrong clock":  {shown: 5, joined: true},
		"an earlier one was shown": {shown: 4, clockAgrees: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			now, log := clock.System(), rig.NewLog()
			m := New(Config{
				Self: rig.Self, Now: now, Leases: new(lease.Leases),
				Owner: owner.New(owner.Config{Self: rig.Self, Machine: log.Machine, Now: now}),
			})
			m.sent[5] = &renewal{sequence: 5, sent: now(), clockAgrees: c.clockAgrees}
			time.Sleep(state.Term / 2) // The commit is slow.
			m.accept(&state.View{Members: []state.Member{{Process: rig.Self, Live: true, Renewal: c.shown}}})
			rig.Equal(t, name+": joined", m.Joined(), c.joined)
			rig.Equal(t, name+": in term", m.Owner.InTerm(now()), c.term)
			time.Sleep(state.Term / 2)
			rig.Equal(t, name+": in term a term after it was sent", m.Owner.InTerm(now()), false)
		})
	}
}
