package envoyapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/envoyapi"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// A book is a node without a cluster, on a clock of the test's.
type book struct {
	call.Node
	policy  *policy.Policy
	buckets *bucket.Book
	now     time.Time
}

func newBook(source string) *book {
	return &book{policy: must(policy.Parse([]byte(source))), buckets: bucket.NewBook(), now: time.Unix(1_900_000_000, 0)}
}

func (b *book) service() *envoyapi.Service {
	return &envoyapi.Service{Limiter: &call.Limiter{Node: b}, Policy: func() *policy.Policy { return b.policy }}
}

func (b *book) CheckBatch(_ context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	for i := range cs {
		b.buckets.Decide(must(b.policy.Match(&cs[i], nil)), bucket.At(b.now), &ds[i])
	}
	return nil
}

func (b *book) Charge(_ context.Context, c *bucket.Check, d *bucket.Decision) error {
	b.buckets.Decide(must(b.policy.MatchCharge(c, nil)), bucket.At(b.now), d)
	d.Allowed = true
	return nil
}

// The model is envoyproxy/ratelimit at its plainest: a walk down a tree, and a map
// of counters. It shares no code with the importer. Its types are the file's format.

type config struct {
	Domain      string    `json:"domain"`
	Descriptors []*branch `json:"descriptors"`
}

type branch struct {
	Key         string    `json:"key"`
	Value       string    `json:"value,omitempty"`
	Rule        *rule     `json:"rate_limit,omitempty"`
	Shadow      bool      `json:"shadow_mode,omitempty"`
	Shared      bool      `json:"share_threshold,omitempty"`
	Descriptors []*branch `json:"descriptors,omitempty"`
}

type rule struct {
	Unit      string  `json:"unit,omitempty"`
	Count     int64   `json:"requests_per_unit,omitempty"`
	Unlimited bool    `json:"unlimited,omitempty"`
	Name      string  `json:"name,omitempty"`
	Replaces  []named `json:"replaces,omitempty"`
}

type named struct {
	Name string `json:"name"`
}

// A week is left out: the importer warns that it starts on another day.
var unitSeconds = map[string]int64{"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400, "MONTH": 30 * 86400, "YEAR": 365 * 86400}

func choose(branches []*branch, e *common.RateLimitDescriptor_Entry) *branch {
	for _, fits := range []func(k, v string) bool{
		func(k, v string) bool { return k == e.Key && v != "" && v == e.Value },
		func(k, v string) bool { return k == e.Key+"_"+e.Value && v == "" },
		func(k, v string) bool {
			return k == e.Key && strings.Contains(v, "*") &&
				must(regexp.MatchString("(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(v), `\*`, ".*")+"$", e.Value))
		},
		func(k, v string) bool { return k == e.Key && v == "" },
	} {
		for _, b := range branches {
			if fits(b.Key, b.Value) {
				return b
			}
		}
	}
	return nil
}

// find returns the branch whose rule applies, if any, and the name of its counter.
func (c *config) find(d *common.RateLimitDescriptor) (found *branch, counter string) {
	branches := c.Descriptors
	for _, e := range d.Entries {
		value := e.Value
		if d.Limit == nil {
			found = choose(branches, e)
			if found == nil {
				return nil, ""
			}
			branches = found.Descriptors
			if found.Shared {
				value = found.Value
			}
		}
		counter += fmt.Sprintf("%q%q", e.Key, value)
	}
	if d.Limit != nil {
		return &branch{Rule: &rule{Unit: d.Limit.Unit.String(), Count: int64(d.Limit.RequestsPerUnit)}}, "override" + counter
	}
	if found.Rule == nil {
		return nil, ""
	}
	return found, counter
}

func (c *config) answer(r *rls.RateLimitRequest, counters map[string]int64, now int64) (summary string, resets []int64) {
	var replaced []named
	for _, d := range r.Descriptors {
		if b, _ := c.find(d); b != nil {
			replaced = append(replaced, b.Rule.Replaces...)
		}
	}
	overall, statuses := "OK", make([]string, len(r.Descriptors))
	resets = make([]int64, len(r.Descriptors))
	for _, refunds := range []bool{true, false} {
		for i, d := range r.Descriptors {
			b, counter := c.find(d)
			switch {
			case d.IsNegativeHits != refunds:
				continue
			case b == nil, r.Domain != c.Domain, slices.Contains(replaced, named{b.Rule.Name}):
				statuses[i] = "OK 0"
				continue
			case b.Rule.Unlimited:
				statuses[i] = fmt.Sprint("OK ", uint32(math.MaxUint32))
				continue
			}
			hits := int64(max(r.HitsAddend, 1))
			if d.HitsAddend != nil {
				hits = int64(d.HitsAddend.Value)
			}
			if refunds {
				hits = -hits
			}
			window := unitSeconds[b.Rule.Unit]
			counter += fmt.Sprint(window, now/window)
			counters[counter] = max(counters[counter]+hits, 0)
			code := "OK"
			if counters[counter] > b.Rule.Count && !b.Shadow && !refunds {
				code, overall = "OVER", "OVER"
			}
			statuses[i] = fmt.Sprintf("%s %d of %d/%s", code, max(b.Rule.Count-counters[counter], 0), b.Rule.Count, b.Rule.Unit)
			if counters[counter] > 0 {
				resets[i] = window - now%window
			}
		}
	}
	return overall + ": " + strings.Join(statuses, "; "), resets
}

// Few keys and values, so that they meet often; each is special to something.
var (
	keys     = rapid.SampledFrom([]string{"k", "k", "k", "path", "ip", "k=a", "k*", "k_a", "domain", "envoy.1"})
	texts    = []string{"", "a", "ab", "b", "a=b", "//a", "10.0.0.0/8", "10.0.0.1", "null", "é: \"#\\\n"}
	patterns = []string{"*", "a*", "*b", "a*b", "*/*"}
	units    = rapid.SampledFrom([]string{"SECOND", "MINUTE", "HOUR", "DAY", "MONTH", "YEAR"})
	names    = rapid.SampledFrom([]string{"", "x", "y", "x y"})
)

func oneIn(t *rapid.T, n int) bool { return rapid.IntRange(1, n).Draw(t, "chance") == n }

func drawRule(t *rapid.T) *rule {
	r := &rule{Name: names.Draw(t, "name"), Unlimited: oneIn(t, 8)}
	if !r.Unlimited {
		r.Unit, r.Count = units.Draw(t, "unit"), rapid.Int64Range(1, 5).Draw(t, "count")
	}
	if other := names.Draw(t, "replaces"); other != "" && other != r.Name && oneIn(t, 2) {
		r.Replaces = []named{{other}}
	}
	return r
}

func drawBranches(t *rapid.T, depth int) (branches []*branch) {
	add := func(b *branch) {
		if !slices.ContainsFunc(branches, func(twin *branch) bool { return twin.Key == b.Key && twin.Value == b.Value }) {
			branches = append(branches, b)
		}
	}
	for range rapid.IntRange(1, 5).Draw(t, "branches") {
		b := &branch{Key: keys.Draw(t, "key"), Value: rapid.SampledFrom(slices.Concat(texts[:1], patterns, texts)).Draw(t, "value"), Shadow: oneIn(t, 6)}
		b.Shared = strings.Contains(b.Value, "*") && oneIn(t, 2)
		if !oneIn(t, 5) {
			b.Rule = drawRule(t)
		}
		if depth < 3 && oneIn(t, 2) {
			b.Descriptors = drawBranches(t, depth+1)
		}
		add(b)
	}
	for i := range 12 * (rapid.IntRange(0, 4).Draw(t, "customers") / 4) {
		add(&branch{Key: "k", Value: fmt.Sprint("a", i), Rule: &rule{Unit: "DAY", Count: 2}})
	}
	return branches
}

// drawDescriptor mostly follows the tree, or few would reach a rule.
func drawDescriptor(t *rapid.T, branches []*branch) *common.RateLimitDescriptor {
	d := new(common.RateLimitDescriptor)
	for len(d.Entries) == 0 || len(d.Entries) < 4 && (branches != nil && !oneIn(t, 3) || oneIn(t, 10)) {
		e := &common.RateLimitDescriptor_Entry{Key: keys.Draw(t, "key"), Value: rapid.SampledFrom(texts).Draw(t, "value")}
		if branches != nil && !oneIn(t, 8) {
			b := rapid.SampledFrom(branches).Draw(t, "branch")
			e.Key, branches = b.Key, b.Descriptors
			if b.Value != "" && !oneIn(t, 4) {
				e.Value = strings.ReplaceAll(b.Value, "*", e.Value)
			}
		}
		d.Entries = append(d.Entries, e)
	}
	d.IsNegativeHits = oneIn(t, 8)
	if oneIn(t, 3) {
		d.HitsAddend = wrapperspb.UInt64(rapid.Uint64Range(0, 4).Draw(t, "hits"))
	}
	if oneIn(t, 10) {
		d.Limit = &common.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: rapid.Uint32Range(1, 3).Draw(t, "count"), Unit: typev3.RateLimitUnit(typev3.RateLimitUnit_value[units.Draw(t, "unit")]),
		}
	}
	return d
}

func TestAnImportedPolicyAnswersAsTheModelDoes(t *testing.T) {
	waits := rapid.SampledFrom([]time.Duration{0, 0, 0, 0, time.Second, 45 * time.Second, 13 * time.Hour, 17 * bucket.Day, 200 * bucket.Day})
	rapid.Check(t, func(t *rapid.T) {
		model := &config{Domain: "d", Descriptors: drawBranches(t, 1)}
		file := string(must(json.MarshalIndent(model, "", " ")))
		b, counters := newBook(imported(file)), map[string]int64{}
		pool := make([]*common.RateLimitDescriptor, 12)
		for i := range pool {
			pool[i] = drawDescriptor(t, model.Descriptors)
		}
		for range 40 {
			b.now = b.now.Add(waits.Draw(t, "wait"))
			r := &rls.RateLimitRequest{
				Domain: "d", HitsAddend: rapid.Uint32Range(0, 2).Draw(t, "hits"),
				Descriptors: rapid.SliceOfN(rapid.SampledFrom(pool), 1, 4).Draw(t, "descriptors"),
			}
			if oneIn(t, 20) {
				r.Domain = "other"
			}
			want, resets := model.answer(r, counters, b.now.Unix())
			got := must(b.service().ShouldRateLimit(context.Background(), must(proto.Marshal(r))))
			sameReset := func(s *rls.RateLimitResponse_DescriptorStatus, reset int64) bool {
				return s.DurationUntilReset.GetSeconds() == reset
			}
			if summary(got) != want || !slices.EqualFunc(got.Statuses, resets, sameReset) {
				t.Fatalf("%s\n%s\n%v\n got %s\nwant %s, reset in %v\n%v", file, b.policy.Source, r, summary(got), want, resets, got)
			}
		}
	})
}
