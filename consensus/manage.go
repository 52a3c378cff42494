package consensus

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// manageMembers takes the roster's steps, one at a time, while this member leads.
func (g *Group) manageMembers() {
	g.whileLeading(50*time.Millisecond, func(ctx context.Context, v *state.View, servers []Server, w *watch) {
		r := roster{self: g.self, view: v, servers: servers, candidates: g.Candidates(), watch: w, removeAfter: g.RemoveAfter}
		for _, s := range servers {
			if g.transport.stalled(raft.ServerID(s.ID)) {
				r.stalled = append(r.stalled, s.ID)
			}
		}
		// One goroutine both raises the level and admits nodes, so none is admitted that a
		// raise on its way has not counted.
		raising := g.raiseLevel(ctx, &r)
		if raising {
			return
		}
		if v.Cluster == "" && !r.awaitsFounders() {
			g.found(ctx)
		}
		act, id := r.next()
		done := act != nothing && g.perform(ctx, act, id)
		if !done {
			return
		}
		who := string(id)
		if m := v.Member(id); m != nil {
			who = m.Name
		}
		if c, ok := r.candidate(id); ok {
			who = c.Name
		}
		if act == forget {
			g.perform(ctx, expel, id)
		}
		if news := actionMessages[act]; news != "" {
			g.Logger.Info(news, "member", who)
		}
	})
}

// found gives a new region its identity.
func (g *Group) found(ctx context.Context) {
	founding := &state.Founding{Region: bucket.Region(g.dir.identity.Region), Cluster: newID(), Key: make([]byte, 32)}
	_, _ = rand.Read(founding.Key) // It never fails.
	g.propose(ctx, state.Command{Found: founding})
}

var actionMessages = map[action]string{
	admit:   "admitted a node to the region",
	promote: "gave a member a vote",
	demote:  "took the vote of a silent member",
	forget:  "removed a member that was silent for too long",
	ban:     "a member has left the region",
	handOff: "passed the lead on",
}

func (g *Group) perform(ctx context.Context, act action, member state.MemberID) bool {
	if act == forget || act == ban {
		return g.propose(ctx, state.Command{Forget: &state.Forget{ID: member, Ban: act == ban}})
	}
	id, addr := raft.ServerID(member), raft.ServerAddress(member)
	return g.await(ctx, func() raft.Future {
		switch act {
		case admit:
			return g.raft.AddNonvoter(id, addr, 0, rpcTimeout)
		case promote:
			return g.raft.AddVoter(id, addr, 0, rpcTimeout)
		case demote:
			return g.raft.DemoteVoter(id, 0, rpcTimeout)
		case expel:
			return g.raft.RemoveServer(id, 0, rpcTimeout)
		default:
			g.transport.note(id, func(f *follower) { f.answersDue = answersPerOffer })
			return g.raft.LeadershipTransferToServer(id, addr)
		}
	}) == nil
}

func (g *Group) barrier(ctx context.Context) error {
	return g.await(ctx, func() raft.Future { return g.raft.Barrier(rpcTimeout) })
}
