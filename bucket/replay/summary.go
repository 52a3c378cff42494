package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// maxListed is how many subjects a summary names.
const maxListed = 10

// Outcome is what one policy did. All its texts are safe to print.
type Outcome struct {
	Allowed int `json:"allowed"`
	Denied  int `json:"denied"`
	// Unmatched is how many of the allowed requests met no limit.
	Unmatched int `json:"unmatched"`
	// Waited is how many of the allowed requests waited for their turns. LongestWaitMs is the longest
	// of those waits, and TotalWaitMs their sum.
	Waited        int   `json:"waited,omitempty"`
	LongestWaitMs int64 `json:"longest_wait_ms,omitempty"`
	TotalWaitMs   int64 `json:"total_wait_ms,omitempty"`
	// Limits has every limit, in policy order.
	Limits []LimitSummary `json:"limits"`
	// MostDenied has the subjects that limits refused most often, most first.
	MostDenied []Denied `json:"most_denied"`
	// Tenants has the busiest tenants of each fair limit, in policy order and then busiest first.
	Tenants  []Tenant         `json:"tenants,omitempty"`
	Timeline traffic.Timeline `json:"timeline"`
}

// Counts are what a limit or a variant did. A request that two limits refuse
// counts under both.
type Counts struct {
	// Met is how many requests it applied to.
	Met int `json:"met"`
	// Denied is how many of those it refused, or would have but for shadow.
	Denied int `json:"denied"`
	// Subjects is how many met it, and SubjectsDenied how many it refused at least once.
	Subjects       int `json:"subjects"`
	SubjectsDenied int `json:"subjects_denied"`
}

// LimitSummary is one limit's part.
type LimitSummary struct {
	Name string `json:"name"`
	Counts
	Shadow bool `json:"shadow"`
	// Bans is how many it began.
	Bans int `json:"bans,omitempty"`
	// Variants, if the limit has any, has its own rule first, without a name.
	Variants []VariantSummary `json:"variants,omitempty"`
	Spread   traffic.Spread   `json:"spread"`
	// Adaptive is nil for a limit that is not.
	Adaptive *Adaptation `json:"adaptive,omitempty"`
}

// VariantSummary is one variant's part.
type VariantSummary struct {
	Name string `json:"name"`
	Counts
}

// Denied is how often one limit refused one subject.
type Denied struct {
	Limit string `json:"limit"`
	// Subject has the limit's `per` attributes: ip=203.0.113.7.
	Subject  string `json:"subject"`
	Requests int    `json:"requests"`
	Denied   int    `json:"denied"`
	Shadow   bool   `json:"shadow"`
}

// A tally is an outcome in the making.
type tally struct {
	Outcome
	policy *policy.Policy
	reveal bool
	limits map[bucket.LimitID]*limitTally
	// tracked is how many subjects and tenants all the limits have together.
	tracked int
}

type limitTally struct {
	all census
	// variants is nil for a limit without any.
	variants map[bucket.VariantID]census
	// names has the subjects that were denied.
	names      map[bucket.Subject]string
	adaptation *Adaptation
	bans       int
	// tenants is nil for a limit that is not fair.
	tenants map[bucket.Tenant]*tenantTally
}

// A census counts each subject's requests.
type census map[bucket.Subject]struct{ met, denied int }

func (c census) add(s bucket.Subject, allowed bool) (first bool) {
	n := c[s]
	n.met++
	if !allowed {
		n.denied++
	}
	c[s] = n
	return n.met == 1
}

func (c census) counts() Counts {
	total := Counts{Subjects: len(c)}
	for _, n := range c {
		total.Met += n.met
		total.Denied += n.denied
		total.SubjectsDenied += min(n.denied, 1)
	}
	return total
}

func newTally(p *policy.Policy, reveal bool) *tally {
	t := &tally{policy: p, reveal: reveal, limits: map[bucket.LimitID]*limitTally{}}
	for _, l := range p.Limits {
		t.limits[l.ID] = &limitTally{all: census{}, names: map[bucket.Subject]string{}, adaptation: newAdaptation(l)}
		if len(l.Rules) > 1 {
			t.limits[l.ID].variants = map[bucket.VariantID]census{}
			for _, r := range l.Rules {
				t.limits[l.ID].variants[r.VariantID] = census{}
			}
		}
	}
	return t
}

var errCrowd = fmt.Errorf("the limits have over %d million subjects together; replay a shorter time, or fewer limits", traffic.MaxSubjects/1_000_000)

func (t *tally) count(r *traffic.Request, draws []bucket.Draw, d *bucket.Decision) error {
	refused := false
	for i, outcome := range d.Limits {
		l, subject := t.limits[outcome.Rule.Limit.ID], draws[i].Subject
		if l.all.add(subject, outcome.Allowed) {
			t.tracked++
		}
		if l.variants != nil {
			l.variants[outcome.Rule.VariantID].add(subject, outcome.Allowed)
		}
		if outcome.BanBegan {
			l.bans++
		}
		if outcome.Rule.Limit.Fair {
			t.countTenant(l, r, &draws[i], outcome.Allowed, d.Allowed)
		}
		refused = refused || !outcome.Allowed
		if !outcome.Allowed && l.names[subject] == "" {
			l.names[subject] = t.policy.Whose(&draws[i], r.Check.Attributes, t.reveal)
		}
	}
	step := t.Timeline.At(r.Time)
	step.Requests++
	switch {
	case !d.Allowed:
		t.Denied++
		step.Denied++
	case refused:
		step.Shadowed++
	case len(draws) == 0:
		t.Unmatched++
	}
	if d.Allowed {
		t.Allowed++
	}
	if d.Allowed && d.Waited > 0 {
		waited := d.Waited.Milliseconds()
		t.Waited, t.LongestWaitMs, t.TotalWaitMs = t.Waited+1, max(t.LongestWaitMs, waited), t.TotalWaitMs+waited
	}
	if t.tracked > traffic.MaxSubjects {
		return errCrowd
	}
	return nil
}

func (t *tally) finish() Outcome {
	t.Limits, t.MostDenied = []LimitSummary{}, []Denied{}
	for _, l := range t.policy.Limits {
		counted := t.limits[l.ID]
		summary := LimitSummary{Name: l.Name, Counts: counted.all.counts(), Shadow: l.Shadow, Bans: counted.bans, Spread: traffic.Spread{}, Adaptive: counted.adaptation}
		for _, n := range counted.all {
			summary.Spread.Add(n.met, n.denied)
		}
		for _, r := range l.Rules[:len(counted.variants)] {
			summary.Variants = append(summary.Variants, VariantSummary{r.Variant, counted.variants[r.VariantID].counts()})
		}
		for subject, name := range counted.names {
			n := counted.all[subject]
			t.rank(Denied{Limit: l.Name, Subject: name, Requests: n.met, Denied: n.denied, Shadow: l.Shadow})
		}
		t.Limits = append(t.Limits, summary)
		t.Tenants = append(t.Tenants, busiestTenants(counted.tenants)...)
	}
	return t.Outcome
}

// rank puts d among the most denied, if it is one of them.
func (t *tally) rank(d Denied) {
	i, _ := slices.BinarySearchFunc(t.MostDenied, d, func(a, b Denied) int {
		return cmp.Or(b.Denied-a.Denied, strings.Compare(a.Limit, b.Limit), strings.Compare(a.Subject, b.Subject), b.Requests-a.Requests)
	})
	t.MostDenied = slices.Insert(t.MostDenied, i, d)[:min(len(t.MostDenied)+1, maxListed)]
}
