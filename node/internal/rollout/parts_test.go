package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rollout"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const twoTeams = "parts: {pay: {match: {service: pay}}, search: {match: {service: search}}}\n"

func apply(t *testing.T, n *rig.Node, part string, source []byte) error {
	_, err := service(n).Apply(t.Context(), rollout.Change{Part: part, Source: source})
	return err
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAChangeThatWouldMakeAConflictIsRefusedFromEitherSide(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		rig.Is(t, apply(t, n, "pay", perDay(1)), fail.ErrNotFound, fail.ErrUnchanged)
		rig.Must(t, apply(t, n, "", []byte(twoTeams+"limits: [{name: pay.plan, rate: 1/s}]")))
		refused(t, apply(t, n, "pay", perDay(1)), `line 1: both part pay and the main policy have a limit named "pay.plan"`)
		refused(t, apply(t, n, "other", perDay(1)), "declares no part named other")

		rig.Must(t, apply(t, n, "search", fmt.Appendf(perDay(1), " #%20000s", "")))
		refused(t, apply(t, n, "", []byte(twoTeams+"limits: [{name: search.plan, rate: 1/s}]")), `a limit named "search.plan"`)
		refused(t, apply(t, n, "", []byte("{parts: {search: {match: {}, share: 1%}}, limits: []}")), "room for 10485")
		rig.Equal(t, "changes that were made", n.Replica.View().Policies.Number, 2)
	})
}

func TestAtLevel1PartsAreRefusedAndNoMemberIsAskedToPrepare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := rig.Start(t, state.Level1, "")
		n.AddMember("old")
		n.Replica.Proposer.Peers = rig.Peers{"old": rpc.Server{op.Prepare: func(context.Context, []byte) ([]byte, error) {
			t.Error("a member of the first release would end its stream")
			return nil, nil
		}}}.Client()
		rig.Must(t, apply(t, n, "", perDay(1)))
		rig.Is(t, apply(t, n, "", append([]byte(twoTeams), perDay(1)...)), fail.ErrNeedsUpgrade, fail.ErrUnchanged)
	})
}

func TestEachPartHasItsOwnRevisions(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		s := service(n)
		rig.Must(t, apply(t, n, "", []byte(twoTeams+"limits: []")))
		for rate := range 3 {
			rig.Must(t, apply(t, n, "pay", perDay(1+rate)))
			rig.Must(t, apply(t, n, "search", perDay(9)))
		}
		back, err := s.Rollback(t.Context(), "pay", 0)
		rig.Must(t, err)
		rig.Equal(t, "the new revision, and the old", fmt.Sprint(back.Revision.Number, back.Restored), "4 2")
		rig.Equal(t, "rate", n.Replica.Policy().Named("pay.plan").Rules[0].Rate.Count, 2)
		rig.Equal(t, "revisions", fmt.Sprint(len(history(t, s, "")), len(history(t, s, "pay")), len(history(t, s, "search"))), "1 4 1")

		entries := n.Replica.Machine.Trail()[state.PartLane].Entries
		last := entries[len(entries)-1]
		rig.Equal(t, "audited", fmt.Sprint(last.Action, "/", last.Target, "/", last.After, "/", last.Details[0].Limit), "policy rollback/pay/revision 4/pay.plan")
	})
}

func TestOfSeveralChangesOverOneRevisionOneLands(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		rig.Must(t, apply(t, n, "", append([]byte(twoTeams), perDay(100)...)))
		// Each change waits here, after it was judged and before it is proposed, until all have come.
		const each = 4
		var judged sync.WaitGroup
		judged.Add(3 * each)
		n.AddMember("b")
		n.Replica.Proposer.Peers = rig.Peers{"b": rpc.Server{op.Prepare: func(context.Context, []byte) ([]byte, error) {
			judged.Done()
			judged.Wait()
			return nil, nil
		}}}.Client()

		var changes sync.WaitGroup
		var mu sync.Mutex
		landed := map[string]int{}
		for part, over := range map[string]uint64{"": 1, "pay": 0, "search": 0} {
			for i := range each {
				source := perDay(1 + i/2) // Two have the same text, and only one of those may hear of success.
				if part == "" {
					source = append([]byte(twoTeams), source...)
				}
				changes.Go(func() {
					_, err := service(n).Apply(t.Context(), rollout.Change{Part: part, Source: source, IfRevision: &over})
					mu.Lock()
					defer mu.Unlock()
					if err == nil {
						landed[part]++
					} else if !errors.Is(err, fail.ErrOtherRevision) || !errors.Is(err, fail.ErrUnchanged) {
						t.Error(err)
					}
				})
			}
		}
		changes.Wait()
		rig.Equal(t, "landed", fmt.Sprint(landed), "map[:1 pay:1 search:1]")
	})
}

func TestEveryMemberLoadsAPolicyBeforeItIsProposed(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		n.AddMember("b")
		n.AddMember("out of reach")
		var proposedBefore []int
		start := n.Log.Proposals()
		n.Replica.Proposer.Peers = rig.Peers{"b": rpc.Server{op.Prepare: func(context.Context, []byte) ([]byte, error) {
			proposedBefore = append(proposedBefore, n.Log.Proposals()-start)
			return nil, nil
		}}}.Client()
		rig.Must(t, apply(t, n, "", []byte(twoTeams+"limits: []")))
		rig.Must(t, apply(t, n, "pay", perDay(1)))
		rig.Must(t, apply(t, n, "pay", perDay(1)))
		rig.Equal(t, "proposals before each preparation", fmt.Sprint(proposedBefore), "[0 1 2]")
		rig.Equal(t, "policies loaded while the log waited", n.Replica.Machine.LoadedLate(), 0)
	})
}
