package replica_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const plan = `limits: [{name: plan, per: user, rate: 3/day}]`

func setPolicy(n *rig.Node) state.Command {
	return state.Command{Policy: &state.SetPolicy{Source: []byte(plan), Over: n.Replica.View().Policies.Number}}
}

func TestACommandIsInTheViewWhenItReturns(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		_, err := n.Replica.Select("plan", rig.User("a"))
		rig.Is(t, err, fail.ErrNotFound, fail.ErrNoPolicy)
		_, err = n.Replica.Change(t.Context(), setPolicy(n), state.AuditEntry{})
		rig.Must(t, err)
		_, err = n.Replica.Select("plan", rig.User("a"))
		rig.Must(t, err)
	})
}

func TestAFailedCommandSaysWhetherItMayHaveBeenMade(t *testing.T) {
	for fault, unchanged := range map[rig.Fault]bool{rig.NoLeader: true, rig.Lost: false, rig.Unanswered: false} {
		rig.Run(t, "", func(t *testing.T, n *rig.Node) {
			n.Log.Fail(fault)
			_, err := n.Replica.Change(t.Context(), setPolicy(n), state.AuditEntry{})
			rig.Is(t, err, fail.ErrUnavailable)
			rig.Equal(t, fmt.Sprint("unchanged after fault ", fault), errors.Is(err, fail.ErrUnchanged), unchanged)
		})
	}
}

func TestANodeThatIsCutOffRefusesAtOnce(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		n.CutOff()
		began, full := time.Now(), errors.New("no space left")
		_, err := n.Replica.Change(t.Context(), setPolicy(n), state.AuditEntry{})
		rig.Is(t, err, fail.ErrUnavailable, fail.ErrUnchanged)
		n.Disk.Fail(full)
		rig.Is(t, n.Replica.Writable(), full)
		rig.Equal(t, "awaited", n.Replica.Await(time.Minute, func(*state.View) bool { return false }), false)
		rig.Equal(t, "waited", time.Since(began), 0)
	})
}

func TestAFollowerSendsAgainOnlyWhatWasNotAppended(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, leader *rig.Node) {
		server := rpc.Server{}
		leader.Replica.Proposer.Register(server)
		follower := &replica.Proposer{Self: "follower", Log: leader.Log, Peers: rig.Peers{rig.Self.ID: server}.Client()}

		leader.Log.Fail(rig.NoLeader)
		time.AfterFunc(time.Second, func() { leader.Log.Fail(rig.Unanswered) })
		_, err := follower.Propose(t.Context(), setPolicy(leader).Proposal())
		rig.Is(t, err, replica.ErrInDoubt)
		rig.Equal(t, "revisions", len(leader.Replica.View().Policies.History), 1)

		leader.Log.Fail(rig.Healthy)
		result, err := follower.Propose(t.Context(), setPolicy(leader).Proposal())
		rig.Must(t, err)
		rig.Equal(t, "the leader's refusal", result.Refusal, state.Unchanged)
	})
}
