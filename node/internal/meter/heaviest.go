package meter

import (
	"slices"
	"strings"
	"sync"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// tracked is how many buckets are followed. Any that has more than one in that many of a
// window's draws is among them.
const tracked = 256

// heaviest finds the buckets that most checks meet, in fixed memory. It is Space-Saving
// (Metwally, Agrawal and El Abbadi): a newcomer takes the place of the lightest, and its
// weight too, so that it is not the next to go. Only what it then counts itself is reported.
type heaviest struct {
	mu      sync.Mutex
	keys    [tracked]bucket.Key
	weights [tracked]uint64
	entries [tracked]entry
}

type entry struct {
	limit string
	whose label
	// Both have the last window, and this one.
	checks, denied [2]uint64
}

func (h *heaviest) add(p *policy.Policy, c *bucket.Check, d *bucket.Decision, weight uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range d.Limits {
		o := &d.Limits[i]
		e := h.weigh(o.Rule.Limit, o.Subject, weight)
		if !o.Allowed && !o.Rule.Limit.Shadow {
			e.denied[1] += weight
		}
		if e.whose.length == 0 && p != nil {
			e.whose.write(p, o.Rule.Limit, c.Attributes)
		}
	}
}

func (h *heaviest) addBlock(d *bucket.Draw, checks uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.weigh(d.Rule.Limit, d.Subject, checks)
}

func (h *heaviest) weigh(l *bucket.Limit, s bucket.Subject, checks uint64) *entry {
	key := bucket.Key{Limit: l.ID, Subject: s}
	i := slices.Index(h.keys[:], key)
	if i < 0 {
		i = slices.Index(h.weights[:], slices.Min(h.weights[:]))
		h.keys[i], h.entries[i] = key, entry{limit: l.Name}
	}
	h.weights[i] += max(checks, 1)
	h.entries[i].checks[1] += checks
	return &h.entries[i]
}

// turn forgets the last window, and the subjects that have not been seen since.
func (h *heaviest) turn() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.entries {
		e := &h.entries[i]
		e.checks, e.denied = [2]uint64{e.checks[1]}, [2]uint64{e.denied[1]}
		h.weights[i] = e.checks[0]
		if h.weights[i] == 0 {
			h.keys[i], *e = bucket.Key{}, entry{}
		}
	}
}

func (h *heaviest) read() (all []Heavy) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.entries {
		if e := &h.entries[i]; h.weights[i] > 0 {
			all = append(all, Heavy{
				Key: h.keys[i], Limit: e.limit, Whose: strings.ToValidUTF8(string(e.whose.text[:e.whose.length]), "\uFFFD"),
				Checks: e.checks[0] + e.checks[1], Denied: e.denied[0] + e.denied[1],
			})
		}
	}
	return all
}
