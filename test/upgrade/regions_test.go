package upgrade

import (
	"fmt"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

// sharedPolicy has a limit at home in each region, too slow to refill while a test runs.
func sharedPolicy(homeOfPlan string, seats int) []byte {
	return fmt.Appendf(nil, `regions: [milano, roma]
limits:
  - {name: plan, per: tenant, rate: 10/day, home: %s}
  - {name: seats, per: team, rate: %d/day, home: milano}
`, homeOfPlan, seats)
}

func TestARisenRegionBesideAnOldOne(t *testing.T) {
	t.Parallel()
	releasedBinary(t) // It may skip, which is better done before anything is built.
	c := proc.NewCluster(t, string(sharedPolicy("roma", 10)))
	start := func(name string, v version) *proc.Node {
		return v.start(t, c, name, "--region", name, "--bootstrap", name)
	}
	acme, blue := map[string]string{"tenant": "acme"}, map[string]string{"team": "blue"}
	milano, roma := start("milano", released), start("roma", released)
	awaitInTouch(t, 1, milano, roma)
	wantPasses(t, 2, 2, acme, milano, roma)
	wantPasses(t, 2, 2, blue, milano, roma)

	milano.Stop()
	milano = start("milano", current)
	awaitUpgrade(t, milano, "its own level rise", func(u *varcov1.Upgrade) bool { return u.Level == u.Newest })
	awaitInTouch(t, 1, milano, roma)
	wantText(t, milano.CLI("status"), "2 here, 1 across regions", "roma in region roma runs an older Varco")
	wantChargeRefused(t, milano, acme, "roma in region roma runs an older Varco")
	wantPasses(t, 2, 2, acme, milano, roma)
	wantPasses(t, 2, 2, blue, milano, roma)

	// Each side applies a policy, and the plan's count moves to the risen region and back.
	apply(t, milano, sharedPolicy("milano", 10))
	awaitInTouch(t, 2, milano, roma)
	awaitHome(t, "milano", milano, roma)
	wantPasses(t, 2, 2, acme, milano, roma)
	apply(t, roma, sharedPolicy("roma", 5))
	awaitInTouch(t, 3, milano, roma)
	awaitHome(t, "roma", milano, roma)
	wantPasses(t, 4, 10, acme, milano, roma)
	wantPasses(t, 1, 10, blue, milano, roma)

	// The old region must be able to read again all that the risen one gave it.
	roma.Stop()
	roma = start("roma", released)
	awaitInTouch(t, 3, milano, roma)
	wantPasses(t, 0, 2, acme, milano, roma)

	roma.Stop()
	roma = start("roma", current)
	awaitUpgrade(t, milano, "both regions rise", finished)
	awaitUpgrade(t, roma, "both regions rise", finished)
	awaitInTouch(t, 3, milano, roma)
	wantPasses(t, 0, 2, acme, milano, roma)
	wantPasses(t, 0, 2, blue, milano, roma)
	wantChargedOnce(t, map[string]string{"tenant": "globex"}, milano, roma)
}

func apply(t *testing.T, n *proc.Node, source []byte) {
	t.Helper()
	_, err := n.Admin.ApplyPolicy(t.Context(), &varcov1.ApplyPolicyRequest{Source: source})
	noError(t, err)
}

// awaitInTouch waits until each region has a revision, has heard that the others do, and has no
// problem.
func awaitInTouch(t *testing.T, revision uint64, regions ...*proc.Node) {
	t.Helper()
	for _, n := range regions {
		proc.Eventually(t, fmt.Sprintf("%s to be in touch at revision %d", n.Name, revision), func() error {
			s := n.Status()
			differs := slices.ContainsFunc(s.Regions, func(r *varcov1.Region) bool { return !r.SamePolicy })
			if !s.Ready || len(s.Problems) > 0 || len(s.Regions) != len(regions) || s.PolicyRevision != revision || differs {
				return fmt.Errorf("%v", s)
			}
			// The status is content while a region that has just stopped is not yet missed.
			for _, attribute := range []string{"tenant", "team"} {
				left, err := n.Limiter.Limits(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{attribute: "anyone"}})
				if err != nil {
					return err
				}
				if left.Degraded {
					return fmt.Errorf("it has no owner for %v", left)
				}
			}
			return nil
		})
	}
}

// awaitHome waits until every region knows which of them decides the plan.
func awaitHome(t *testing.T, home string, regions ...*proc.Node) {
	t.Helper()
	for _, n := range regions {
		proc.Eventually(t, fmt.Sprintf("%s to see the plan in %s", n.Name, home), func() error {
			s := n.Status()
			if !slices.ContainsFunc(s.Regions, func(r *varcov1.Region) bool { return r.Name == home && slices.Contains(r.Limits, "plan") }) {
				return fmt.Errorf("%v", s)
			}
			return nil
		})
	}
}

// wantPasses sends checks to some nodes in turn, all of which an owner must answer.
func wantPasses(t *testing.T, want, checks int, attributes map[string]string, nodes ...*proc.Node) {
	t.Helper()
	got := 0
	for i := range checks {
		n := nodes[i%len(nodes)]
		d, err := n.Limiter.Check(t.Context(), &varcov1.CheckRequest{Attributes: attributes})
		noError(t, err)
		if d.Degraded {
			t.Errorf("check %d of %v, on %s, was degraded", i+1, attributes, n.Name)
		}
		if d.Allowed {
			got++
		}
	}
	if got != want {
		t.Errorf("%d of %d checks of %v passed, want %d", got, checks, attributes, want)
	}
}
