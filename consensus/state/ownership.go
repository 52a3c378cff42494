package state

import (
	"maps"

	"github.com/varco-limiter/varco/bucket"
)

// ownershipFeature is which member owns each partition, and what it costs when one is lost. An
// owner gives a partition up in a Commit.
var ownershipFeature = feature{
	local: []string{"Owners", "Opened"},
	apply: func(_ *Machine, v *View, c *Command) (Refusal, error) {
		if c.Claim == nil {
			return "", errNotMine
		}
		return v.claim(c.Claim), nil
	},
	afterRestore: func(v, before *View) { v.raiseCeilings(before.Policies) },
}

// Epoch counts the changes of a partition's owner.
type Epoch uint64

// Ownership is who owns a partition. Owner is empty for nobody.
type Ownership struct {
	Owner MemberID `json:"owner,omitempty"`
	Epoch Epoch    `json:"epoch"`
}

// Owned returns how many partitions a member owns; with no ID, how many have no
// owner.
func (v *View) Owned(id MemberID) (n int) {
	for i := range v.Owners {
		if v.Owners[i].Owner == id {
			n++
		}
	}
	return n
}

// Claim takes those of the partitions that have no owner.
type Claim struct {
	Process
	Partitions []bucket.Partition `json:"partitions"`
}

func (v *View) claim(c *Claim) Refusal {
	if member := v.Running(c.Process); member == nil || !member.Eligible() {
		return Stale
	}
	for _, p := range c.Partitions {
		if p < bucket.Partitions && v.Owners[p].Owner == "" {
			v.setOwner(p, c.ID)
		}
	}
	v.Opened = v.Opened || v.Owned("") == 0
	return ""
}

// setOwner gives a partition to another owner, or to none.
func (v *View) setOwner(p bucket.Partition, to MemberID) {
	v.Owners[p] = (Ownership{Owner: to, Epoch: v.Owners[p].Epoch + 1})
	if v.Turning[p] {
		v.Turning[p], v.Turned = false, v.Index
	}
}

// lose takes a member's partitions away without a release. It may have admitted units that it never
// logged, so each partition gets a loss, which every bucket is charged when it is next loaded.
func (m *Machine) lose(v *View, member *Member) {
	if v.Owned(member.ID) > 0 {
		member.Losses++
	}
	allowances := v.mostUnlogged(member)
	member.Ceiling, m.hasNews = nil, true
	for p, o := range v.Owners {
		if o.Owner == member.ID {
			m.shards[p].lose(m.applying, o.Epoch, v.At, allowances)
			v.setOwner(bucket.Partition(p), "")
		}
	}
}

// mostUnlogged returns, for each limit that this region counts, the most units of one bucket
// that a member may have admitted and not logged.
func (v *View) mostUnlogged(member *Member) map[bucket.LimitID]bucket.Units {
	most := v.Policies.allowances(member.Ceiling)
	maps.DeleteFunc(most, func(id bucket.LimitID, _ bucket.Units) bool { return !v.owns(id) })
	return most
}

// raiseCeilings notes that each live member may go on using the allowances of a policy that is
// being replaced, until it has heard of the new one.
func (v *View) raiseCeilings(replaced *Policies) {
	for i := range v.Members {
		if member := &v.Members[i]; member.Live {
			member.Ceiling = replaced.allowances(member.Ceiling)
		}
	}
}
