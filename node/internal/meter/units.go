package meter

import (
	"strings"
	"sync"

	"github.com/varco-limiter/varco/bucket/policy"
)

// maxUnknownUnits bounds the names that are counted apart, since callers choose them.
const maxUnknownUnits = 32

// otherUnits stands for every unknown unit past the first maxUnknownUnits.
const otherUnits = "(others)"

// unknownUnits counts the calls that named a unit which no limit counts, by that name.
type unknownUnits struct {
	mu     sync.Mutex
	counts map[string]*uint64
}

func (u *unknownUnits) add(name string) {
	name = strings.ToValidUTF8(name, "\uFFFD")
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.counts[name] == nil && len(u.counts) >= maxUnknownUnits {
		name = otherUnits
	}
	if u.counts[name] == nil {
		if u.counts == nil {
			u.counts = map[string]*uint64{}
		}
		u.counts[strings.Clone(name)] = new(uint64)
	}
	*u.counts[name]++
}

// read forgets the units that a policy has since begun to count.
func (u *unknownUnits) read(p *policy.Policy) map[string]uint64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	if p != nil {
		for _, l := range p.Limits {
			for _, name := range l.UnitNames() {
				delete(u.counts, name)
			}
		}
	}
	counts := map[string]uint64{}
	for name, count := range u.counts {
		counts[name] = *count
	}
	return counts
}
