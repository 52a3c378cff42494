package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

var fairSection = section{name: "fair", keys: []string{"by"}}

// tenantOf returns whose share r comes out of. Requests that lack an attribute are all one
// tenant, so leaving it out does not get past the limit.
func (s *selector) tenantOf(r *request) bucket.Tenant {
	if s.tenant == nil {
		return 0
	}
	subject, _ := r.subject(s.tenant)
	return subject.Tenant()
}

// fair reads the key of that name. It comes before the rules, whose weights need it.
func (p *parser) fair(s *selector, f field) {
	if !f.set() {
		return
	}
	l, faults := s.limit, p.faults
	l.Fair = true
	if !l.Algorithm.CanBeFair() {
		p.fail(f.Line, "fair: only a token_bucket or a concurrency limit can be shared, not a %s", l.Algorithm)
	}
	if f.Value.Text != "" && !strings.Contains(f.Value.Text, ":") {
		p.expected(f, "what to share by, as in fair: {by: tenant}")
		return
	}
	fs := p.fields(f, &fairSection)
	s.tenant = p.per(fs["by"])
	if s.tenant == nil && p.faults == faults {
		p.fail(f.Line, "fair: needs what to share by, as in fair: {by: tenant}")
	}
}

// standing reads a rule's weight and priority.
func (p *parser) standing(fs fields, r *bucket.Rule) {
	weight, ok := p.whole(fs["weight"], 1, bucket.Units(bucket.MaxWeight))
	if ok && !r.Limit.Fair {
		p.fail(fs["weight"].Line, "weight: is a tenant's share, so the limit needs fair: {by: tenant}; to make a request count for more, write cost")
	} else if ok {
		r.Weight = bucket.Weight(weight)
	}

	f := fs["priority"]
	what := fmt.Sprintf("a whole number from %d to %d", -bucket.MaxPriority, bucket.MaxPriority)
	text, ok := p.text(f, what)
	if !ok {
		return
	}
	priority, err := strconv.Atoi(strings.Replace(text, "−", "-", 1))
	switch {
	case err != nil || !inRange(bucket.Priority(priority), -bucket.MaxPriority, bucket.MaxPriority):
		p.expected(f, what)
	case !r.Limit.Algorithm.CanBeFair():
		p.fail(f.Line, "priority: only a token_bucket or a concurrency limit has priorities, not a %s", r.Limit.Algorithm)
	default:
		r.Priority = bucket.Priority(priority)
	}
}

// finishFair runs once a limit has all its rules. A priority alone makes it fair, with one tenant.
func (p *parser) finishFair(s *selector, f field) {
	l := s.limit
	l.Fair = l.Fair || slices.ContainsFunc(l.Rules, func(r *bucket.Rule) bool { return r.Priority != 0 })
	if !l.Fair {
		return
	}
	for _, r := range l.Rules {
		r.Weight = max(r.Weight, 1)
	}
	counted := func(tenant choice) bool {
		return slices.ContainsFunc(s.per, func(c choice) bool { return slices.Equal(c, tenant) })
	}
	if s.tenant != nil && all(s.tenant, counted) {
		p.warn(f.Line, "fair: each %s has a bucket of its own, so there is nobody to share it with; to share one, take it out of per", s.tenant)
	} else if s.tenant != nil && l.Ban != nil {
		p.warn(f.Line, "fair: a ban shuts out the whole bucket, with every %[1]s that shares it; to ban just one, add a limit with per: %[1]s", s.tenant)
	}
}

func (s *selector) fairForm() *compiled.Fair {
	if !s.limit.Fair {
		return nil
	}
	return &compiled.Fair{By: each(s.tenant, choice.form), Groupings: s.tenant.groupingsForm()}
}

func soundFair(l compiled.Limit, algorithm bucket.Algorithm) bool {
	if l.Fair == nil {
		return all(l.Rules, func(r compiled.Rule) bool { return r.Weight == 0 && r.Priority == 0 })
	}
	return algorithm.CanBeFair() && soundPer(l.Fair.By, l.Fair.Groupings) && all(l.Rules, func(r compiled.Rule) bool {
		return inRange(r.Weight, 1, bucket.MaxWeight) && inRange(r.Priority, -bucket.MaxPriority, bucket.MaxPriority)
	})
}

func (s *selector) fairSetting() setting {
	if s.tenant == nil {
		return setting{key: "fair"}
	}
	return setting{key: "fair", shown: "by " + s.tenant.String()}
}
