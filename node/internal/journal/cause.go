package journal

import (
	"cmp"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Fingerprint is all that the journal keeps of a subject: half of its hash, as a fair limit keeps of a tenant.
type Fingerprint uint64

// FingerprintOf returns a subject's.
func FingerprintOf(s bucket.Subject) Fingerprint { return Fingerprint(s.Tenant()) }

// unnamed stands for the subjects that a flood left no room for.
const unnamed Fingerprint = 0

var everyone = policy.SubjectOf(nil)

// Minute counts minutes since 1970.
type Minute int64

// MinuteOf returns the minute that t is in.
func MinuteOf(t time.Time) Minute { return Minute(t.Unix() / 60) }

// Time returns the start of m.
func (m Minute) Time() time.Time { return time.Unix(int64(m)*60, 0).UTC() }

// Cause is how a check came to be denied. It has names and no IDs, since it outlives the policy.
type Cause struct {
	Limit   string `json:"limit"`
	Variant string `json:"variant,omitempty"`
	// Revision is that of Part, or with no part that of the main policy.
	Part     string `json:"part,omitempty"`
	Revision uint64 `json:"revision,omitempty"`
	// Reason and Subreason are spelt as in the API.
	Reason    string `json:"reason,omitempty"`
	Subreason string `json:"subreason,omitempty"`
	// Rate is what the limit allowed, for people to read.
	Rate       string `json:"rate,omitempty"`
	Overridden bool   `json:"overridden,omitempty"`
	Degraded   bool   `json:"degraded,omitempty"`
	// Waiting says that the checks were willing to wait for their turn.
	Waiting bool `json:"waiting,omitempty"`
	// Indirect says that the limit counts by something other than the subject.
	Indirect bool `json:"indirect,omitempty"`
}

func appendCause(to []byte, c *Cause) []byte {
	for _, text := range [...]string{c.Limit, c.Variant, c.Part, c.Reason, c.Subreason, c.Rate} {
		to = wire.Bytes(to, text)
	}
	return wire.Flags(wire.Int(to, int64(c.Revision)), c.Overridden, c.Degraded, c.Waiting, c.Indirect)
}

func readCause(r *wire.Reader) (c Cause) {
	for _, text := range [...]*string{&c.Limit, &c.Variant, &c.Part, &c.Reason, &c.Subreason, &c.Rate} {
		*text = string(r.Bytes())
	}
	c.Revision = uint64(r.Int())
	r.Flags(&c.Overridden, &c.Degraded, &c.Waiting, &c.Indirect)
	return c
}

// cause describes a row's denials, by the policy and the override that were in force at its first.
func (r *row) cause() Cause {
	limit := r.rule.Limit
	if r.subject == unnamed {
		return Cause{Limit: limit.Name, Indirect: r.indirect}
	}
	part := r.view.Policies.PartOf(limit.ID)
	c := Cause{
		Limit: limit.Name, Variant: r.rule.Variant, Part: part, Revision: r.view.Policies.Lineage(part).Stamp().Number,
		Reason: r.reason.String(), Subreason: r.subreason.String(), Degraded: r.degraded, Waiting: r.waiting, Indirect: r.indirect,
	}
	rule := r.rule
	if o := r.override(); o != nil {
		c.Overridden = true
		if numbers := o.NumbersAlone(); numbers != nil {
			rule = numbers.On(rule)
		}
	}
	capacity := r.capacity
	if r.degraded || r.subreason == bucket.Blocked { // The verdict has a lease's share, or nothing.
		capacity = rule.Capacity
	}
	c.Rate = rateText(rule, capacity)
	return c
}

// override returns the one in force, or nil. A view is renewed several times a second, so its time is
// close to that of the check.
func (r *row) override() *bucket.Override {
	return r.view.Override(bucket.Key{Limit: r.limit.ID, Subject: r.denied}, r.view.At)
}

// rateText says what a rule allows. A schedule may have made a window's capacity differ from the rule's.
func rateText(r *bucket.Rule, capacity bucket.Units) string {
	l := r.Limit
	if r.Unlimited {
		return "unlimited"
	}
	rate := r.Rate
	if !l.Algorithm.Refills() {
		rate.Count = capacity
	}
	text := l.Currency.Rate(rate)
	switch {
	case l.Algorithm == bucket.Concurrency:
		text = l.Currency.Number(capacity) + " at a time"
	case capacity != rate.Count:
		text += ", burst " + l.Currency.Number(capacity)
	}
	if unit := cmp.Or(string(l.Currency), l.Unit); unit != "" {
		text += ", in " + unit
	}
	if r.FromCaller {
		text += ", as the caller asked"
	}
	if l.Algorithm.Refills() && (r.Adaptive != nil || l.Reputation != nil || len(l.Schedule) > 0) {
		text += ", before scaling"
	}
	return text
}
