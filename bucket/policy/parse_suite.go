package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

var (
	suiteSection = section{name: "a file of tests", keys: []string{"tests", "start"}}
	testSection  = section{name: "a test", keys: []string{"name", "checks", "attributes", "start"}}
	stepSection  = section{name: "a check", keys: []string{
		"expect", "times", "after", "attributes", "at", "every", "cost", "units", "rates", "reserve", "ttl", "settle", "charge", "wait",
		"denied_by", "status", "reason", "subreason", "message", "meets", "variant", "retry_after", "delay", "waited", "remaining",
	}}

	// defaultStart is a Monday and the first of a month, so that every kind of window starts with it.
	defaultStart = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	// Times are kept within what a bucket.Instant holds with ease.
	earliest, latest = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

// suiteParser reads the tests of one policy.
type suiteParser struct {
	parser
	calls int
	// These are the names that the policy uses.
	attributeNames, unitNames []string

	// These are the current test's: its attributes, its start, the time of its last call, and the
	// reservations that it has named.
	shared       []bucket.Attribute
	start, now   time.Time
	reservations []string
}

// ParseSuite reads a file of tests for p. Its error is a Problems.
func ParseSuite(p *Policy, source []byte) (Suite, error) {
	if len(source) > MaxSourceBytes {
		return nil, Problems{{1, fmt.Sprintf("the file is larger than %d MiB", MaxSourceBytes>>20)}}
	}
	s := suiteParser{parser: parser{policy: p}, attributeNames: p.Attributes()}
	for _, l := range p.Limits {
		s.unitNames = append(s.unitNames, l.UnitNames()...)
	}
	root, mistakes := tree.ReadWithin(source, longestTopList)
	for _, m := range mistakes {
		s.fail(m.Line, "%s", m.Text)
	}
	var suite Suite
	if root != nil {
		suite = s.suite(root)
	}
	if s.faults == 0 && len(suite) == 0 {
		s.fail(1, "there are no tests; list them under tests:")
	}
	if s.faults > 0 {
		return nil, Problems(byLine(s.mistakes))
	}
	return suite, nil
}

func (s *suiteParser) suite(root *tree.Node) (suite Suite) {
	fs := s.fields(field{Key: "the file", Line: root.Line, Value: root}, &suiteSection)
	start := s.instant(fs["start"], defaultStart)
	for _, item := range s.items(fs["tests"], "tests", MaxTests) {
		suite = append(suite, s.test(item, start))
	}
	return suite
}

func (s *suiteParser) test(item field, start time.Time) (t Test) {
	fs := s.fields(item, &testSection)
	t.Name, _ = s.text(fs["name"], "a few words")
	s.start = s.instant(fs["start"], start)
	s.now, s.shared, s.reservations = s.start, s.attributes(fs["attributes"], nil), nil
	for _, step := range s.items(fs["checks"], "checks", MaxSteps) {
		t.Steps = append(t.Steps, s.step(step))
	}
	if fs != nil && (t.Name == "" || len(t.Steps) == 0) {
		s.fail(item.Line, "a test needs a name, and a list of checks")
	}
	return t
}

func (s *suiteParser) step(item field) Step {
	fs := s.fields(item, &stepSection)
	step := Step{Line: item.Line, Times: 1, Check: s.check(fs)}
	s.call(&step, fs)
	s.timing(&step, fs)
	s.expectations(&step, fs)
	s.unusedNames(&step)
	expects := len(step.Each)+len(step.Last) > 0
	switch {
	case step.Call == Settle && expects:
		s.fail(item.Line, "a settle has no decision; put what you expect in a check after it")
	case fs != nil && !fs["expect"].set() && (step.Call == Check || step.Call == Reserve):
		s.fail(item.Line, "a check needs expect: allowed or expect: denied")
	}
	return step
}

// unusedNames finds the attributes and units that the policy would ignore. A check may carry more attributes
// than the policy uses, so one is a mistake only if it is close to one that the check lacks. Nothing is a mistake
// in a check that says which limits it meets.
func (s *suiteParser) unusedNames(step *Step) {
	note := func(kind, name, near string, mistake bool) {
		text := fmt.Sprintf("the policy uses no %s named %s", kind, quote(name))
		if near != "" {
			text += "; did you mean " + quote(near) + "?"
		}
		step.Unused = append(step.Unused, text)
		if mistake && !step.NamesLimits() {
			s.fail(step.Line, "%s", text)
		}
	}
	for _, a := range step.Check.Attributes {
		// The country is derived from ip, so that may count although no limit names it.
		if slices.Contains(s.attributeNames, a.Name) || slices.Contains(builtIn, a.Name) {
			continue
		}
		near := nearest(a.Name, s.attributeNames)
		given := slices.ContainsFunc(step.Check.Attributes, func(other bucket.Attribute) bool { return other.Name == near })
		note("attribute", a.Name, near, near != "" && !given)
	}
	for _, amount := range step.Check.Units {
		if !slices.Contains(s.unitNames, amount.Unit) {
			note("unit", amount.Unit, nearest(amount.Unit, s.unitNames), true)
		}
	}
}

func (s *suiteParser) check(fs fields) bucket.Check {
	c := bucket.Check{Attributes: s.attributes(fs["attributes"], s.shared), Cost: 1}
	least := bucket.Units(0)
	if s.flag(fs["charge"]) {
		least = -bucket.MaxUnits // a refund
	}
	if cost, ok := s.signed(fs["cost"], least); ok {
		c.Cost = cost
	}
	for _, f := range s.entries(fs["units"], "{tokens: 1200}") {
		units, _ := s.signed(f, least)
		c.Units = append(c.Units, bucket.Amount{Unit: f.Key, Units: units})
	}
	for _, f := range s.entries(fs["rates"], "{api: 10/s}") {
		text, ok := s.text(f, "a rate")
		carried, err := ParseCallerRate(f.Key, text)
		if ok && err != nil {
			s.fail(f.Line, "%s: %v", f.Key, err)
		}
		c.Rates = append(c.Rates, carried)
	}
	return c
}

// signed is whole for a number that may be negative, if least is.
func (s *suiteParser) signed(f field, least bucket.Units) (bucket.Units, bool) {
	if !f.set() || least == 0 || !strings.HasPrefix(f.Value.Text, "-") {
		return s.whole(f, 0, bucket.MaxUnits)
	}
	size := *f.Value
	size.Text, f.Value = size.Text[1:], &size
	n, ok := s.whole(f, 0, -least)
	return -n, ok
}

// attributes returns those of f, over some that it inherits. One without a value is left out.
func (s *suiteParser) attributes(f field, inherited []bucket.Attribute) []bucket.Attribute {
	all := slices.Clone(inherited)
	for _, entry := range s.entries(f, "{user: ada}") {
		all = slices.DeleteFunc(all, func(a bucket.Attribute) bool { return a.Name == entry.Key })
		if entry.Value.Kind == tree.Nothing || entry.Value.Null {
			continue
		}
		if _, ok := s.text(entry, "a single value"); ok {
			all = append(all, bucket.Attribute{Name: entry.Key, Value: entry.Value.Text})
		}
	}
	return all
}

// entries returns those of a map whose keys are the user's own.
func (s *suiteParser) entries(f field, example string) (all []field) {
	if !f.set() {
		return nil
	}
	if f.Value.Kind != tree.Map {
		s.expectedMap(f, "a map such as "+example)
	}
	for _, entry := range f.Value.Fields {
		all = append(all, field(entry))
	}
	return all
}

func (s *suiteParser) call(step *Step, fs fields) {
	const what = "a name for the reservation"
	reserved, reserves := s.text(fs["reserve"], what)
	settled, settles := s.text(fs["settle"], what)
	step.Reservation = cmp.Or(reserved, settled)
	switch charges := s.flag(fs["charge"]); {
	case reserves && settles, charges && (reserves || settles):
		s.fail(step.Line, "a check has only one of reserve, settle and charge")
	case reserves:
		step.Call, s.reservations = Reserve, append(s.reservations, reserved)
		step.TTL = cmp.Or(s.duration(fs["ttl"], time.Millisecond, bucket.MaxTTL, "a duration from 1ms to a day"), bucket.DefaultTTL)
	case settles && !slices.Contains(s.reservations, settled):
		s.fail(step.Line, "settle: no check before it in this test has reserve: %s", settled)
	case settles:
		step.Call = Settle
	case charges:
		step.Call = Charge
	}
	step.Check.Wait = s.duration(fs["wait"], 0, bucket.MaxWait, "a duration of up to 5m")
	if fs["wait"].set() && (step.Call == Settle || step.Call == Charge) {
		s.fail(fs["wait"].Line, "wait: a settle or a charge never waits")
	}
	if fs["ttl"].set() && !reserves {
		s.fail(fs["ttl"].Line, "ttl: only a check with reserve has one")
	}
}

func (s *suiteParser) timing(step *Step, fs fields) {
	const what, longest = "a duration such as 500ms, 12s or 30d", 3660 * bucket.Day
	step.At = s.now.Add(s.duration(fs["after"], 0, longest, what))
	if at := fs["at"]; at.set() {
		step.At = s.moment(at)
		if fs["after"].set() {
			s.fail(at.Line, "a check has at or after, not both")
		} else if step.At.Before(s.now) {
			s.fail(at.Line, "at: time does not run backwards, and the test has reached %s", s.now.Format(time.RFC3339Nano))
		}
	}
	if times, ok := s.whole(fs["times"], 1, MaxCalls); ok {
		step.Times = int(times)
	}
	step.Every = s.duration(fs["every"], 0, longest, what)
	s.calls += step.Times
	if s.calls > MaxCalls && s.calls-step.Times <= MaxCalls {
		s.fail(step.Line, "with this check the file has more than %d calls", MaxCalls)
	}
	if step.Every.Seconds()*float64(step.Times-1) > latest.Sub(step.At).Seconds() {
		s.fail(step.Line, "this check goes on past the year %d", latest.Year())
		return
	}
	s.now = step.At.Add(step.Every * time.Duration(step.Times-1))
}

// moment reads a time, or how long after the test's start it is.
func (s *suiteParser) moment(f field) time.Time {
	if since, err := ParseDuration(strings.TrimSpace(f.Value.Text)); err == nil {
		return s.start.Add(since)
	}
	return s.instant(f, s.now)
}

var timeLayouts = []string{"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// instant reads a time, which without a zone is in UTC.
func (s *suiteParser) instant(f field, otherwise time.Time) time.Time {
	const what = "a time from 2000 to 2199, such as 2027-03-01 09:00 (in UTC) or 2027-03-01T09:00:00+01:00"
	text, ok := s.text(f, what)
	if !ok {
		return otherwise
	}
	text = strings.ReplaceAll(strings.Replace(strings.ToUpper(text), " ", "T", 1), " ", "")
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil && !t.Before(earliest) && t.Before(latest) {
			return t
		}
	}
	s.expected(f, what)
	return otherwise
}

// expectations reads each into the one spelling in which a decision is described.
func (s *suiteParser) expectations(step *Step, fs fields) {
	of := func(fact Fact) field { return fs[string(fact)] }
	each := func(fact Fact, limit, value string) { step.Each = append(step.Each, Expectation{fact, limit, value}) }
	last := func(fact Fact, limit, value string) { step.Last = append(step.Last, Expectation{fact, limit, value}) }

	verdicts := []string{"allowed", "denied"}
	if i, ok := s.word(of(FactVerdict), verdicts...); ok {
		each(FactVerdict, "", verdicts[i])
	}
	if name, ok := s.text(of(FactDeniedBy), "a limit's name"); ok {
		each(FactDeniedBy, "", s.limitNamed(name, of(FactDeniedBy)))
	}
	if status, ok := s.whole(of(FactStatus), 200, 599); ok {
		each(FactStatus, "", strconv.Itoa(int(status)))
	}
	for _, fact := range []Fact{FactReason, FactSubreason, FactMessage} {
		if text, ok := s.text(of(fact), "text"); ok {
			each(fact, "", text)
		}
	}
	if of(FactMeets).set() {
		each(FactMeets, "", s.limitsMet(of(FactMeets)))
	}
	for _, f := range s.entries(of(FactVariant), "{api: pro}") {
		name := ""
		if f.Value.Kind != tree.Nothing && !f.Value.Null {
			name, _ = s.text(f, "a variant's name")
		}
		each(FactVariant, s.limitNamed(f.Key, f), name)
	}
	for _, fact := range []Fact{FactRetryAfter, FactDelay, FactWaited} {
		if of(fact).set() {
			last(fact, "", s.duration(of(fact), 0, latest.Sub(earliest), "a duration such as 500ms or 12s").String())
		}
	}
	for _, f := range s.entries(of(FactRemaining), "{api: 4}") {
		l := cmp.Or(s.policy.Named(f.Key), new(bucket.Limit))
		units, _ := s.amount(f, l, 0)
		last(FactRemaining, s.limitNamed(f.Key, f), l.Currency.Amount(units))
	}
}

func (s *suiteParser) limitsMet(f field) string {
	var names []string
	for _, item := range oneOrMany(f) {
		name, _ := s.text(item, "a limit's name")
		names = append(names, s.limitNamed(name, item))
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// limitNamed returns name, and fails if the policy has no such limit.
func (s *suiteParser) limitNamed(name string, f field) string {
	if s.policy.Named(name) != nil {
		return name
	}
	var names []string
	for _, l := range s.policy.Limits {
		names = append(names, l.Name)
	}
	text := "the policy has no limit named " + quote(name)
	if near := nearest(name, names); near != "" {
		text += "; did you mean " + quote(near) + "?"
	}
	s.fail(f.Line, "%s", text)
	return name
}
