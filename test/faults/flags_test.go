package faults

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/node"
)

// flags are what an operator gave one machine. Its node has the machine's name, and the default
// region, unless they say otherwise.
type flags struct{ name, region, join, bootstrap string }

// startWith starts m with those flags and no others.
func (c *cluster) startWith(m *machine, f flags, policy string) *process {
	c.settings = func(cfg *node.Config) {
		cfg.Region, cfg.Join, cfg.Bootstrap = f.region, strings.Fields(f.join), strings.Fields(f.bootstrap)
		if f.name != "" {
			cfg.Name = f.name
		}
	}
	return c.launch(m, policy)
}

// awaitRegion waits until some nodes serve as one region, with no other member.
func (c *cluster) awaitRegion(nodes ...*process) {
	c.t.Helper()
	c.await("they are one region", patience, func() bool {
		return !slices.ContainsFunc(nodes, func(p *process) bool {
			s := p.Status()
			idle := slices.ContainsFunc(s.Members, func(m node.MemberStatus) bool { return m.Partitions == 0 || !m.Reachable })
			return p.Ready() != nil || s.Stale || s.Unowned > 0 || idle || len(s.Members) != len(nodes) ||
				p.Identity().Cluster != nodes[0].Identity().Cluster
		})
	})
}
