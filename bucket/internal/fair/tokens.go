package fair

import (
	"math"
	"time"
)

const (
	// loneFactor is how many times what stays free a tenant may owe while it has no rival. So it can
	// use four fifths of the burst, and the first call of a newcomer finds the rest.
	loneFactor = 4
	// backgroundPart is how much of the burst the priorities below zero may owe and hold.
	backgroundPart = 0.05
	// modestPart is how much of the burst greedy tenants leave while a modest one is calling.
	modestPart = 0.2
	// A modest tenant may owe clusterCalls of its calls whatever the others owe, up to clusterPart of the burst.
	clusterCalls, clusterPart = 4, 0.4
)

// Refill is how much the bucket must refill before a call that is over its share can pass.
type Refill struct {
	// Likely assumes that the other tenants go on asking, and Least that they stop.
	Likely, Least float64
}

// OverTokens reports whether a call on a token bucket is over its tenant's share.
//
// A call is within it if its tenant owes nothing, or would then owe no more than stays free, scaled by
// its weight against the mean. This is the dynamic threshold of shared-memory switches. N greedy tenants
// of any weights settle at owing N/(N+1) of the burst, and the rest is there for whoever owes less.
// Where N of their calls are more than the burst, they would empty it owing one call each. So they
// take the bucket to be a little emptier than it is, for the sake of modest ones.
// Nothing is wasted meanwhile: a bucket that is not full loses no refill.
func (p *Pool) OverTokens(c *Call) (wait Refill, over bool) {
	k, above := p.class(c.Priority)
	a, _ := p.find(k, c.Tenant)
	free := float64(c.Available)
	if c.Priority < 0 {
		free = backgroundRoom(c, k, above)
	} else {
		free -= k.keptForModest(c, a)
	}
	var ahead float64 // The refill repays this first.
	for _, higher := range above {
		ahead += higher.debt
	}
	if a == nil {
		lacking := float64(c.Need) - free
		if c.Priority < 0 { // One call may be larger than all the room there is for its kind.
			lacking = 1 - math.Ceil(free)
		} else {
			ahead = 0
		}
		return Refill{Likely: ahead + lacking, Least: lacking}, lacking > 0
	}

	tenants, weight := k.with(a, c.Weight)
	factor := float64(c.Weight) * float64(tenants) / float64(weight)
	if tenants == 1 {
		factor = loneFactor
	}
	for _, other := range p.classes[:len(above)+1] {
		free -= other.passedOver.room(c, other == k)
	}
	owed := a.debt() + float64(a.held)
	excess := owed + float64(c.Need) - factor*(free-float64(c.Need))
	if excess <= 0 || tenants > 1 && k.isCluster(c, owed, free) {
		return Refill{}, false
	}

	// Each unit of refill lowers the debt by the tenant's part of it. It also raises what is free,
	// unless rivals take that.
	rivals := k.debtorsWeight
	if a.inDebt() {
		rivals -= a.weight
	}
	part := float64(c.Weight) / float64(c.Weight+rivals)
	wait = Refill{Likely: ahead + min(excess, owed)/part, Least: min(excess/(part+factor), ahead+owed/part)}
	if tenants == 1 && ahead == 0 {
		wait.Likely = wait.Least
	}
	return wait, true
}

// isCluster reports whether a call that fits is one of a few that a modest tenant has made close together.
// In a small bucket so little stays free that the threshold is under two calls, and would deny the second.
// The tenant gains no rate by this, since its debt is repaid no faster.
func (k *class) isCluster(c *Call, owed, free float64) bool {
	need := float64(c.Need)
	most := min(clusterCalls*need, clusterPart*float64(c.Capacity))
	return c.Priority >= 0 && need <= free && owed+need <= most && k.habits.pressure(c) <= pressing/3
}

// keptForModest returns how much of the bucket a call must leave to modest tenants. It is the same for
// all who owe much, pressing or not, or those who are not would run up debts and get the refill.
func (k *class) keptForModest(c *Call, a *account) float64 {
	if len(k.habits.pressures) == 0 || !k.habits.modestBesides(c) {
		return 0
	}
	pressure := k.habits.pressure(c)
	if a == nil && pressure < pressing || a != nil && pressure <= pressing/3 && k.owesLittle(a, c.Need) {
		return 0
	}
	// The bucket must not fill before the call fits, or refill would be lost.
	return min(modestPart*float64(c.Capacity), float64(max(c.Capacity-c.Need, 0)/2))
}

// owesLittle reports whether a owes and holds at most two calls, or half the mean for its weight.
func (k *class) owesLittle(a *account, need int64) bool {
	mean := (k.debt + float64(k.held)) * float64(a.weight) / float64(k.weight)
	return a.debt()+float64(a.held) <= max(float64(2*need), mean/2)
}

// backgroundRoom returns what is free for a priority below zero. The refill repays such debts last, so
// keeping them small keeps the burst for the others, while all the refill that they leave is still used.
func backgroundRoom(c *Call, k *class, above []*class) float64 {
	room := backgroundPart*float64(c.Capacity) - k.debt - float64(k.held)
	for _, higher := range above {
		if higher.priority < 0 {
			room -= higher.debt + float64(higher.held)
		}
	}
	// The last half of the bucket is where modest tenants find room beside greedy ones.
	return min(room, float64(c.Available)-float64(c.Capacity)/2)
}

// passedOver is the largest recent call that found too little in the bucket although its tenant owed
// nothing. Debtors leave room for it, or a stream of small calls would keep a large one out for ever.
type passedOver struct {
	tenant Tenant
	need   int64
	at     time.Duration
}

// room returns what a call must leave for o, which is of its own class or of a higher one.
func (o *passedOver) room(c *Call, sameClass bool) float64 {
	if o.need == 0 || sameClass && o.tenant == c.Tenant || c.At-o.at > remembered || c.Priority < 0 {
		return 0
	}
	return float64(o.need)
}

// AskedTokens notes a call on a token bucket, and its answer. It comes before Charge or Hold.
func (p *Pool) AskedTokens(c *Call, waits, denied bool) {
	k := p.asked(c, waits, denied)
	o := &k.passedOver
	switch {
	case c.Need <= c.Available:
		if o.tenant == c.Tenant && c.Need > o.need/2 {
			o.at = c.At // Such calls go on, and pass because room is kept.
		}
	case c.Need > c.Capacity, c.Need < o.need && c.At-o.at <= remembered:
	case k.accounts[c.Tenant] == nil:
		*o = passedOver{c.Tenant, c.Need, c.At}
	}
}
