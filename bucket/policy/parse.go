package policy

import (
	"bytes"
	"fmt"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// A parser builds one policy.
type parser struct {
	reader
	policy *Policy
	prover filter.Prover

	replacements []replacement
	mentions     []mention
	// doubted counts the values that were looked at closely.
	doubted int
	// pathStyleChosen says that the policy has `paths`, whatever its value.
	pathStyleChosen bool
	// tunings has each `adaptive` of the limit being read, and adaptives counts such limits.
	tunings   []fields
	adaptives int
}

// longestTopList is a little above the most that any key at the top may have, so that a
// policy which is just over a bound hears of that bound.
const longestTopList = MaxLimits + MaxLimits/10

// Parse compiles a policy. Its error is a Problems. Every call makes new limits.
func Parse(source []byte) (*Policy, error) { return parse("", source) }

// parse compiles the part of some name, or with none a main policy.
func parse(part string, source []byte) (*Policy, error) {
	if len(source) > MaxSourceBytes {
		return nil, Problems{{1, fmt.Sprintf("the policy is larger than %d MiB", MaxSourceBytes>>20)}}
	}
	p := parser{policy: &Policy{
		Source:   bytes.Clone(source),
		Part:     part,
		Fallback: Fallback{For: defaultFallbackFor},
		Gateway:  DefaultGateway(),
		byName:   map[string]*selector{},
		byID:     map[bucket.LimitID]*bucket.Limit{},
		slots:    map[string]filter.Slot{},
	}}
	root, mistakes := tree.ReadWithin(source, longestTopList)
	for _, m := range mistakes {
		p.fail(m.Line, "%s", m.Text)
	}
	if root != nil {
		p.document(root)
	}
	if p.faults > 0 {
		return nil, Problems(byLine(p.mistakes))
	}
	p.policy.Warnings = byLine(p.warnings)
	p.policy.finish()
	return p.policy, nil
}

func (p *parser) document(root *tree.Node) {
	if root.Kind == tree.Nothing {
		p.fail(1, `the policy is empty; expected "version: 1" and a list of limits`)
		return
	}
	if p.policy.Part != "" {
		p.partDocument(root)
		return
	}
	top := p.fields(field{Key: "the policy", Line: root.Line, Value: root}, &policySection)
	if top == nil {
		return
	}
	p.word(top["version"], "1")
	p.regions(top["regions"])
	identify := p.fields(top["identify"], &identifySection)
	p.pathStyle(identify["paths"])
	p.declarations(top["parts"])
	p.limits(top["limits"], root.Line)
	p.fallback(p.fields(top["fallback"], &fallbackSection))
	p.gateway(identify, p.fields(top["forward_auth"], &forwardAuthSection))
	p.doubtNames()
	p.checkShares(top["parts"])
}

// limits reads the limits of a file that starts on some line.
func (p *parser) limits(limits field, start int) {
	switch {
	case !limits.set():
		p.fail(start, `the policy has no "limits"; to limit nothing, write limits: []`)
	case limits.Value.Kind == tree.List && len(limits.Value.Items) == 0 && p.policy.Parts == nil:
		p.warn(limits.Line, "the policy has no limits, so it allows everything")
	}
	for _, item := range p.items(limits, "limits", MaxLimits) {
		p.limit(item)
	}
	p.linkReplacements()
}

func (p *parser) add(s *selector) {
	l := s.limit
	switch first := p.policy.byName[l.Name]; {
	case l.Name == "":
	case l.Name == perIPName:
		p.fail(s.line, "the name %q is reserved; choose another", l.Name)
	case first != nil:
		p.fail(s.line, "the name %q is taken by the limit on line %d", l.Name, first.line)
	case p.policy.byID[l.ID] != nil:
		p.fail(s.line, "the name %q has the same hash as %q; choose another", l.Name, p.policy.byID[l.ID].Name)
	default:
		p.policy.Limits, p.policy.selectors = append(p.policy.Limits, l), append(p.policy.selectors, s)
		p.policy.byName[l.Name], p.policy.byID[l.ID] = s, l
	}
}

func (p *parser) fallback(fs fields) {
	if text, ok := p.text(fs["for"], "a duration such as 15m"); ok {
		d, err := ParseDuration(text)
		if err != nil {
			p.fail(fs["for"].Line, "for: %v", err)
		} else if d == 0 {
			p.expected(fs["for"], "a duration above zero, such as 15m")
		}
		p.policy.Fallback.For = d
	}
	l := &bucket.Limit{ID: limitID(perIPName, bucket.TokenBucket, perIP), Name: perIPName, Hidden: true}
	if rate, ok := p.rate(fs["per_ip"], l); ok {
		l.Rules = []*bucket.Rule{{Limit: l, Rate: rate, Capacity: rate.Count, Cost: 1, Status: bucket.StatusTooManyRequests}}
		p.attribute("ip", fs["per_ip"].Line)
		p.policy.Fallback.PerIP, p.policy.byID[l.ID] = l, l
	}
}
