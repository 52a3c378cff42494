package fair

import (
	"container/heap"
	"math"
	"time"
)

const (
	// forever is more refill than any debts come to.
	forever = math.MaxFloat64
	// rebaseAt keeps a class's clock small enough that a debt of one unit is not lost in its rounding.
	rebaseAt = 1 << 40
	// spareAccounts is how many a class keeps for reuse, so that a tenant who comes and goes allocates nothing.
	spareAccounts = 4
	// largeClass is the number of accounts from which an empty class gives its room back.
	largeClass = 256
)

// A class is the accounts of one priority.
//
// Its clock counts the refill that each unit of weight has had. An account notes the reading at
// which it will be clear, so a refill moves one number and visits only the accounts that it clears.
type class struct {
	priority int
	accounts map[Tenant]*account
	spare    []*account
	// peak is the most accounts that the map has had.
	peak int

	clock   float64
	debtors debtors
	// These are sums: weight and held over all accounts, and the other two over the debtors.
	weight, debtorsWeight int
	held                  int64
	debt                  float64

	// askedAt is the time of its last call that did not wait.
	askedAt    time.Duration
	habits     habits
	passedOver passedOver
}

type account struct {
	class  *class
	tenant Tenant
	weight int
	// clearAt is on the class's clock. place is in its debtors, or -1.
	clearAt float64
	place   int
	// held is the units of so many holds.
	held  int64
	holds int
	// usual is a moving average of the slots that it held at its calls.
	usual float64
}

func (k *class) add(t Tenant) *account {
	var a *account
	if last := len(k.spare) - 1; last >= 0 {
		a, k.spare = k.spare[last], k.spare[:last]
	} else {
		a = new(account)
	}
	*a = account{class: k, tenant: t, place: -1}
	if k.accounts == nil {
		k.accounts = map[Tenant]*account{}
	}
	k.accounts[t] = a
	k.peak = max(k.peak, len(k.accounts))
	return a
}

func (k *class) remove(a *account) {
	delete(k.accounts, a.tenant)
	k.weight -= a.weight
	if len(k.spare) < spareAccounts {
		k.spare = append(k.spare, a)
	}
	if len(k.accounts) == 0 && k.peak >= largeClass {
		k.accounts, k.debtors, k.peak = nil, nil, 0
	}
}

// with returns the number of k's accounts and their weight, with a at some weight. a is nil for a newcomer.
func (k *class) with(a *account, weight int) (tenants, total int) {
	if a == nil {
		return len(k.accounts) + 1, k.weight + weight
	}
	return len(k.accounts), k.weight - a.weight + weight
}

// repay spends some refill on k's debts until it clears an account, and returns that one. It
// returns nil once the refill is spent, or nobody owes.
func (k *class) repay(refill *float64) *account {
	for len(k.debtors) > 0 && *refill > 0 {
		first := &k.debtors[0]
		needed := max(first.notBefore-k.clock, 0) * float64(k.debtorsWeight)
		switch a := first.account; {
		case *refill < needed:
			k.clock += *refill / float64(k.debtorsWeight)
			k.debt -= *refill
			*refill = 0
			k.rebase()
		case first.notBefore < a.clearAt:
			first.notBefore = a.clearAt
			heap.Fix(&k.debtors, 0)
		default:
			k.clock = max(k.clock, a.clearAt)
			k.debt -= needed
			*refill -= needed
			k.clear(a)
			return a
		}
	}
	return nil
}

// clear takes an account off the debtors.
func (k *class) clear(a *account) {
	heap.Remove(&k.debtors, a.place)
	k.debtorsWeight -= a.weight
	if len(k.debtors) == 0 {
		k.clock, k.debt = 0, 0
	}
}

// rebase sets a large clock back to zero, and adds the debts up afresh.
func (k *class) rebase() {
	if k.clock < rebaseAt {
		return
	}
	k.debt = 0
	for i := range k.debtors {
		d := &k.debtors[i]
		k.debt += d.account.debt()
		d.notBefore -= k.clock
		d.account.clearAt -= k.clock
	}
	k.clock = 0
}

func (a *account) inDebt() bool { return a.place >= 0 }

func (a *account) debt() float64 {
	if !a.inDebt() {
		return 0
	}
	return max(a.clearAt-a.class.clock, 0) * float64(a.weight)
}

// owe adds to a's debt, which cannot fall below nothing.
func (a *account) owe(n float64) {
	k, before := a.class, a.debt()
	after := max(before+n, 0)
	k.debt += after - before
	a.clearAt = k.clock + after/float64(a.weight)
	switch {
	case !a.inDebt() && after > 0:
		a.place = len(k.debtors)
		k.debtors = append(k.debtors, debtor{a.clearAt, a})
		k.debtorsWeight += a.weight
		heap.Fix(&k.debtors, a.place)
	case !a.inDebt():
	case after == 0:
		k.clear(a)
	case a.clearAt < k.debtors[a.place].notBefore:
		k.debtors[a.place].notBefore = a.clearAt
		heap.Fix(&k.debtors, a.place)
	}
}

// reweigh gives a another weight, and leaves its debt as it is.
func (a *account) reweigh(weight int) {
	if weight == a.weight {
		return
	}
	debt := a.debt()
	if a.inDebt() {
		a.owe(-forever)
	}
	a.class.weight += weight - a.weight
	a.weight = weight
	a.owe(debt)
}

// A debtor is an entry of a class's heap. A debt that grows leaves its entry as it is, and the entry is
// corrected when it comes to the top. So most calls do not touch the heap.
type debtor struct {
	notBefore float64
	account   *account
}

// debtors is a heap with the first to be clear on top.
type debtors []debtor

func (ds *debtors) Len() int           { return len(*ds) }
func (ds *debtors) Less(i, j int) bool { return (*ds)[i].notBefore < (*ds)[j].notBefore }

func (ds *debtors) Swap(i, j int) {
	s := *ds
	s[i], s[j] = s[j], s[i]
	s[i].account.place, s[j].account.place = i, j
}

func (ds *debtors) Push(any) { panic("a debtor is appended and fixed, which allocates nothing") }

func (ds *debtors) Pop() any {
	last := len(*ds) - 1
	(*ds)[last].account.place = -1
	(*ds)[last] = debtor{}
	*ds = (*ds)[:last]
	return nil
}
