package admin

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// maxSubjects is as many as one member follows.
const maxSubjects = 256

// Traffic adds up what the members have counted.
func (s *Service) Traffic(ctx context.Context, r *varcov1.TrafficRequest) (*varcov1.TrafficResponse, error) {
	if r.Subjects < 0 || r.Subjects > maxSubjects {
		return nil, bucket.Invalid("subjects", "must be from 0 to %d", maxSubjects)
	}
	if p := s.Node.Policy(); r.Limit != "" && p != nil && p.Named(r.Limit) == nil {
		_, err := p.Select(r.Limit, nil) // It says which limit may have been meant.
		return nil, err
	}
	members := s.Node.RegionTraffic(ctx)
	confineTraffic(ctx, members)
	response := addUp(members, r)
	response.UnmetLimits, response.UnknownUnits = unmetByAll(members, r.Limit), unknownUnits(members)
	addQueues(ctx, response, members, r)
	response.Region = s.Node.Status().Region
	response.Bans = s.bansInForce(ctx, r.Limit)
	return response, nil
}

// confineTraffic comes before the adding up, so that a confined token gets the heaviest of its own
// subjects. The units that no limit counts are nobody's in particular, so it gets none of those.
func confineTraffic(ctx context.Context, members []node.MemberTraffic) {
	if access.Confinement(ctx) == nil {
		return
	}
	for i := range members {
		m := &members[i]
		m.Rules = covered(ctx, slices.Clone(m.Rules), func(r node.RuleTraffic) string { return r.Limit })
		m.Heaviest = covered(ctx, slices.Clone(m.Heaviest), func(h node.Heavy) string { return h.Limit })
		m.Tenants = covered(ctx, slices.Clone(m.Tenants), func(h node.Heavy) string { return h.Limit })
		m.Unmet, m.UnknownUnits = covered(ctx, slices.Clone(m.Unmet), itself), nil
	}
}

// unmetByAll returns the limits that every member which answered finds unmet.
func unmetByAll(members []node.MemberTraffic, only string) []string {
	members = slices.DeleteFunc(slices.Clone(members), func(m node.MemberTraffic) bool { return !m.Answered })
	if len(members) == 0 {
		return nil
	}
	unmetOn := map[string]int{}
	for _, m := range members {
		for _, limit := range m.Unmet {
			unmetOn[limit]++
		}
	}
	return slices.DeleteFunc(slices.Clone(members[0].Unmet), func(limit string) bool {
		return unmetOn[limit] < len(members) || only != "" && limit != only
	})
}

func unknownUnits(members []node.MemberTraffic) (all []*varcov1.UnknownUnit) {
	sums := map[string]uint64{}
	for _, m := range members {
		for unit, checks := range m.UnknownUnits {
			sums[unit] += checks
		}
	}
	for _, unit := range slices.Sorted(maps.Keys(sums)) {
		all = append(all, &varcov1.UnknownUnit{Unit: unit, Checks: sums[unit]})
	}
	return all
}

func addUp(members []node.MemberTraffic, r *varcov1.TrafficRequest) *varcov1.TrafficResponse {
	response := new(varcov1.TrafficResponse)
	rules, subjects := map[node.RuleName]*varcov1.RuleTraffic{}, heavyRates{}
	for _, m := range members {
		add := func(rate *float64, checks uint64) { addRate(rate, checks, m.Window) }
		n := &varcov1.NodeTraffic{Name: m.Name, Answered: m.Answered}
		add(&n.CheckRate, m.Recent.Allowed+m.Recent.Denied()+m.Recent.Failed)
		add(&n.DeniedRate, m.Recent.Denied())
		add(&n.ForwardedRate, m.Recent.Forwarded)
		add(&n.DegradedRate, m.Recent.Degraded)
		add(&n.FailedRate, m.Recent.Failed)
		response.Nodes = append(response.Nodes, n)

		for _, counted := range m.Rules {
			if r.Limit != "" && counted.Limit != r.Limit {
				continue
			}
			sum := rules[counted.RuleName]
			if sum == nil {
				sum = &varcov1.RuleTraffic{Limit: counted.Limit, Variant: counted.Variant}
				rules[counted.RuleName], response.Rules = sum, append(response.Rules, sum)
			}
			total, recent := counted.Total, counted.Recent
			add(&sum.CheckRate, recent.Allowed+recent.Denied+recent.ShadowDenied+recent.DeniedByOther)
			add(&sum.DeniedRate, recent.Denied)
			add(&sum.OverShareRate, recent.OverShare)
			add(&sum.ShadowDeniedRate, recent.ShadowDenied)
			sum.Allowed, sum.Denied = sum.Allowed+total.Allowed, sum.Denied+total.Denied
			sum.ShadowDenied, sum.DeniedByOther = sum.ShadowDenied+total.ShadowDenied, sum.DeniedByOther+total.DeniedByOther
		}
		subjects.add(m.Heaviest, m.Window, r.Limit)
	}
	response.Subjects, response.Tenants = subjects.heaviest(int(r.Subjects)), busiestTenants(members, r)
	return response
}

// addRate adds one member's checks. Each member's window is its own, so it is rates that add up.
func addRate(rate *float64, checks uint64, window time.Duration) {
	*rate = math.Round(1000*(*rate+float64(checks)/max(window, time.Second).Seconds())) / 1000
}

// heavyRates is the members' heaviest subjects or tenants, added up.
type heavyRates map[bucket.Key]*varcov1.SubjectTraffic

// add takes those of one limit, or with no name of all.
func (sums heavyRates) add(all []node.Heavy, window time.Duration, only string) {
	for _, heavy := range all {
		if only != "" && heavy.Limit != only {
			continue
		}
		sum := sums[heavy.Key]
		if sum == nil {
			sum = &varcov1.SubjectTraffic{Limit: heavy.Limit, Subject: heavy.Key.Subject.String()}
			sums[heavy.Key] = sum
		}
		sum.Whose = cmp.Or(sum.Whose, heavy.Whose)
		addRate(&sum.CheckRate, heavy.Checks, window)
		addRate(&sum.DeniedRate, heavy.Denied, window)
	}
}

func (sums heavyRates) heaviest(most int) []*varcov1.SubjectTraffic {
	return slices.SortedFunc(maps.Values(sums), func(a, b *varcov1.SubjectTraffic) int {
		return cmp.Or(cmp.Compare(b.CheckRate, a.CheckRate), cmp.Compare(b.DeniedRate, a.DeniedRate),
			cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Subject, b.Subject))
	})[:min(len(sums), most)]
}
