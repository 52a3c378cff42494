package history

import (
	"slices"
	"time"
)

// refund is units that were given back at some time in its span, or may have been. A
// reset gives back plenty.
type refund struct {
	span
	least, most amount
}

// enterRefund records a reset, or a charge of negative units.
func (l *ledger) enterRefund(t *timeline, o *Op, d Draw) {
	r := refund{o.span(), plenty, plenty}
	met := l.tenures.met(d.Variant, o.span())
	if o.Verb == Charge {
		r.least, r.most = met.costs().of(-d.Units)
	}
	if !t.tookEffect(l.limit, o) || o.Verb == Charge && !met.allCount(Charge) {
		r.least, r.until = 0, t.delivered(o)
	}
	l.refunds = append(l.refunds, r)
}

// tookEffect reports whether a call that needs an owner surely changed a limit for good.
func (t *timeline) tookEffect(l *Limit, o *Op) bool {
	return o.Answer != Failed && !o.Degraded && !t.mayForget(l, o, o.Return)
}

// withPossibleRefunds adds all that may have been given back by now, each as late as it can
// be: that is when it finds the most to give back.
func withPossibleRefunds(charges []charge, refunds []refund, now time.Duration) []charge {
	for _, r := range refunds {
		if r.from <= now {
			charges = insert(charges, charge{min(r.until, now), -r.most})
		}
	}
	return charges
}

// withSureRefunds adds all that was surely given back before now, each as early as it can be.
func withSureRefunds(charges []charge, refunds []refund, now time.Duration) []charge {
	for _, r := range refunds {
		if r.until < now && r.least > 0 {
			charges = insert(charges, charge{r.from - 1, -r.least})
		}
	}
	return charges
}

// insert adds c to charges that come newest first, as the newest of its time.
func insert(charges []charge, c charge) []charge {
	i := 0
	for i < len(charges) && charges[i].at > c.at {
		i++
	}
	return slices.Insert(charges, i, c)
}

// net returns the charges that refunds leave, each of which takes back the newest before it.
func net(charges []charge) []charge {
	if !slices.ContainsFunc(charges, func(c charge) bool { return c.amount < 0 }) {
		return charges
	}
	var left []charge
	var owed amount
	for _, c := range charges {
		if c.amount > owed {
			left = append(left, charge{c.at, c.amount - owed})
		}
		owed = min(max(owed-c.amount, 0), plenty)
	}
	return left
}
