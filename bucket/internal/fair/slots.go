package fair

// No slot is taken back, so a modest tenant finds one only if some are kept free. These are the
// parts of the slots that are, each as one in so many.
const (
	// keptForModest is rounded down, so a small limit keeps none until such a tenant calls, and then one.
	keptForModest = 50
	// keptInACrowd takes its place from so many tenants up, of whom more are below their level at once.
	keptInACrowd, crowd = 40, 8
	// keptForHigher is at least one slot, and is kept while a higher priority is calling.
	keptForHigher = 10
)

const (
	// usualOver is about how many calls a tenant's usual number of slots is taken over.
	usualOver = 16
	// roundUp makes a conversion round up to whole slots, but not for an error in the last digits.
	roundUp = 1 - 1e-6
)

// OverSlots reports whether a call on a concurrency limit is over its tenant's share.
//
// A call may have one of the slots that are kept free only if others hold too many: that is, if it would
// not need to once every tenant with more had come down to its level, and lower priorities to nothing.
// Those get no slot back until as many are free again, so the shares settle at max-min fairness.
//
// Greedy tenants are often a slot or two apart, and would use up all that is kept that way. So one that is
// pressing leaves two thirds of it in any case. Where that is all of it, as on a small limit, it leaves
// one slot more while a tenant with less is pressing too.
func (p *Pool) OverSlots(c *Call) bool {
	k, above := p.class(c.Priority)
	a, _ := p.find(k, c.Tenant)
	kept, outranked := keptFree(c, k, above)
	left, pressure := c.Available-c.Need, k.habits.pressure(c)
	level := (a.countedSlots(pressure) + float64(c.Need)) / float64(c.Weight)
	// A modest tenant that was denied in a rush must not go on being denied for that.
	farBelow := 2*level*float64(k.weight) <= float64(k.held)
	if pressure >= pressing && !farBelow {
		least := min(max(2*kept/3, 1), kept)
		if left < least || left == least && least == kept && a != nil && k.poorerIsPressing(c, level) {
			return true
		}
	}
	lacking := kept - left
	if lacking <= 0 || a == nil && !outranked {
		return false
	}
	for _, lower := range p.classes[len(above)+1:] {
		lacking -= lower.held
	}
	// There are no more accounts than holds, which every check on the bucket adds up anyway.
	for _, rival := range k.accounts {
		if lacking <= 0 {
			break
		}
		if rival != a {
			lacking -= max(rival.held-int64(level*float64(rival.weight)+roundUp), 0)
		}
	}
	return lacking > 0
}

// keptFree returns how many slots a call must leave free, and whether that is for a higher priority.
func keptFree(c *Call, k *class, above []*class) (slots int64, outranked bool) {
	if c.Need >= c.Capacity {
		return 0, false // Or it would never pass.
	}
	for _, higher := range above {
		if c.At-higher.askedAt <= remembered {
			return min(max(c.Capacity/keptForHigher, 1), c.Capacity-c.Need), true
		}
	}
	slots = c.Capacity / keptForModest
	if k.habits.modestBesides(c) {
		if len(k.accounts) >= crowd {
			slots = c.Capacity / keptInACrowd
		}
		slots = max(slots, 1)
	}
	return min(slots, c.Capacity-c.Need), false
}

// countedSlots returns how many slots a is taken to have; it may be nil. Calls come in clusters, and one
// of those should not count a modest tenant among the greedy. So one that is seldom denied counts with
// its usual number, or half of what it has if that is more.
func (a *account) countedSlots(pressure int32) float64 {
	if a == nil {
		return 0
	}
	held := float64(a.held)
	if pressure > pressing/3 {
		return held
	}
	return min(held, max(a.usual, held/2))
}

// poorerIsPressing reports whether another tenant would stay below a level with one slot more, and will
// be back for it. One that waits is given the slot in any case.
func (k *class) poorerIsPressing(c *Call, level float64) bool {
	for t, p := range k.habits.pressures {
		held := int64(0)
		if a := k.accounts[t]; a != nil {
			held = a.held
		}
		if t != c.Tenant && !p.waits && p.levelAt(c.At) >= pressing && float64(held+1)/float64(p.weight) < level {
			return true
		}
	}
	return false
}

// AskedSlots notes a call on a concurrency limit, and its answer. It comes before Hold.
func (p *Pool) AskedSlots(c *Call, waits, denied bool) {
	k := p.asked(c, waits, denied)
	if a, _ := p.find(k, c.Tenant); a != nil {
		a.usual += (float64(a.held) - a.usual) / usualOver
	}
}
