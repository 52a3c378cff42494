package policy

import (
	"fmt"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Explanation says whether a check meets one limit.
type Explanation struct {
	Limit *bucket.Limit
	// Line is where the limit starts in its file.
	Line int
	Met  bool
	// Draw is the one that Match gives, if the limit is met.
	Draw bucket.Draw
	// Text is one printable line: the rule, the subject and the amount of a
	// limit that is met, or why it is not.
	Text string
}

// Explain returns an explanation for each limit, in policy order. Its errors
// are those of Match.
func (p *Policy) Explain(c *bucket.Check) ([]Explanation, error) {
	draws, err := p.Match(c, nil)
	if err != nil {
		return nil, err
	}
	r := p.open(c.Attributes)
	defer p.close(r)
	explanations := make([]Explanation, len(p.selectors))
	for i, s := range p.selectors {
		e := Explanation{Limit: s.limit, Line: s.line}
		s.settle(r)
		e.Met = len(draws) > 0 && draws[0].Rule.Limit == s.limit
		if e.Met {
			e.Draw, draws = draws[0], draws[1:]
			e.Text = describeDraw(&e.Draw, r.describeSubject(s.per)) + s.describeShare(r, e.Draw.Rule) + s.describeArm(&e.Draw) + r.describeReading()
		} else {
			e.Text = s.whyNot(r)
		}
		explanations[i] = e
	}
	return explanations, nil
}

// Whose names, in one printable line, the subject of a draw that attributes gave:
// `ip=2001:db8::/64`, `tenant=acme user=ada`, or `everyone` without a `per`. Unless it is to
// reveal them, secrets are masked, and the start of the subject's hash tells them apart:
// `api_key=****9f2c (5d41402a)`.
func (p *Policy) Whose(d *bucket.Draw, attributes []bucket.Attribute, reveal bool) string {
	n := naming{reveal: reveal}
	if known := p.EachCounted(d.Rule.Limit, attributes, n.add); known && n.words == nil {
		return "everyone"
	}
	return n.join(d.Subject.String())
}

// WhoseShare is [Policy.Whose] for the tenant of a draw on a fair limit.
func (p *Policy) WhoseShare(d *bucket.Draw, attributes []bucket.Attribute, reveal bool) string {
	if d.Tenant == 0 {
		return "(no tenant)"
	}
	n := naming{reveal: reveal}
	p.EachOfTenant(d.Rule.Limit, attributes, n.add)
	return n.join(d.Tenant.String())
}

// A naming collects the attributes that name somebody.
type naming struct {
	reveal, hidden bool
	words          []string
}

func (n *naming) add(name, value string) {
	if shown, masked := Mask(name, value); masked && !n.reveal {
		value, n.hidden = Masked+shown, true
	}
	n.words = append(n.words, name+"="+bare(value))
}

func (n *naming) join(hash string) string {
	text := strings.Join(n.words, " ")
	if n.hidden {
		text += " (" + hash[:hashDigits] + ")"
	}
	return text
}

// hashDigits is as much of a hash as `varco top` shows.
const hashDigits = 8

func (r *request) describeSubject(p per) string {
	if len(p) == 0 {
		return "everyone"
	}
	var text strings.Builder // copies, so that nothing points into r
	for _, c := range p {
		if a := r.present(c); a != nil {
			fmt.Fprintf(&text, " %s=%s", a.name, bare(r.counted(a)))
		}
	}
	return strings.TrimPrefix(text.String(), " ")
}

// describeShare says whose share of a fair limit a request comes out of.
func (s *selector) describeShare(r *request, rule *bucket.Rule) (text string) {
	if rule.Unlimited {
		return ""
	}
	if s.tenant != nil {
		tenant := "all requests that lack " + s.tenant.String()
		if s.tenantOf(r) != 0 {
			tenant = r.describeSubject(s.tenant)
		}
		text = fmt.Sprintf("; from the fair share of %s, at weight %d", tenant, rule.Weight)
	}
	if rule.Priority != 0 {
		text += fmt.Sprintf("; priority %d", rule.Priority)
	}
	return text
}

// describeReading says which of several paths a limit went by.
func (r *request) describeReading() string {
	if !r.ambiguous() {
		return ""
	}
	return "; servers read this path in several ways, and it counts as " + bare(r.Values[filter.Path])
}

// bare is quote without the quotes, where they would add nothing.
func bare(s string) string {
	if quoted := quote(s); s == "" || strings.ContainsAny(s, " ,") || quoted != `"`+s+`"` {
		return quoted
	}
	return s
}

func describeDraw(d *bucket.Draw, whose string) string {
	rule, l := d.Rule, d.Rule.Limit
	text := describeSize(rule)
	if rule.Variant != "" {
		text = "variant " + rule.Variant + ": " + text
	}
	if rule.FromCaller {
		text += " (the caller's rate)"
	}
	if rule.Unlimited {
		return text + " for " + whose
	}
	text += " (" + l.Algorithm.String() + ") for " + whose
	amount := strings.TrimSpace(fmt.Sprint(d.Need, " ", l.Unit))
	if l.Currency != "" {
		amount = l.Currency.Amount(d.Need)
	}
	if rule.Prices != nil {
		text += "; prices " + describePrices(rule)
	}
	switch {
	case d.Need == 0:
		text += "; takes nothing, and passes unless in debt"
	case d.Cost == 0, l.Algorithm == bucket.Concurrency:
		text += "; needs " + amount + " and takes nothing"
	default:
		text += "; takes " + amount
	}
	if len(l.Schedule) > 0 {
		text += "; a schedule scales the rate"
	}
	text += describeMoves(rule)
	if l.Bans() {
		text += "; running into it bans " + describeBan(l.Ban)
	}
	if l.Home != "" {
		text += "; counted for all regions at its home, " + string(l.Home)
	}
	if l.Shadow {
		text += "; shadow, so it never denies"
	}
	return text
}

func describeSize(r *bucket.Rule) string {
	currency := r.Limit.Currency
	switch {
	case r.Unlimited:
		return "unlimited"
	case r.Capacity == 0:
		return "blocked"
	case r.Limit.Algorithm == bucket.Concurrency:
		return fmt.Sprintf("max %d", r.Capacity)
	case r.Limit.Algorithm.Refills():
		return fmt.Sprintf("%s, burst %s", currency.Rate(r.Rate), currency.Number(r.Capacity))
	}
	return currency.Rate(r.Rate)
}

func (s *selector) whyNot(r *request) string {
	if !s.within.admits(&r.Request) {
		return "outside part " + s.part + ": " + r.misfit(s.within.match)
	}
	if s.filter.Match != nil && s.filter.Match.Fitting(&r.Request) < 0 {
		return "match: " + r.misfit(s.filter.Match)
	}
	if i := s.filter.Except.Fitting(&r.Request); i >= 0 {
		return "except: it fits " + describeClause(s.filter.Except[i])
	}
	var lacking []string
	for _, c := range r.missing(s.per) {
		lacking = append(lacking, strings.ReplaceAll(c.names(), "|", " or "))
	}
	if lacking == nil {
		return "replaced by " + oneOf(abridged(s.replacedBy))
	}
	return "per: the request has no " + strings.Join(lacking, " and no ")
}

// misfit says why r fits no clause of a condition.
func (r *request) misfit(c filter.Condition) string {
	reasons := make([]string, len(c))
	for i, clause := range c {
		t := clause.Failing(&r.Request)
		found := "missing"
		if value := r.Values[t.Slot]; value != "" {
			found = bare(value)
		}
		reasons[i] = fmt.Sprintf("%s is %s, and must fit %s", t.Attribute, found, describeValues(t))
	}
	return strings.Join(abridged(reasons), "; or ")
}

func describeClause(c filter.Clause) string {
	tests := make([]string, len(c))
	for i, t := range c {
		tests[i] = t.Attribute + ": " + describeValues(t)
	}
	return "{" + strings.Join(tests, ", ") + "}"
}

func describeValues(t *filter.Test) string {
	values := make([]string, len(t.Values))
	for i, v := range t.Values {
		values[i] = bare(v.Text)
	}
	if len(values) == 1 {
		return values[0]
	}
	return "[" + strings.Join(abridged(values), ", ") + "]"
}

// abridged keeps a long list to the length of a line.
func abridged(items []string) []string {
	const most = 6
	if len(items) <= most {
		return items
	}
	return append(items[:most-1:most-1], fmt.Sprintf("%d more", len(items)-most+1))
}
