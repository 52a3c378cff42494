package console

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	// followedSubjects is as many as Traffic gives. The most denied are found among them.
	followedSubjects = 256
	// listedRows is how many rows a list of the largest has.
	listedRows = 8
)

// rates are checks a second.
type rates struct{ Checks, Denied, Shadowed float64 }

func (r *rates) add(t *varcov1.RuleTraffic) {
	r.Checks, r.Denied, r.Shadowed = r.Checks+t.CheckRate, r.Denied+t.DeniedRate, r.Shadowed+t.ShadowDeniedRate
}

func byChecks(a, b rates) int { return cmp.Compare(b.Checks, a.Checks) }
func byDenied(a, b rates) int { return cmp.Or(cmp.Compare(b.Denied, a.Denied), byChecks(a, b)) }

// A flow is the checks of a limit or of a subject, in a list with bars.
type flow struct {
	rates
	Limit   string
	Subject mention
	// Most is the list's highest rate, which a whole bar stands for.
	Most float64
}

// Bar returns the lengths of the bar and of its denied part, in percent.
func (f flow) Bar() [2]float64 {
	return [2]float64{percent(f.Checks, f.Most), percent(f.Denied, f.Most)}
}

func scaled(flows []flow) []flow {
	most := 0.0
	for _, f := range flows {
		most = max(most, f.Checks)
	}
	for i := range flows {
		flows[i].Most = most
	}
	return flows
}

func ratesByLimit(t *varcov1.TrafficResponse) map[string]rates {
	all := map[string]rates{}
	for _, rule := range t.Rules {
		sum := all[rule.Limit]
		sum.add(rule)
		all[rule.Limit] = sum
	}
	return all
}

func subjectRates(s *varcov1.SubjectTraffic) rates {
	return rates{Checks: s.CheckRate, Denied: s.DeniedRate}
}

// firstSubjects returns those that come first in an order.
func (v *visit) firstSubjects(all []*varcov1.SubjectTraffic, order func(a, b rates) int) (flows []flow) {
	all = slices.SortedStableFunc(slices.Values(all), func(a, b *varcov1.SubjectTraffic) int { return order(subjectRates(a), subjectRates(b)) })
	for _, s := range all[:min(len(all), listedRows)] {
		flows = append(flows, flow{rates: subjectRates(s), Limit: s.Limit, Subject: v.mention(s.Limit, s.Whose, s.Subject)})
	}
	return scaled(flows)
}

func (v *visit) mostDenied(t *varcov1.TrafficResponse) []flow {
	return v.firstSubjects(slices.DeleteFunc(slices.Clone(t.Subjects), func(s *varcov1.SubjectTraffic) bool { return s.DeniedRate == 0 }), byDenied)
}

// unheard returns the members whose checks are in none of the figures.
func unheard(t *varcov1.TrafficResponse) (names []string) {
	for _, n := range t.Nodes {
		if !n.Answered {
			names = append(names, n.Name)
		}
	}
	return names
}

func bansInForce(t *varcov1.TrafficResponse) (n int64) {
	for _, b := range t.Bans {
		n += b.InForce
	}
	return n
}
