// Package format1 reads the policies that data format 1 stored as source alone.
//
// This package never changes. It is the parser of the last version that wrote format 1,
// without its messages and warnings: it accepts the same sources, and gives them the same
// meaning. So it has its own copy of every default, bound, hash and spelling, and what looks
// like a mistake here is what some stored policy means. New keys and fixes go in package policy.
//
// Its refusals matter too. A source that it refuses would stop a node of that version.
package format1

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// Compile returns the compiled form of a source, for policy.Load.
func Compile(source []byte) (form []byte, err error) {
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("not a policy of format 1: line %d: %s", caught.line, caught.why)
		default:
			panic(caught)
		}
	}()
	c := compiler{attributes: map[string]bool{}}
	return compiled.Encode(c.policy(readYAML(source))), nil
}

// A refusal unwinds the reading to Compile, since nothing after the first one is of use.
type refusal struct {
	line int
	why  string
}

// require refuses the source unless a condition holds of n.
func (n *node) require(holds bool, expected string) {
	if !holds {
		panic(refusal{n.line, "expected " + expected})
	}
}

// A compiler has what the parts of one policy share.
type compiler struct {
	regions    []bucket.Region
	attributes map[string]bool
	prover     prover
}

const perIPName = "fallback.per_ip"

var regionPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func (c *compiler) policy(root *node) *compiled.Policy {
	top := root.fields("version regions limits fallback identify forward_auth")
	top["version"].word("1")
	for _, item := range top["regions"].some() {
		region := bucket.Region(item.matching(regionPattern))
		item.require(len(c.regions) < 8 && !slices.Contains(c.regions, region), "up to 8 different regions")
		c.regions = append(c.regions, region)
	}
	root.require(top["limits"] != nil, "limits")
	p := &compiled.Policy{Regions: c.regions, Limits: c.limits(top["limits"])}
	c.fallback(p, top["fallback"])
	c.identify(p, top["identify"])
	forwardAuth(p, top["forward_auth"])
	return p
}

func (c *compiler) limits(list *node) (limits []compiled.Limit) {
	names := map[string]bool{}
	ids := map[bucket.LimitID]bool{}
	adaptive := 0
	for _, item := range list.list(1000) {
		l := c.limit(item)
		item.require(l.Name != perIPName && !names[l.Name] && !ids[l.ID], "a name of its own")
		names[l.Name] = true
		ids[l.ID] = true
		if l.Tuning != nil {
			adaptive++
		}
		limits = append(limits, l)
	}
	list.require(adaptive <= 32, "up to 32 adaptive limits")
	for _, l := range limits {
		for _, name := range l.Replaces {
			list.require(names[name] && name != l.Name, "another limit's name in replaces")
		}
	}
	return limits
}

func (c *compiler) fallback(p *compiled.Policy, n *node) {
	fs := n.fields("for per_ip")
	p.FallbackFor = fs["for"].duration(15*time.Minute, 1, maxDuration)
	capped := fs["per_ip"]
	if capped == nil {
		return
	}
	l := &compiled.Limit{Name: perIPName, Algorithm: tokenBucket, OnPartition: "lease", Hidden: true}
	l.Per = [][]string{{c.attribute(capped, "ip")}}
	l.ID = limitID(l)
	rate := capped.rate(l)
	l.Rules = []compiled.Rule{{Rate: rate, Capacity: rate.Count, Cost: 1, Status: 429}}
	p.FallbackPerIP = l
}
