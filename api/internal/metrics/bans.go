package metrics

import "github.com/varco-limiter/varco/node"

// bans has series only for the limits with `ban`.
func (s scrape) bans(n *node.Node, t *node.Traffic) {
	var (
		counts  = n.BansInForce()
		inForce = s.gauge("varco_bans", "Bans in force in the region. Every node reports them all.", "limit")
		begun   = s.counter("varco_bans_total", "Bans that began with a check on this node.", "limit", "variant")
		denied  = s.counter("varco_banned_checks_total", "Checks and reservations that a limit denied for a ban.", "limit", "variant")
	)
	for limit, count := range counts {
		inForce(float64(count), limit)
	}
	for _, r := range t.Rules {
		if _, bans := counts[r.Limit]; bans {
			begun(float64(r.Total.BansBegun), r.Limit, r.Variant)
			denied(float64(r.Total.Banned), r.Limit, r.Variant)
		}
	}
}
