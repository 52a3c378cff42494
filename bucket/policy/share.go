package policy

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

// Portion is a part of all subjects, in thousandths of a percent.
type Portion int64

// AllSubjects is the whole.
const AllSubjects Portion = 100_000

// String spells p as a policy does: 2.5%.
func (p Portion) String() string { return strconv.FormatFloat(float64(p)/1000, 'f', -1, 64) + "%" }

// An arm is the subjects that a variant with a share fits: those whose lot is from its
// start to before its end. The arms of one limit lie end to end, so each gets its share
// of all subjects, and one that grows keeps those that it had.
type arm struct{ start, end Portion }

func (a *arm) fits(lot Portion) bool { return a.start <= lot && lot < a.end }

// saltOf makes the lots of one limit say nothing about another's. It follows the name
// alone, so an experiment outlasts a change of algorithm.
func saltOf(name string) uint64 {
	sum := sha256.Sum256([]byte("share " + name))
	return binary.BigEndian.Uint64(sum[:])
}

// lot places a subject among all of a limit's. A change here would deal every running
// experiment anew.
func (s *selector) lot(subject bucket.Subject) Portion {
	hi, lo := bits.Mul64(subject.Lo^s.salt, subject.Hi|1)
	lot, _ := bits.Mul64(hi^lo, uint64(AllSubjects))
	return Portion(lot)
}

// shares reports whether a variant's share, if it has one, takes in a subject.
func (s *selector) shares(r *bucket.Rule, subject bucket.Subject) bool {
	a := s.arms[r.VariantID]
	return a == nil || a.fits(s.lot(subject))
}

// Share returns the share of a rule's variant, if it has one.
func (p *Policy) Share(r *bucket.Rule) (Portion, bool) {
	if s := p.byName[r.Limit.Name]; s != nil {
		if a := s.arms[r.VariantID]; a != nil {
			return a.end - a.start, true
		}
	}
	return 0, false
}

// DescribeSize spells what a rule gives: 20/s, burst 100.
func DescribeSize(r *bucket.Rule) string { return describeSize(r) }

// share reads the share of the variant that was just added.
func (p *parser) share(s *selector, f field) {
	const what = "a percentage from 0% to 100% with up to three decimals, such as 10%"
	text, ok := p.text(f, what)
	if !ok {
		return
	}
	number, percent := strings.CutSuffix(text, "%")
	n, ok := parseThousandths(strings.TrimSpace(number))
	if !ok || !percent || Portion(n) > AllSubjects {
		p.expected(f, what)
		return
	}
	if len(s.per) == 0 {
		p.fail(f.Line, "share: divides a limit's subjects, and without per it has only one")
	}
	last := len(s.variants) - 1
	var start Portion
	for i, earlier := range s.variants[:last] {
		if a := s.arms[s.limit.Rules[i+1].VariantID]; a != nil && !p.prover.Disjoint(earlier.Match, s.variants[last].Match) {
			start = max(start, a.end)
		}
	}
	if start+Portion(n) > AllSubjects {
		p.fail(f.Line, "share: %s is more than the %s that the variants above it leave of the same requests", Portion(n), max(AllSubjects-start, 0))
	}
	if s.arms == nil {
		s.arms, s.salt = map[bucket.VariantID]*arm{}, saltOf(s.limit.Name)
	}
	s.arms[s.limit.Rules[last+1].VariantID] = &arm{start, start + Portion(n)}
}

// shareSetting compares where an arm starts too, since that decides whom it has.
func (s *selector) shareSetting(r *bucket.Rule, before *selector) setting {
	a, was := s.arms[r.VariantID], before.arms[r.VariantID]
	if a == nil {
		return setting{key: "share"}
	}
	share := setting{key: "share", shown: (a.end - a.start).String(), exact: a.start.String() + a.end.String()}
	if was != nil && was.start != a.start {
		share.shown += ", of other subjects"
		share.warning = "a share above it has changed, so subjects move into and out of this arm"
	}
	return share
}

// describeArm says why a subject is in the arm that it is in, under a limit that has some.
func (s *selector) describeArm(d *bucket.Draw) string {
	if s.arms == nil {
		return ""
	}
	text := "; its lot is " + s.lot(d.Subject).String()
	if a := s.arms[d.Rule.VariantID]; a != nil {
		return text + ", and this arm has those from " + a.start.String() + " to " + a.end.String()
	}
	if !slices.ContainsFunc(s.limit.Rules, func(r *bucket.Rule) bool {
		a := s.arms[r.VariantID]
		return a != nil && a.fits(s.lot(d.Subject))
	}) {
		return text + ", which no share has"
	}
	return text
}
