package compose

import (
	"fmt"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestComposeRegions(t *testing.T) {
	needContainers(t)
	p := newProject(t, "--profile", "regions")
	p.compose("up", "--build", "--detach", "milano", "roma", "napoli")
	milano, roma, napoli := p.container("milano"), p.container("roma"), p.container("napoli")
	awaitInTouch(milano, roma, napoli)

	allowed := 0
	for _, c := range []*container{milano, roma, napoli, milano, roma, napoli} {
		if c.check("phone", 1).Allowed {
			allowed++
		}
	}
	if allowed != 4 {
		t.Errorf("the regions together allowed %d under a limit of 4", allowed)
	}

	// A region that is cut off has a third of the plan, and its home hears of that afterwards.
	napoli.cutOff()
	proc.Eventually(t, "napoli to miss the plan's home", func() error {
		if !napoli.check("tenant", 0).Degraded {
			return fmt.Errorf("it reaches roma: %v", napoli.status())
		}
		return nil
	})
	if d := napoli.check("tenant", 30_000); !d.Allowed {
		t.Errorf("within its lease: %v", d)
	}
	if d := napoli.check("tenant", 4_000); d.Allowed {
		t.Errorf("past its lease: %v", d)
	}
	if d := napoli.check("user", 1); !d.Allowed || d.Degraded {
		t.Errorf("its own limits need no other region: %v", d)
	}
	napoli.heal()
	awaitInTouch(milano, roma, napoli)
	proc.Eventually(t, "the home to count what the lease admitted", func() error {
		b, err := milano.admin.GetBucket(t.Context(), &varcov1.BucketRequest{Limit: "plan", Attributes: map[string]string{"tenant": subject}})
		if err == nil && (b.Used != 30_000 || b.Home != "roma") {
			err = fmt.Errorf("it has %v", b)
		}
		return err
	})
}

const subject = "acme"

// check sends one with a single attribute.
func (c *container) check(attribute string, cost int64) *varcov1.Decision {
	c.project.t.Helper()
	d, err := c.limiter.Check(c.project.t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{attribute: subject}, Cost: &cost})
	noError(c.project.t, err)
	return d
}

func awaitInTouch(regions ...*container) {
	for _, c := range regions {
		proc.Eventually(c.project.t, c.service+" to be in touch with every region", func() error {
			s := c.status()
			if len(s.Problems) > 0 || len(s.Regions) != len(regions) || slices.ContainsFunc(s.Regions, func(r *varcov1.Region) bool { return !r.SamePolicy }) {
				return fmt.Errorf("%v", s)
			}
			return nil
		})
	}
}
