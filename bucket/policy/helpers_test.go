package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func parse(t testing.TB, source string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatalf("%s\n%v", source, err)
	}
	return p
}

// limits returns the source of a policy whose limits start on line 3.
func limits(each ...string) string {
	return "version: 1\nlimits:\n  - " + strings.Join(each, "\n  - ") + "\n"
}

// check returns a check of cost 1 from name=value words.
func check(words string) *bucket.Check {
	c := &bucket.Check{Cost: 1}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: value})
	}
	return c
}

func using(c *bucket.Check, unit string, n bucket.Units) *bucket.Check {
	c.Units = append(c.Units, bucket.Amount{Unit: unit, Units: n})
	return c
}

func costing(c *bucket.Check, cost bucket.Units) *bucket.Check {
	c.Cost = cost
	return c
}

func match(t testing.TB, p *policy.Policy, c *bucket.Check) []bucket.Draw {
	t.Helper()
	draws, err := p.Match(c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return draws
}

// A limiter is a policy with buckets and a clock.
type limiter struct {
	t      *testing.T
	policy *policy.Policy
	book   *bucket.Book
	now    time.Time

	// A book has no reservations or grants, so those keep their own buckets.
	buckets map[bucket.Key]bucket.Bucket
	holds   bucket.HoldID
}

func newLimiter(t *testing.T, source, now string) *limiter {
	t.Helper()
	l := &limiter{t: t, policy: parse(t, source), book: bucket.NewBook(), buckets: map[bucket.Key]bucket.Bucket{}}
	l.setClock(now)
	return l
}

func (l *limiter) setClock(now string) {
	l.t.Helper()
	var err error
	l.now, err = time.Parse(time.RFC3339, now)
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *limiter) wait(d time.Duration) { l.now = l.now.Add(d) }

func (l *limiter) decide(c *bucket.Check) (d bucket.Decision) {
	l.t.Helper()
	l.book.Decide(match(l.t, l.policy, c), bucket.At(l.now), &d)
	return d
}

// expect sends a check several times at once, and returns the last decision.
func (l *limiter) expect(c *bucket.Check, sent, want int) (last bucket.Decision) {
	l.t.Helper()
	passed := 0
	for range sent {
		last = l.decide(c)
		if last.Allowed {
			passed++
		}
	}
	if passed != want {
		l.t.Errorf("%v at %s: %d of %d passed, want %d", c.Attributes, l.now.Format(time.RFC3339), passed, sent, want)
	}
	return last
}

func (l *limiter) bucket(d bucket.Draw) bucket.Bucket {
	b := l.buckets[d.Key()]
	b.Advance(d.Rule, bucket.At(l.now))
	return b
}

// reserve returns the way to settle c at so many units, or nil if it is denied.
func (l *limiter) reserve(c *bucket.Check) (settle func(bucket.Units)) {
	var cells []bucket.Cell
	for _, d := range match(l.t, l.policy, c) {
		cells = append(cells, bucket.Cell{Draw: d, Bucket: l.bucket(d)})
	}
	l.holds += bucket.HoldIDStep
	act, passed := bucket.Act{Hold: l.holds, ReserveUntil: bucket.At(l.now).Add(bucket.DefaultTTL)}, bucket.Judge(cells)
	bucket.Apply(cells, passed, &act)
	for _, cell := range cells {
		l.buckets[cell.Key()] = cell.Bucket
	}
	if !passed {
		return nil
	}
	return func(used bucket.Units) {
		for _, cell := range cells {
			b := l.bucket(cell.Draw)
			b.Amend(cell.Rule, bucket.Amendment{Hold: act.Hold, Used: used * cell.Rule.Cost})
			l.buckets[cell.Key()] = b
		}
	}
}

func (l *limiter) grant(limit string, c *bucket.Check, credit bucket.Credit) {
	l.t.Helper()
	d, err := l.policy.Select(limit, c.Attributes)
	if err != nil {
		l.t.Fatal(err)
	}
	b := l.bucket(d)
	if _, err := b.Grant(credit); err != nil {
		l.t.Fatal(err)
	}
	l.buckets[d.Key()] = b
}
