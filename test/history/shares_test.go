package history

import (
	"testing"
	"time"
)

func shared(a Algorithm, count int64) *story {
	h := tell(a, count, time.Hour)
	h.Limits[0].Fair = &Fair{Heaviest: 1}
	return h
}

func (h *story) by(tenant string) *story { h.last().Draws[0].Tenant = tenant; return h }

func (h *story) overShare(at time.Duration, tenant string) *story {
	h.check(at, 1, Exhausted).by(tenant).last().Draws[0].OverShare = true
	return h
}

func TestShares(t *testing.T) {
	tokens := func() *story { return shared(TokenBucket, 100) }
	verifyPairs(t, []pair{
		{"a tenant alone has four fifths of the burst", SharesFairly, func(p pick) *story {
			return tokens().check(0, p(80, 78), Allowed).by("a").overShare(ms, "a")
		}},
		{"one beside another owes what stays free", SharesFairly, func(p pick) *story {
			return tokens().check(0, 1, Allowed).by("b").check(0, p(40, 10), Allowed).by("a").overShare(ms, "a")
		}},
		{"a newcomer is not denied for others", SharesFairly, func(p pick) *story {
			return tokens().check(0, 90, Allowed).by("a").overShare(ms, []string{"a", "b"}[p(0, 1)])
		}},
		{"a lease knows no shares", SharesFairly, func(p pick) *story {
			h := tokens().event(Fault, "", s, 9*s).check(0, 90, Allowed).by("a").overShare(2*s, "a")
			h.last().Degraded = p(0, 1) == 1
			return h
		}},
		{"nor does a limit that is not fair", SharesFairly, func(p pick) *story {
			h := tokens().check(0, 90, Allowed).by("a").overShare(ms, "a")
			h.Limits[0].Fair = []*Fair{h.Limits[0].Fair, nil}[p(0, 1)]
			return h
		}},
		{"a slot is kept only for somebody", SharesFairly, func(p pick) *story {
			other := []string{"b", "a"}[p(0, 1)]
			return shared(Concurrency, 3).reserve(0, "1", 1, 5*s).by("a").reserve(0, "2", 1, 5*s).by(other).overShare(ms, "a")
		}},
		{"any other denial still needs its cause", NothingLost, func(p pick) *story {
			return tokens().check(0, p(100, 90), Allowed).by("a").check(ms, 1, Exhausted).by("a")
		}},
		{"new tenants do not raise the total", WithinLimit, func(p pick) *story {
			return tokens().check(0, 60, Allowed).by("a").check(0, p(40, 41), Allowed).by("b")
		}},
	})
}
