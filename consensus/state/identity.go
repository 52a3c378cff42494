package state

import (
	"github.com/varco-limiter/varco/bucket"
)

// identityFeature says which cluster a view is of, and how far its log has come.
var identityFeature = feature{
	local: []string{"Founding", "Index", "At"},
	apply: func(_ *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Found == nil:
			return "", errNotMine
		case v.Cluster != "":
			return Stale, nil
		}
		v.Founding = *c.Found
		v.syncCustodies(&Policies{})
		return "", nil
	},
}

// Founding is a region's identity.
type Founding struct {
	Region bucket.Region `json:"region"`
	// Cluster tells this region from another of the same name.
	Cluster string `json:"cluster"`
	// Key signs reservations.
	Key []byte `json:"key"`
}

// Secede is for `varco recover`. It makes the replica the state of a new cluster with no members, in which
// every owner was lost at the given time. It is not an entry of the log: call it on a copy that is about
// to become the recovered region's snapshot.
func (m *Machine) Secede(cluster string, at bucket.Instant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.View().draft(m.View().Index, max(at, m.View().At))
	allowances := map[bucket.LimitID]bucket.Units{}
	for i := range v.Members {
		for id, allowance := range v.mostUnlogged(&v.Members[i]) {
			allowances[id] = max(allowances[id], allowance)
		}
	}
	// Entries that this replica never got may have given any partition an owner.
	for p := range m.shards {
		epoch := m.shards[p].loseEveryOwner(v.Owners[p].Epoch, v.At, allowances)
		v.Owners[p], v.Turning[p] = Ownership{Epoch: epoch + 1}, false
	}
	v.Cluster, v.Members, v.Opened = cluster, nil, false
	m.upload = nil
	clear(m.committed)
	m.publish(v)
}

// loseEveryOwner records a loss that covers every record, and returns its epoch.
func (s *Shard) loseEveryOwner(epoch Epoch, at bucket.Instant, allowances map[bucket.LimitID]bucket.Units) Epoch {
	s.mu.Lock()
	defer s.mu.Unlock()
	epoch = max(epoch, s.lastWritten())
	for id, allowance := range allowances {
		s.addLoss(id, loss{epoch, bucket.Loss{At: at, Allowance: allowance}})
	}
	// The new cluster's entries may reuse the indexes of ones that it never had.
	s.index = 0
	return epoch
}
