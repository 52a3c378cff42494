package history

import (
	"testing"
	"time"
)

// spread makes the limit one with a home, among three regions of two.
func (h *story) spread() *story {
	h.Regions, h.Limits[0].Shared = map[string]int{"milano": 2, "roma": 2, "napoli": 2}, true
	return h
}

func (h *story) in(region string) *story { h.last().Region = region; return h }

// besideALease makes the limit one that only owners admit, and the last check one that a lease
// of another limit had a part in.
func besideALease(h *story) {
	other := h.Limits[0]
	other.Name, other.OnPartition, h.Limits[0].OnPartition = "other", Allow, Deny
	h.Limits = append(h.Limits, other)
	h.last().Degraded, h.last().Draws = true, append(h.last().Draws, Draw{Limit: other.Name, Subject: "another", Units: 1})
}

func TestVerifyAcrossRegions(t *testing.T) {
	split := func() *story { return tell(FixedWindow, 9, time.Hour).spread().event(Divide, "", 10*s, 20*s) }
	forced := func() *story {
		return tell(FixedWindow, 9, time.Hour).spread().event(Fault, "", 10*s, 30*s).event(Takeover, "", 9*s, 15*s).event(Deposed, "roma", 15*s, 30*s)
	}
	for name, pair := range map[string]struct {
		breaks       Promise
		kept, broken *story
	}{
		"a node has a share of its region's": {
			WithinLease,
			split().check(11*s, 2, Allowed).leased("a").in("milano"),
			split().check(11*s, 3, Allowed).leased("a").in("milano"),
		},
		"a region has a third, however its nodes round": {
			WithinRegion,
			split().check(11*s, 2, Allowed).leased("a").in("milano").check(11*s, 2, Allowed).leased("b").in("roma"),
			split().check(11*s, 2, Allowed).leased("a").in("milano").check(11*s, 2, Allowed).leased("b").in("milano"),
		},
		"a split of regions leaves regional limits alone": {
			ExactWhenWell,
			split().check(11*s, 1, Allowed).leased("a").in("milano"),
			split().check(11*s, 1, Allowed).leased("a").in("milano").with(func(h *story) { h.Limits[0].Shared = false }),
		},
		"a takeover forgets only what came after the copies": {
			WithinLimit,
			forced().check(9*s, 9, Allowed).in("roma").check(16*s, 1, Allowed).in("milano"),
			forced().check(8*s, 9, Allowed).in("roma").check(16*s, 1, Allowed).in("milano"),
		},
		"the old home's owners count by themselves, though another limit degraded the answer": {
			WithinLimit,
			forced().check(16*s, 9, Allowed).in("roma").with(besideALease).check(17*s, 1, Allowed).in("milano"),
			forced().check(16*s, 9, Allowed).in("napoli").with(besideALease).check(17*s, 1, Allowed).in("milano"),
		},
		"only the old home counts by itself afterwards": {
			WithinLimit,
			forced().check(16*s, 9, Allowed).in("roma").check(17*s, 1, Allowed).in("milano"),
			forced().check(16*s, 9, Allowed).in("napoli").check(17*s, 1, Allowed).in("milano"),
		},
	} {
		if found, err := pair.kept.Verify(); err != nil || len(found) > 0 {
			t.Errorf("%s, kept: %v, %v", name, found, err)
		}
		found, err := pair.broken.Verify()
		caught := false
		for _, v := range found {
			caught = caught || v.Promise == pair.breaks
		}
		if !caught {
			t.Errorf("%s, broken: %v, %v", name, found, err)
		}
	}
}
