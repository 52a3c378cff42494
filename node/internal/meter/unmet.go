package meter

import (
	"sync"

	"github.com/varco-limiter/varco/bucket/policy"
)

// unmet finds the limits that no check has met since they were applied or last changed. Such a
// limit may have a match that can never fit, or a gateway that leaves an attribute out.
//
// A check only notes, in its rule's series, which limit it met. Each revision has limits of its own,
// so that says under which revision it was. The rest happens here, off the path of a check.
type unmet struct {
	mu sync.Mutex
	// policy is the one that met is for, which has the names of its limits that are known to be met.
	policy *policy.Policy
	met    map[string]bool
}

func (u *unmet) isFor(p *policy.Policy) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.policy == p
}

// update takes in the checks since the last call, and returns the limits of rs that none has met,
// in the policy's order.
func (u *unmet) update(rs *rules) (names []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if rs.policy == nil {
		return nil
	}
	if u.policy == nil {
		u.policy, u.met = rs.policy, map[string]bool{}
	}
	u.note(rs)
	if u.policy != rs.policy {
		for _, change := range policy.Diff(u.policy, rs.policy) {
			delete(u.met, change.Limit)
		}
		u.policy = rs.policy
		u.note(rs)
	}
	for _, l := range u.policy.Limits {
		if !u.met[l.Name] {
			names = append(names, l.Name)
		}
	}
	return names
}

func (u *unmet) note(rs *rules) {
	for _, s := range rs.listed {
		if l := s.lastMet.Load(); l != nil && l == u.policy.Named(l.Name) {
			u.met[l.Name] = true
		}
	}
}
