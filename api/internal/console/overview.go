package console

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/api/varcov1"
)

type overviewPage struct {
	Health  health
	Total   rates
	Plot    *plot
	Traffic *varcov1.TrafficResponse
	Bans    int64
	Unheard []string
	// Limits has the busy ones, the most denied first.
	Limits, Denied []flow
	AllLimits      int
}

func overview(v *visit) error {
	traffic, err := v.admin.Traffic(v.ctx, &varcov1.TrafficRequest{Subjects: followedSubjects})
	if err != nil {
		return err
	}
	p := overviewPage{
		Health: healthOf(v.status), Total: v.total(traffic), Traffic: traffic, Bans: bansInForce(traffic), Unheard: unheard(traffic),
		Denied: v.mostDenied(traffic), AllLimits: len(v.rules.Limits),
	}
	for name, r := range ratesByLimit(traffic) {
		if r.Checks > 0 {
			p.Limits = append(p.Limits, flow{rates: r, Limit: name})
		}
	}
	slices.SortFunc(p.Limits, func(a, b flow) int { return cmp.Or(byDenied(a.rates, b.rates), cmp.Compare(a.Limit, b.Limit)) })
	p.Limits = scaled(p.Limits[:min(len(p.Limits), listedRows)])
	var refresh string
	p.Plot, refresh = v.pulse(p.Total)
	return v.show(page{Template: "overview", Title: "Overview", Section: "Overview", Refresh: refresh, Data: p})
}

// total is the region's checks, or for a confined token those of its limits. There a check counts once for each that it meets.
func (v *visit) total(t *varcov1.TrafficResponse) (total rates) {
	if v.caller.Confined() {
		for _, rule := range t.Rules {
			total.add(rule)
		}
		return total
	}
	for _, n := range t.Nodes {
		total.Checks, total.Denied = total.Checks+n.CheckRate, total.Denied+n.DeniedRate
	}
	return total
}
