package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// These checks are what matching and the arithmetic rely on: no zero to divide by, no
// index past an end. A new refusal of the parser does not belong here. It would stop
// every node that has such a policy in its log.

func inRange[T cmp.Ordered](n, least, most T) bool { return least <= n && n <= most }

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

func checkForm(p *compiled.Policy) error {
	limits := p.Limits
	if l := p.FallbackPerIP; l != nil {
		if len(l.Per) != 1 || !slices.Equal(l.Per[0], []string{"ip"}) {
			return errors.New("the fallback's limit does not count per ip")
		}
		limits = append(slices.Clip(limits), *l)
	}
	names := map[string]bool{}
	ids := map[bucket.LimitID]bool{}
	for _, l := range limits {
		if l.Name == "" || names[l.Name] || ids[l.ID] {
			return fmt.Errorf("limit %s has no name and ID of its own", quote(l.Name))
		}
		names[l.Name] = true
		ids[l.ID] = true
	}
	if p.FallbackPerIP != nil {
		delete(names, p.FallbackPerIP.Name) // It cannot be replaced.
	}
	for _, l := range limits {
		if part := faultInLimit(l, p, names); part != "" {
			return fmt.Errorf("limit %s has an impossible %s", quote(l.Name), part)
		}
	}
	if part := faultBesideLimits(p); part != "" {
		return fmt.Errorf("it has an impossible %s", part)
	}
	return nil
}

// faultBesideLimits names the first part at fault, if any is.
func faultBesideLimits(p *compiled.Policy) string {
	switch {
	case len(p.Regions) > bucket.MaxRegions, !all(p.Regions, bucket.Region.Valid):
		return "list of regions"
	case !soundParts(p):
		return "part"
	case p.FallbackFor <= 0:
		return "fallback"
	case !all(p.TrustedProxies, netip.Prefix.IsValid):
		return "trusted proxy"
	case p.JWT != nil && !soundJWT(p.JWT):
		return "jwt"
	case p.MaxDelay < 0:
		return "max_delay"
	}
	return ""
}

// soundParts keeps the promise that [Policy.With] relies on: parts within their shares have room.
func soundParts(p *compiled.Policy) bool {
	names, given := map[string]bool{}, 0
	for _, d := range p.Parts {
		if names[d.Name] || CheckPartName(d.Name) != nil || !inRange(d.Share, 1, 99) || d.Match == nil || !soundFilter(compiled.Filter{Match: d.Match}) {
			return false
		}
		names[d.Name], given = true, given+d.Share
	}
	return given < 100 && (p.Part == "" || CheckPartName(p.Part) == nil && p.Parts == nil)
}

// soundJWT keeps the promises of [JWT], without which a forged token could be believed.
func soundJWT(j *compiled.JWT) bool {
	if len(j.Algorithms) == 0 || (j.JWKSURL == "") == (j.KeyFile == "") || j.Leeway < 0 {
		return false
	}
	secret := symmetric(j.Algorithms[0])
	alike := func(name string) bool { return slices.Contains(jwtAlgorithms, name) && symmetric(name) == secret }
	return all(j.Algorithms, alike) && (!secret || j.KeyFile != "")
}

// faultInLimit names the first part at fault, if any is.
func faultInLimit(l compiled.Limit, p *compiled.Policy, names map[string]bool) string {
	index := slices.Index(algorithms, l.Algorithm)
	if index < 0 {
		return "algorithm"
	}
	algorithm := bucket.Algorithm(index)
	hasRate := algorithm != bucket.Concurrency
	movable := algorithm.Refills() && !l.CallerRate
	switch {
	case !slices.Contains(onPartitions, l.OnPartition):
		return "on_partition"
	case !soundFilter(l.Filter):
		return "match or except"
	case !soundPer(l.Per, l.Groupings):
		return "per"
	case !soundFair(l, algorithm):
		return "fair, weight or priority"
	case p.Part != "" && !strings.HasPrefix(l.Name, p.Part+"."):
		return "name"
	case l.Home != "" && !slices.Contains(p.Regions, l.Home) && (p.Part == "" || !l.Home.Valid()):
		return "home"
	case !inRange(l.Allowance, 0, bucket.MaxUnits), l.Allowance > 0 && !algorithm.HasAllowance():
		return "allowance"
	case l.Currency != "" && !l.Currency.Valid():
		return "currency"
	case !all(l.Rules, func(r compiled.Rule) bool { return soundPrices(r.Prices, l.Currency) }):
		return "price"
	case !inRange(l.KeepUsage, 0, bucket.MaxKeepUsage):
		return "usage"
	case !slices.IsSorted(l.Notify), slices.Contains(l.Notify, 0), len(l.Notify) > 0 && l.KeepUsage == 0:
		return "notify"
	case l.Zone != "" && Zone(l.Zone) == nil:
		return "timezone"
	case !all(l.Schedule, soundScaling), len(l.Schedule) > 0 && !hasRate:
		return "schedule"
	case l.CallerRate && !hasRate, l.ChargeAlways && !hasRate:
		return "caller_rate or charge"
	case l.Tuning != nil && (!movable || !soundTuning(l.Tuning)):
		return "adaptive"
	case l.Reputation != nil && (!movable || !soundReputation(l.Reputation)):
		return "reputation"
	case l.Ban != nil && !soundBan(l.Ban):
		return "ban"
	case len(l.Rules) != len(l.Variants)+1, !soundVariants(l.Variants):
		return "variant"
	case !all(l.Rules, func(r compiled.Rule) bool { return soundRule(r, algorithm) }):
		return "rule"
	case !all(l.Rules, func(r compiled.Rule) bool { return soundAdaptive(r, l.Tuning) }):
		return "adaptive"
	case !all(l.Replaces, func(name string) bool { return names[name] && name != l.Name }):
		return "replaces"
	}
	return ""
}

func soundPer(choices [][]string, groupings []compiled.Grouping) bool {
	return len(choices) <= maxPer && all(choices, func(names []string) bool { return len(names) > 0 }) && all(groupings, soundGrouping)
}

func soundFilter(f compiled.Filter) bool {
	value := func(v compiled.Value) bool {
		return !v.Network.IsValid() || v.Text == "" && v.Network == v.Network.Masked()
	}
	test := func(t compiled.Test) bool { return len(t.Values) > 0 && all(t.Values, value) }
	clause := func(c compiled.Clause) bool { return all(c, test) }
	return all(f.Match, clause) && all(f.Except, clause)
}

func soundVariants(variants []compiled.Variant) bool {
	taken := map[bucket.VariantID]bool{0: true} // by the limit's own rule
	for _, v := range variants {
		if v.Name == "" || taken[v.ID] || !soundFilter(v.Filter) {
			return false
		}
		if a := v.Arm; a != nil && (a.Start < 0 || !inRange(a.End, a.Start, int64(AllSubjects))) {
			return false
		}
		taken[v.ID] = true
	}
	return true
}

func soundPrices(prices []compiled.Price, c bucket.Currency) bool {
	_, err := loadPrices(prices)
	return err == nil && (prices == nil || c != "")
}

func soundRate(r compiled.Rate) bool {
	return inRange(r.Count, 0, bucket.MaxUnits) && inRange(r.Period, bucket.MinPeriod, bucket.MaxPeriod) && r.Period%time.Millisecond == 0
}

func soundRule(r compiled.Rule, algorithm bucket.Algorithm) bool {
	switch {
	case !inRange(r.Capacity, 0, bucket.MaxUnits), !inRange(r.Cost, 1, bucket.MaxUnits), !inRange(r.StartsOn, 0, 31):
		return false
	case r.Status != bucket.StatusTooManyRequests && r.Status != bucket.StatusPaymentRequired && r.Status != bucket.StatusForbidden:
		return false
	case r.Unlimited:
		return r.Rate == compiled.Rate{} && r.Capacity == 0
	case algorithm == bucket.Concurrency:
		return r.Rate == compiled.Rate{}
	case algorithm.Delays() && r.Rate.Count == 0 && r.Capacity > 0:
		return false
	}
	return soundRate(r.Rate) && (algorithm.Refills() || r.Capacity == r.Rate.Count)
}

func soundAdaptive(r compiled.Rule, tuning *compiled.Tuning) bool {
	a := r.Adaptive
	if a == (compiled.Adaptive{}) {
		return true
	}
	return tuning != nil && r.Rate.Count > 0 && soundRate(a.Min) && soundRate(a.Max) && soundScales(a.Low, a.High)
}

func soundScales(low, high bucket.Scale) bool {
	return inRange(low, bucket.MinScale, bucket.Unscaled) && inRange(high, bucket.Unscaled, bucket.MaxScale)
}

func soundTuning(t *compiled.Tuning) bool {
	divides := t.Every > 0 && t.Every%time.Second == 0 && time.Hour%t.Every == 0
	return divides && inRange(t.Confidence, 0.5, 0.999) && inRange(t.Few, 1, 100_000)
}

func soundReputation(r *compiled.Reputation) bool {
	return soundScales(r.Min, r.Max) && inRange(r.HalfLife, bucket.MinHalfLife, bucket.MaxHalfLife)
}

func soundScaling(s compiled.Scaling) bool {
	return inRange(s.Scale, bucket.MinScale, bucket.MaxScale) && s.Days < 1<<7 && s.From >= 0 && s.Until >= 0 &&
		inRange(s.Start, 0, bucket.Day-1) && inRange(s.End, 0, bucket.Day-1)
}
