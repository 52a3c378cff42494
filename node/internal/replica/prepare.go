package replica

import (
	"context"
	"sync"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// preparePatience is how long a proposal waits for a member that is slow to prepare it.
const preparePatience = state.Term

// Prepared returns a command's proposal. If that carries a policy, every live member has loaded it by
// then, so that no log stands still for it: see state.Machine.Prepare. A member that is out of reach loads it
// when it meets the entry. So do all the others at level 1, since the first release ends a stream that brings
// it an op which it does not know.
func (r *Replica) Prepared(ctx context.Context, c state.Command) state.Proposal {
	proposal := c.Proposal()
	if !c.NeedsPreparing() {
		return proposal
	}
	var members sync.WaitGroup
	v := r.Machine.View()
	for _, member := range v.Members {
		if member.Live && member.ID != r.Self.ID && v.Level() >= state.Level2 {
			members.Go(func() { _, _ = r.Proposer.Peers.Send(ctx, member.ID, op.Prepare, preparePatience, proposal) })
		}
	}
	r.Machine.Prepare(proposal)
	members.Wait()
	return proposal
}

// Register has a server prepare and append the proposals of peers.
func (r *Replica) Register(s rpc.Server) {
	r.Proposer.Register(s)
	s[op.Prepare] = func(_ context.Context, proposal []byte) ([]byte, error) {
		r.Machine.Prepare(proposal)
		return nil, nil
	}
}
