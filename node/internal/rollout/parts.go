package rollout

import (
	"fmt"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// Part is one part of the policy.
type Part struct {
	Name string
	// Declaration is nil if the main policy has dropped the part.
	Declaration *policy.Part
	// Revision is its latest, with so many Limits. It is zero until the part is first applied.
	Revision Revision
	Limits   int
	// Conflicts has a sentence for each way in which it does not fit the main policy.
	Conflicts []string
}

// Parts returns, in order of name, the parts that are declared, and those that a rollback of the main
// policy would bring back.
func (s *Service) Parts() (all []Part) {
	policies := s.Replica.View().Policies
	for _, name := range policies.Parts() {
		part, line := Part{Name: name, Declaration: policies.Current.Declares(name)}, policies.Lineage(name)
		if line.Latest != nil {
			part.Revision, part.Limits = describe(new(line.Last())), len(line.Latest.Limits)
		}
		for _, c := range policies.Conflicts {
			if c.Part == name {
				part.Conflicts = append(part.Conflicts, c.Text+": "+c.Outcome)
			}
		}
		for _, w := range policies.Current.OutsidePart(name) {
			part.Conflicts = append(part.Conflicts, w.Text)
		}
		if part.Declaration != nil || line.Latest != nil {
			all = append(all, part)
		}
	}
	return all
}

// lineage returns that of the main policy, or of a part that exists.
func (s *Service) lineage(part string) (state.Lineage, error) {
	policies := s.Replica.View().Policies
	line := policies.Lineage(part)
	if part != "" && line.Latest == nil && !declared(policies, part) {
		return line, undeclared(part)
	}
	return line, nil
}

func declared(policies *state.Policies, part string) bool {
	return policies.Current != nil && policies.Current.Declares(part) != nil
}

// undeclared suggests no other part, which the caller may have no right to know of.
func undeclared(part string) error {
	if err := policy.CheckPartName(part); err != nil {
		return err
	}
	return fail.Unchanged(fail.NotFound("the main policy declares no part named %s; it needs an entry such as parts: {%[1]s: {match: {service: %[1]s}}}", part))
}

func title(part string) string {
	if part == "" {
		return "the policy"
	}
	return "part " + part
}

// fits refuses a part that does not fit the main policy in force, and a main policy that a part would not fit.
func fits(policies *state.Policies, p *policy.Policy) error {
	if p.Part != "" && !declared(policies, p.Part) {
		return undeclared(p.Part)
	}
	var problems policy.Problems
	var texts []string
	for _, c := range policies.ConflictsWith(p) {
		problems, texts = append(problems, c.Problem), append(texts, c.Text)
	}
	const mostListed = 10
	switch {
	case problems == nil:
		return nil
	case p.Part != "":
		return problems
	case len(texts) > mostListed:
		texts = append(texts[:mostListed], fmt.Sprintf("and %d more", len(texts)-mostListed))
	}
	return bucket.Invalid("policy", "does not fit its parts, so change those first: %s", strings.Join(texts, "; "))
}
