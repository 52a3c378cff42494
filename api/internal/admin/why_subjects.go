package admin

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// subjects is whom a question about denials is about. One caller is a different subject under each `per`.
type subjects struct {
	// name is for the summary.
	name          string
	given         map[string]string
	byFingerprint map[node.Fingerprint]labelled
	// limits has those in force that count by the given attributes, and lacking what the others count by.
	limits, lacking []string
	// sharing has the fair limits, of which the attributes name a tenant.
	sharing []string
	// pattern is the request's limit, and scope has the limits that the caller may know of.
	pattern string
	scope   rights.Scope
}

type labelled struct {
	hash  bucket.Subject
	label string
}

// add keeps the first label of a subject.
func (w *subjects) add(hash bucket.Subject, label string) {
	if _, known := w.byFingerprint[node.FingerprintOf(hash)]; !known {
		w.byFingerprint[node.FingerprintOf(hash)] = labelled{hash, label}
	}
}

func (w *subjects) query(since, until time.Time) node.DenialQuery {
	return node.DenialQuery{
		Since: node.MinuteOf(since), Until: node.MinuteOf(until),
		Subjects: slices.Collect(maps.Keys(w.byFingerprint)), Limit: w.pattern, Scope: w.scope,
	}
}

func (w *subjects) chooses(limit string) bool {
	return w.scope.Covers(limit) && rights.Scope{cmp.Or(w.pattern, "*")}.Covers(limit)
}

func (s *Service) subjectsOf(caller access.Caller, r *varcov1.WhyRequest) (*subjects, error) {
	w := &subjects{name: why.Everyone, given: r.Attributes, byFingerprint: map[node.Fingerprint]labelled{}, pattern: r.Limit, scope: caller.Limits}
	w.add(policy.SubjectOf(nil), why.Everyone)
	switch {
	case len(r.Limit) > bucket.MaxNameBytes:
		return nil, bucket.Invalid("limit", "has %d bytes; the most is %d", len(r.Limit), bucket.MaxNameBytes)
	case r.Subject != "" && len(r.Attributes) > 0:
		return nil, bucket.Invalid("subject", "give this or the attributes, not both")
	case r.Subject != "":
		raw, err := hex.DecodeString(strings.TrimSpace(r.Subject))
		if err != nil || len(raw) != 16 {
			return nil, bucket.Invalid("subject", "must be 32 hexadecimal digits, as a bucket shows it")
		}
		hash := bucket.Subject{Hi: binary.BigEndian.Uint64(raw), Lo: binary.BigEndian.Uint64(raw[8:])}
		w.add(hash, "the subject "+hash.String())
		w.name = w.byFingerprint[node.FingerprintOf(hash)].label
		return w, nil
	case len(r.Attributes) == 0 && r.Limit == "":
		return nil, bucket.Invalid("attributes", "say whose denials to explain, such as tenant=acme, or name a limit without `per`")
	}
	p := s.Node.Policy()
	if p == nil {
		return nil, errNoPolicyYet
	}
	attributes := s.attributes(r.Attributes)
	if _, err := p.Match(&bucket.Check{Attributes: attributes}, nil); err != nil {
		return nil, err
	}
	if err := w.addCounted(p, attributes); err != nil {
		return nil, err
	}
	// A limit that has left the policy may have counted by any one of the attributes, or by all.
	var all []bucket.Attribute
	for _, name := range slices.Sorted(maps.Keys(r.Attributes)) {
		all = append(all, bucket.Attribute{Name: name, Value: r.Attributes[name]})
		one := all[len(all)-1:]
		w.add(policy.SubjectOf(one), labelOf(one))
	}
	w.name = cmp.Or(labelOf(all), why.Everyone)
	w.add(policy.SubjectOf(all), w.name)
	w.addTenants(p, attributes)
	return w, nil
}

// addTenants adds the tenant that the attributes are under each fair limit. Most have been added as subjects.
func (w *subjects) addTenants(p *policy.Policy, attributes []bucket.Attribute) {
	for _, l := range p.Limits {
		if !l.Fair || !w.chooses(l.Name) {
			continue
		}
		if draw, err := p.Select(l.Name, attributes); err == nil && draw.Tenant != 0 {
			w.add(bucket.Subject{Hi: uint64(draw.Tenant)}, w.name)
			w.sharing = append(w.sharing, l.Name)
		}
	}
}

// addCounted adds the subject that the attributes have under each limit in force.
func (w *subjects) addCounted(p *policy.Policy, attributes []bucket.Attribute) error {
	lacking := map[string]bool{}
	isGiven := func(name string) bool {
		return slices.ContainsFunc(attributes, func(a bucket.Attribute) bool { return a.Name == name && a.Value != "" })
	}
	for _, l := range p.Limits {
		per, _ := p.Per(l.Name)
		if len(per) == 0 || !w.scope.Covers(l.Name) {
			continue
		}
		missing := slices.DeleteFunc(per, func(alternatives []string) bool { return slices.ContainsFunc(alternatives, isGiven) })
		if len(missing) > 0 {
			for _, alternatives := range missing {
				lacking[alternatives[0]] = lacking[alternatives[0]] || w.chooses(l.Name)
			}
			continue
		}
		literal, err := p.Literal(l.Name, attributes)
		if err != nil {
			return err
		}
		draw, err := p.Select(l.Name, literal)
		if err != nil {
			continue // A network is one subject only under some limits.
		}
		var counted []bucket.Attribute
		p.EachCounted(l, literal, func(name, value string) {
			counted = append(counted, bucket.Attribute{Name: name, Value: strings.Clone(value)})
		})
		// Even a limit that is not asked about gives a subject, which the one that is may have denied indirectly.
		w.add(draw.Subject, labelOf(counted))
		if w.chooses(l.Name) {
			w.limits = append(w.limits, l.Name)
		}
	}
	maps.DeleteFunc(lacking, func(_ string, chosen bool) bool { return !chosen })
	w.lacking = slices.Sorted(maps.Keys(lacking))
	return nil
}

// labelOf masks what may be a secret, since an answer gets pasted into tickets.
func labelOf(attributes []bucket.Attribute) string {
	var pairs []string
	for _, a := range attributes {
		shown, masked := policy.Mask(a.Name, a.Value)
		if masked {
			shown = policy.Masked + shown
		}
		pairs = append(pairs, a.Name+"="+shown)
	}
	return strings.Join(pairs, " ")
}
