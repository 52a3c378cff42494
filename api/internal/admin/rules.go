package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// Rules is the policy in force, as far as one caller may know it. The command fetches the policy's
// text and compiles that; a reader within the node asks here, and needs the right read.
type Rules struct {
	// Limits has those that the caller's token covers, in policy order.
	Limits []*bucket.Limit

	service *Service
	policy  *policy.Policy
	caller  access.Caller
}

// Rules has no limits while there is no policy.
func (s *Service) Rules(ctx context.Context) *Rules {
	r := &Rules{service: s, policy: s.Node.Policy(), caller: access.CallerOf(ctx)}
	if r.policy != nil {
		r.Limits = covered(ctx, slices.Clone(r.policy.Limits), func(l *bucket.Limit) string { return l.Name })
	}
	return r
}

// Named returns a limit. A confined token gets the same refusal whether or not another's exists.
func (r *Rules) Named(name string) (*bucket.Limit, error) {
	if err := r.caller.Reach(name); err != nil {
		return nil, err
	}
	if r.policy == nil || r.policy.Named(name) == nil {
		return nil, notFound("the policy has no limit named %.128q", name)
	}
	return r.policy.Named(name), nil
}

// Per is [policy.Policy.Per].
func (r *Rules) Per(l *bucket.Limit) [][]string {
	per, _ := r.policy.Per(l.Name) // The limit is the policy's own.
	return per
}

// Share is [policy.Policy.Share].
func (r *Rules) Share(rule *bucket.Rule) (policy.Portion, bool) { return r.policy.Share(rule) }

// CountedBy returns the attributes that the limits count by, in order of name.
func (r *Rules) CountedBy() []string {
	var names []string
	for _, l := range r.Limits {
		names = append(names, slices.Concat(r.Per(l)...)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ReadsFileOf reports whether GetPolicy would give the caller the file that has a limit.
func (r *Rules) ReadsFileOf(l *bucket.Limit) bool {
	part := r.policy.PartOf(l)
	return !r.caller.Confined() || part != "" && r.caller.Covers(limitsOfPart(part))
}

// Describe says what a limit's file does, with secrets masked. It is empty for a caller that may not read that file.
func (r *Rules) Describe(l *bucket.Limit) policy.Description {
	if !r.ReadsFileOf(l) {
		return policy.Description{}
	}
	d, conceal := r.policy.Describe(l), policy.Concealer(nil, r.policy)
	for i := range d.Settings {
		d.Settings[i].Value = conceal.Replace(d.Settings[i].Value)
	}
	for i := range d.Conditions {
		d.Conditions[i] = conceal.Replace(d.Conditions[i])
	}
	return d
}

// Explain says whether a check meets each limit of the files that the caller may read, with secrets masked.
func (r *Rules) Explain(attributes map[string]string, cost bucket.Units, units []bucket.Amount) ([]policy.Explanation, error) {
	if r.policy == nil {
		return nil, errNoPolicyYet
	}
	check := &bucket.Check{Attributes: r.service.attributes(attributes), Cost: cost, Units: units, Within: r.caller}
	all, err := r.policy.Explain(check)
	all = slices.DeleteFunc(all, func(e policy.Explanation) bool { return !r.ReadsFileOf(e.Limit) })
	conceal := policy.Concealer(check.Attributes, r.policy)
	for i := range all {
		all[i].Text = conceal.Replace(all[i].Text)
		if r.caller.Confined() && strings.HasPrefix(all[i].Text, "replaced by ") {
			all[i].Text = "replaced by another limit"
		}
	}
	return all, err
}

// Meeting is a limit that a subject meets.
type Meeting struct {
	Limit *bucket.Limit
	// Counted has the subject's attributes that the limit counts by. It has none if everyone shares one bucket.
	Counted map[string]string
	// Always is false if only some of the subject's requests meet it, such as those for one path.
	Always bool
}

// MetBy returns the limits that count by some attributes, and those without `per` that the attributes meet
// or have a fair share of. The subject's own come first, and among them those that it always meets.
func (r *Rules) MetBy(given map[string]string) ([]Meeting, error) {
	if r.policy == nil {
		return nil, nil
	}
	attributes := r.service.attributes(given)
	draws, err := r.policy.Match(&bucket.Check{Attributes: attributes, Within: r.caller}, nil)
	if err != nil {
		return nil, err
	}
	met := map[*bucket.Limit]bool{}
	for _, d := range draws {
		met[d.Rule.Limit] = true
	}
	var always, sometimes, shared []Meeting
	for _, l := range r.Limits {
		draw, err := r.policy.Select(l.Name, attributes)
		if err != nil {
			continue // It counts by something else.
		}
		m := Meeting{Limit: l, Counted: map[string]string{}, Always: met[l]}
		r.policy.EachCounted(l, attributes, func(name, _ string) {
			m.Counted[name] = attributes[slices.IndexFunc(attributes, func(a bucket.Attribute) bool { return a.Name == name })].Value
		})
		switch own := len(m.Counted) > 0; {
		case own && m.Always:
			always = append(always, m)
		case own:
			sometimes = append(sometimes, m)
		case m.Always || draw.Tenant != 0:
			shared = append(shared, m)
		}
	}
	return slices.Concat(always, sometimes, shared), nil
}

// SubjectUnder returns the subject whose bucket some attributes name under a limit: only those that it
// counts by, and as it counts them, such as an address as its network. It is empty for everyone.
func (r *Rules) SubjectUnder(l *bucket.Limit, given map[string]string) (map[string]string, error) {
	attributes := r.service.attributes(given)
	if _, err := r.policy.Select(l.Name, attributes); err != nil {
		return nil, err
	}
	subject := map[string]string{}
	r.policy.EachCounted(l, attributes, func(name, value string) { subject[name] = strings.Clone(value) })
	return subject, nil
}

// Identifies reports whether some attributes are the subject or the tenant with a hash under a limit. Those
// read from a label may not be: it may have been masked or cut.
func (r *Rules) Identifies(limit string, given map[string]string, hash string) bool {
	if _, err := r.Named(limit); err != nil {
		return false
	}
	var attributes []bucket.Attribute
	for _, name := range slices.Sorted(maps.Keys(given)) {
		attributes = append(attributes, bucket.Attribute{Name: name, Value: given[name]})
	}
	draw, err := r.policy.Select(limit, attributes)
	return err == nil && (draw.Subject.String() == hash || draw.Tenant.String() == hash)
}
