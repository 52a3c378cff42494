package calibrate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// Goal is the limit that is wanted, but for its numbers.
type Goal struct {
	Name string
	// Per has the entries of the limit's `per`. If it is nil the limit is per ip,
	// or where the first request has none, for all together, as when it is empty.
	Per []string
	// Match has what a request must fit: one of the values for each name. Except
	// has what it must not: any one will do.
	Match, Except []bucket.Attribute
	Unit          string
	Shadow        bool
	// TrustedProxies has the entries of the policy's `trusted_proxies`. Nil is loopback.
	TrustedProxies []string
	// Paths is the policy's `paths`: exact or loose. If it is empty the policy does not
	// choose, and so matches exactly.
	Paths string
	// Zone is the schedule's. Nil is UTC.
	Zone *time.Location
	// Flat asks for no schedule.
	Flat bool
	// Reveal names subjects by their secrets, which are otherwise masked.
	Reveal bool

	// Percentile is the share of subjects that must never be denied.
	Percentile Percentile
	// Horizon is the time within which a subject should get as little as can be.
	// It is cut to a quarter of the time that the traffic covers.
	Horizon time.Duration
	// Rate or Burst, if set, is given, and only the other is looked for.
	Rate  bucket.Rate
	Burst bucket.Units
}

// DefaultHorizon is longer than a person's burst of clicks, and shorter than a flood.
const DefaultHorizon = 10 * time.Minute

// Percentile is a share in millionths, so that 99.9% of 1,000 is exactly 999.
type Percentile int64

// Percent is a hundredth of Everyone.
const (
	Percent  Percentile = 10_000
	Everyone            = 100 * Percent
)

// ParsePercentile reads 99, 99.9% or p99.
func ParsePercentile(text string) (Percentile, error) {
	number := strings.Trim(strings.Replace(text, ",", ".", 1), "pP% ")
	switch n, err := strconv.ParseFloat(number, 64); {
	case err == nil && n > 0 && n <= 1:
		return 0, fmt.Errorf("is in percent: for %v of the subjects write %.6g", n, 100*n)
	case err == nil && n > 1 && n <= 100:
		return Percentile(math.Round(n * float64(Percent))), nil
	}
	return 0, errors.New("must be a number above 1 and up to 100, such as 99 or 99.9")
}

func (p Percentile) String() string {
	return strconv.FormatFloat(float64(p)/float64(Percent), 'f', -1, 64)
}

// MarshalJSON gives p in percent.
func (p Percentile) MarshalJSON() ([]byte, error) { return []byte(p.String()), nil }

// beyond returns how many of n subjects may be denied.
func (p Percentile) beyond(n int) int {
	return min(int(int64(n)*int64(Everyone-p)/int64(Everyone)), n-1)
}

// Policy returns one with g's limit and any numbers, or what is wrong with g.
func (g *Goal) Policy() (*policy.Policy, error) {
	p, err := policy.Parse([]byte(g.yaml(cmp.Or(g.Rate, bucket.Rate{Count: 1, Period: time.Second}), max(g.Burst, 1), nil)))
	if problems, ok := errors.AsType[policy.Problems](err); ok {
		return nil, errors.New(problems[0].Text) // its line is of no file that anyone has seen
	}
	return p, err
}

func (g *Goal) zone() *time.Location { return cmp.Or(g.Zone, time.UTC) }

func (g *Goal) per() string {
	if g.Per == nil {
		return "ip"
	}
	return oneOrList(g.Per)
}

// needs says what a request must have to meet the limit.
func (g *Goal) needs() string {
	needs := slices.DeleteFunc([]string{g.per(), clause(g.Match)}, func(s string) bool { return s == "" })
	if len(g.Except) > 0 {
		needs = append(needs, "none of "+clause(g.Except))
	}
	return strings.Join(needs, " and ")
}

func (g *Goal) yaml(rate bucket.Rate, burst bucket.Units, peaks []Peak) string {
	var b strings.Builder
	set := func(key, value string) {
		if value != "" {
			fmt.Fprintf(&b, "    %s: %s\n", key, value)
		}
	}
	b.WriteString("version: 1\n")
	if g.Paths != "" || len(g.TrustedProxies) > 0 {
		b.WriteString("identify:\n")
	}
	if g.Paths != "" {
		fmt.Fprintf(&b, "  paths: %s\n", scalar(g.Paths))
	}
	if len(g.TrustedProxies) > 0 {
		fmt.Fprintf(&b, "  trusted_proxies: %s\n", oneOrList(g.TrustedProxies))
	}
	fmt.Fprintf(&b, "limits:\n  - name: %s\n", scalar(g.Name))
	set("match", clause(g.Match))
	var except []string
	for _, a := range g.Except {
		except = append(except, clause([]bucket.Attribute{a}))
	}
	set("except", bracketed(except))
	set("per", g.per())
	if g.Unit != "" {
		set("unit", scalar(g.Unit))
	}
	set("rate", rate.String())
	set("burst", fmt.Sprint(burst))
	if g.Shadow {
		set("shadow", "true")
	}
	if len(peaks) > 0 {
		set("timezone", g.zone().String())
		b.WriteString("    schedule:\n")
	}
	for _, p := range peaks {
		fmt.Fprintf(&b, "      - {during: %s, scale: %v}\n", p.during(), p.Scale)
	}
	return b.String()
}

// clause spells a map, in which a name that is repeated has a list.
func clause(attributes []bucket.Attribute) string {
	var names []string
	values := map[string][]string{}
	for _, a := range attributes {
		if values[a.Name] == nil {
			names = append(names, a.Name)
		}
		values[a.Name] = append(values[a.Name], a.Value)
	}
	if names == nil {
		return ""
	}
	for i, name := range names {
		names[i] = scalar(name) + ": " + oneOrList(values[name])
	}
	return "{" + strings.Join(names, ", ") + "}"
}

func oneOrList(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = scalar(text)
	}
	return bracketed(items)
}

func bracketed(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return "[" + strings.Join(items, ", ") + "]"
}

var plain = regexp.MustCompile(`^[A-Za-z0-9/][A-Za-z0-9_./|*-]*$`)

// scalar spells any text in YAML, whose escapes include those of Go.
func scalar(text string) string {
	if plain.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
