package fair

import "time"

// No slot is taken back, so a modest tenant finds one only if some are kept free. These are the
// parts of the slots that are, each as one in so many.
const (
	// keptForNewcomers is rounded down, so a small limit keeps none.
	keptForNewcomers = 50
	// The other two are at least one slot, and are kept while such tenants are calling.
	keptForRivals = 40
	keptForHigher = 10
)

// A tenant is pressing once its denials are ahead of its grants by so many. They are counted up to twice that.
const pressing = 4

// usualOver is about how many calls a tenant's usual number of slots is taken over.
const usualOver = 16

// OverSlots reports whether a call on a concurrency limit is over its tenant's share.
//
// A call may have one of the slots that are kept free only if others hold too many: that is, if it would
// not need to once every tenant with more had come down to its level, and lower priorities to nothing.
// Those get no slot back until as many are free again, so the shares settle at max-min fairness.
// Greedy tenants are often a slot or two apart, and would use up all that is kept that way. So a tenant
// that is pressing leaves two thirds of it in any case.
func (p *Pool) OverSlots(c *Call) bool {
	k, above := p.class(c.Priority)
	a, _ := p.find(k, c.Tenant)
	kept, outranked := keptFree(c, k, above)
	lacking := float64(kept - (c.Available - c.Need))
	if lacking <= 0 || a == nil && !outranked {
		return false
	}
	if a != nil && a.pressure >= pressing && c.Available-c.Need < 2*kept/3 {
		return true
	}
	for _, lower := range p.classes[len(above)+1:] {
		lacking -= float64(lower.held)
	}
	level := float64(c.Need) / float64(c.Weight)
	if a != nil {
		level += a.countedSlots() / float64(c.Weight)
	}
	// There are no more accounts than holds, which every check on the bucket adds up anyway.
	for _, rival := range k.accounts {
		if lacking <= 0 {
			break
		}
		if rival != a {
			lacking -= max(float64(rival.held-int64(level*float64(rival.weight)+roundUp)), 0)
		}
	}
	return lacking > 0
}

// roundUp makes a conversion round up to whole slots, but not for an error in the last digits.
const roundUp = 1 - 1e-6

// keptFree returns how many slots a call must leave free, and whether that is for a higher priority.
func keptFree(c *Call, k *class, above []*class) (slots int64, outranked bool) {
	for _, higher := range above {
		if c.At-higher.company.lastAt <= remembered && c.Capacity > c.Need {
			return max(c.Capacity/keptForHigher, 1), true
		}
	}
	if k.company.besides(c.Tenant, c.At) {
		return max(c.Capacity/keptForRivals, 1), false
	}
	return c.Capacity / keptForNewcomers, false
}

// company knows whether a tenant is the only one that has called lately.
type company struct {
	last            Tenant
	lastAt, otherAt time.Duration
}

func (c *company) besides(t Tenant, now time.Duration) bool {
	if t == c.last {
		return now-c.otherAt <= remembered
	}
	return now-c.lastAt <= remembered
}

// AskedSlots notes a call on a concurrency limit, and its answer. No slot need be kept free for a
// caller that waits: it is given the next one.
func (p *Pool) AskedSlots(c *Call, waits, denied bool) {
	p.lastCall = c.At
	k, _ := p.class(c.Priority)
	if a, _ := p.find(k, c.Tenant); a != nil {
		a.noteCall(denied)
	}
	if waits {
		return
	}
	if c.Tenant != k.company.last {
		k.company.otherAt = k.company.lastAt
	}
	k.company.last, k.company.lastAt = c.Tenant, c.At
}

// countedSlots returns how many slots a is taken to have. Calls come in clusters, and one of those
// should not count a modest tenant among the greedy. So one that is seldom denied counts with its usual
// number, or half of what it has if that is more.
func (a *account) countedSlots() float64 {
	held := float64(a.held)
	if a.pressure > 1 {
		return held
	}
	return min(held, max(a.usual, held/2))
}

func (a *account) noteCall(denied bool) {
	a.usual += (float64(a.held) - a.usual) / usualOver
	if denied {
		a.pressure = min(a.pressure+1, 2*pressing)
	} else {
		a.pressure = max(a.pressure-1, 0)
	}
}
