package metrics

import "github.com/varco-limiter/varco/node"

// shares has series only for the fair limits.
func (s scrape) shares(n *node.Node, t *node.Traffic) {
	p := n.Policy()
	if p == nil {
		return
	}
	var (
		counts  = n.FairTenants()
		tenants = s.gauge("varco_fair_tenants", "Tenants that owed or held something at the last check of each fair bucket that this node owns.", "limit")
		denied  = s.counter("varco_over_share_checks_total", "Checks and reservations that a fair limit had room for, and denied for their tenant's share.", "limit", "variant")
	)
	for _, l := range p.Limits {
		if l.Fair {
			tenants(float64(counts[l.ID]), l.Name)
		}
	}
	for _, r := range t.Rules {
		if l := p.Named(r.Limit); l != nil && l.Fair {
			denied(float64(r.Total.OverShare), r.Limit, r.Variant)
		}
	}
}
