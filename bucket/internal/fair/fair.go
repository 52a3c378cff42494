// Package fair shares one bucket among tenants. It only ever denies a call that the bucket would
// admit, so the bound on the total does not depend on it, and an owner may forget all of it.
//
// A [Pool] has an account for each tenant that owes or holds something. A tenant owes what it has
// taken and the refill has not yet repaid. The refill goes to the highest priority that has debts,
// and within that to every debtor by weight, as in generalized processor sharing. So tenants
// that always owe something get the rate in proportion to their weights, whatever they send.
// tokens.go and slots.go have the rules that keep a greedy tenant from taking all there is meanwhile.
//
// A pool has no clock and no rate. It is told how much its bucket is short of, and takes any fall
// in that for refill. So schedules, overrides, resets and credit need no case here.
//
// Debts are floats. They only say whose turn it is, and no unit is spent by them.
package fair

import (
	"cmp"
	"slices"
	"time"
)

// MaxTenants is how many accounts a pool has. Further tenants share one, that of Crowd.
const MaxTenants = 32_768

// Tenant is a hash of whose calls these are.
type Tenant uint64

// Crowd stands for the tenants that there was no room for.
const Crowd = ^Tenant(0)

// remembered is how long room is kept for a tenant after its last call.
const remembered = time.Minute

// Caller is a tenant under one rule. It has an account for each priority that it uses, with the
// weight of its latest call.
type Caller struct {
	Tenant           Tenant
	Weight, Priority int
}

// Call is what a caller asks of a bucket, and how that bucket stands.
type Call struct {
	Caller
	Need int64
	// Available is what the bucket has before the call, of its Capacity.
	Available, Capacity int64
	// At is the time since some moment long ago.
	At time.Duration
}

// Pool is the tenants of one bucket. Its zero value has none.
type Pool struct {
	// Crowded denies new tenants an account of their own, as MaxTenants does.
	Crowded bool

	// classes has the highest priority first.
	classes  []*class
	accounts int
	holds    map[HoldID]hold
	lastCall time.Duration
}

// Len returns how many accounts p has.
func (p *Pool) Len() int { return p.accounts }

// Idle reports whether p has had no call for so long that it keeps room for nobody.
func (p *Pool) Idle(now time.Duration) bool { return now-p.lastCall > remembered }

// class returns that of a priority, and those above it.
func (p *Pool) class(priority int) (own *class, above []*class) {
	i := 0
	for i < len(p.classes) && p.classes[i].priority > priority {
		i++
	}
	if i == len(p.classes) || p.classes[i].priority != priority {
		p.classes = slices.Insert(p.classes, i, &class{priority: priority})
	}
	return p.classes[i], p.classes[:i]
}

// find returns the account that a tenant's calls go to, or nil, and the name that it goes by.
func (p *Pool) find(k *class, t Tenant) (*account, Tenant) {
	a := k.accounts[t]
	if a == nil && (p.Crowded || p.accounts >= MaxTenants) {
		return k.accounts[Crowd], Crowd
	}
	return a, t
}

// open returns a caller's account. Call closeIfClear afterwards.
func (p *Pool) open(c Caller) *account {
	k, _ := p.class(c.Priority)
	a, name := p.find(k, c.Tenant)
	if a == nil {
		a = k.add(name)
		p.accounts++
	}
	a.reweigh(c.Weight)
	return a
}

func (p *Pool) closeIfClear(a *account) {
	if !a.inDebt() && a.holds == 0 {
		a.class.remove(a)
		p.accounts--
	}
}

// asked notes a call and its answer, and returns its class.
func (p *Pool) asked(c *Call, waits, denied bool) *class {
	k, _ := p.class(c.Priority)
	p.lastCall = c.At
	if !waits {
		k.askedAt = c.At
	}
	k.habits.note(c, waits, denied)
	return k
}

// Charge adds to what a caller owes. A negative n is a refund, which clears at most its own debt.
func (p *Pool) Charge(c Caller, n int64) {
	a := p.open(c)
	a.owe(float64(n))
	p.closeIfClear(a)
}

// Repay lowers the debts until they come to no more than the bucket is short of. If that is more
// than they are, as after a change of owner, the refill repays the difference first.
func (p *Pool) Repay(short int64) {
	refill := -float64(short)
	for _, k := range p.classes {
		refill += k.debt
	}
	for _, k := range p.classes {
		repaid := min(refill, k.debt)
		refill -= repaid
		if short <= 0 { // No rounding may leave a debt on a full bucket.
			repaid = forever
		}
		for a := k.repay(&repaid); a != nil; a = k.repay(&repaid) {
			p.closeIfClear(a)
		}
	}
}

// Account is how one tenant stands at one priority.
type Account struct {
	Caller
	Owed float64
	Held int64
}

// Rank returns what a tenant owes and holds for each unit of its weight. The least is served first.
func (a Account) Rank() float64 { return (a.Owed + float64(a.Held)) / float64(a.Weight) }

// Account returns how a caller stands.
func (p *Pool) Account(c Caller) Account {
	k, _ := p.class(c.Priority)
	a, _ := p.find(k, c.Tenant)
	if a == nil {
		return Account{Caller: c}
	}
	c.Weight = a.weight
	return Account{Caller: c, Owed: a.debt(), Held: a.held}
}

// Rivals returns how many tenants of a caller's priority owe or hold something, and their weights
// together. The caller is among them in any case.
func (p *Pool) Rivals(c Caller) (tenants, weight int) {
	k, _ := p.class(c.Priority)
	a, _ := p.find(k, c.Tenant)
	return k.with(a, c.Weight)
}

// Largest returns up to n accounts, those that owe and hold the most first.
func (p *Pool) Largest(n int) []Account {
	order := func(a, b Account) int {
		return cmp.Or(cmp.Compare(b.Owed+float64(b.Held), a.Owed+float64(a.Held)), cmp.Compare(a.Tenant, b.Tenant), b.Priority-a.Priority)
	}
	var largest []Account
	for _, k := range p.classes {
		for _, a := range k.accounts {
			next := Account{Caller{a.tenant, a.weight, k.priority}, a.debt(), a.held}
			if i, _ := slices.BinarySearchFunc(largest, next, order); i < n {
				largest = slices.Insert(largest[:min(len(largest), n-1)], i, next)
			}
		}
	}
	return largest
}
