package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxCost is the most that a rule may multiply a draw by, or a schedule a rate. With
// maxUnits it keeps every sum within an amount.
const maxCost = 10

func (h *History) validate() error {
	if h.Members < 1 || h.Start.Unix() <= 0 {
		return errors.New("a history needs its Start and its number of Members")
	}
	for _, l := range h.Limits {
		if err := l.validate(); err != nil {
			return fmt.Errorf("limit %s: %w", l.Name, err)
		}
	}
	var last time.Duration
	for _, r := range h.Restores {
		if !slices.IsSorted([]time.Duration{last, r.SaveCall, r.SaveReturn, r.Call, r.Return}) {
			return fmt.Errorf("%+v: a restore comes after its save, and that after the restore before", r)
		}
		last = r.Return
	}
	for _, e := range h.Exports {
		if l := h.limit(e.Limit); l == nil || !l.Usage {
			return fmt.Errorf("an export of %q needs a known limit with Usage", e.Limit)
		}
	}
	drawn := map[[2]string]int64{}
	for i := range h.Ops {
		if err := h.validateOp(&h.Ops[i], drawn); err != nil {
			return fmt.Errorf("%v: %w", &h.Ops[i], err)
		}
	}
	return nil
}

// validateOp also adds the op's units to what each bucket has drawn.
func (h *History) validateOp(o *Op, drawn map[[2]string]int64) error {
	denial := o.Answer == Exhausted || o.Answer == Partitioned || o.Answer == TooLarge || o.Answer == Banned
	switch {
	case o.Return < o.Call:
		return errors.New("it returns before its call")
	case o.Verb == Reserve && o.Answer == Allowed && (o.Reservation == "" || o.TTL <= 0):
		return errors.New("it needs its Reservation and TTL")
	case denial != slices.ContainsFunc(slices.Concat(o.Draws, o.Outside), func(d Draw) bool { return d.Denied }):
		return errors.New("a denial, and nothing else, has a draw that is Denied")
	case o.Verb >= Grant && len(o.Draws) != 1:
		return errors.New("an operator's call names one bucket")
	case (o.Verb == Grant || o.Verb == Revoke) && o.ID == "":
		return errors.New("a grant needs its ID")
	}
	for _, d := range o.Outside {
		within := slices.ContainsFunc(o.Draws, func(own Draw) bool { return own.Limit == d.Limit })
		if within || h.limit(d.Limit) == nil {
			return errors.New("a draw in Outside needs a known limit that is not in Draws")
		}
	}
	for _, d := range o.Draws {
		key, l := [2]string{d.Limit, d.Subject}, h.limit(d.Limit)
		drawn[key] += min(max(d.Units, -d.Units), maxUnits+1)
		if l == nil || d.Units < 0 && o.Verb != Charge || drawn[key] > maxUnits {
			return fmt.Errorf("a draw needs a known limit, and a bucket's units must add up to between 0 and %d", maxUnits)
		}
		if d.Variant != "" && !slices.Contains(l.variantNames(), d.Variant) {
			return fmt.Errorf("limit %s never has a variant %q", l.Name, d.Variant)
		}
		own := o.Override
		if err := l.validateNumbers(Variant{Count: own.Count, Burst: own.Burst, Period: own.Period, StartsOn: own.StartsOn}); err != nil {
			return err
		}
	}
	return nil
}

func (l *Limit) validate() error {
	switch {
	case !slices.Contains([]Algorithm{TokenBucket, LeakyBucket, FixedWindow, SlidingLog, SlidingWindow, Concurrency, AnchoredWindow}, l.Algorithm):
		return fmt.Errorf("unknown algorithm %q", l.Algorithm)
	case !slices.Contains([]OnPartition{Lease, Deny, Allow}, l.OnPartition):
		return fmt.Errorf("unknown on_partition %q", l.OnPartition)
	}
	var covered time.Duration
	for _, r := range slices.SortedFunc(slices.Values(l.Rules), func(a, b Rule) int { return cmp.Compare(a.From, b.From) }) {
		if err := l.validateRule(r); err != nil {
			return err
		}
		if r.From <= covered {
			covered = max(covered, cmp.Or(r.Until, Forever))
		}
	}
	if covered < Forever {
		return fmt.Errorf("it has no rule after %v", covered)
	}
	return nil
}

func (l *Limit) validateRule(r Rule) error {
	if r.Allowance > maxUnits {
		return fmt.Errorf("its numbers may be at most %d", maxUnits)
	}
	for _, s := range r.Schedule() {
		if s.Percent < 1 || s.Percent > 100*maxCost || min(s.From, s.Until) < 0 || max(s.From, s.Until) >= day || s.From == s.Until {
			return fmt.Errorf("a schedule needs two times of day, and from 1 to %d percent", 100*maxCost)
		}
	}
	for _, v := range append([]Variant{r.variant("")}, r.Variants()...) {
		if err := l.validateNumbers(v); err != nil {
			return err
		}
	}
	return nil
}

func (l *Limit) validateNumbers(v Variant) error {
	switch period := cmp.Or(v.Period, l.Period); {
	case period <= 0 && l.Algorithm != Concurrency && (period != Month || l.Algorithm != FixedWindow):
		return errors.New("it needs a Period")
	case max(v.Count, v.Burst) > maxUnits || v.Cost > maxCost || min(v.Count, v.Burst, v.Cost) < 0:
		return fmt.Errorf("its numbers may be at most %d, and a cost %d", maxUnits, maxCost)
	case v.StartsOn < 0 || v.StartsOn > 31:
		return errors.New("a billing day is from 1 to 31")
	}
	return nil
}
