package bucket

import (
	"cmp"
	"slices"
)

// MaxLogEntries caps a sliding log, at 16 bytes an entry. Past it the oldest
// entries are merged under the latest of their times, which is stricter.
const MaxLogEntries = 10_000

// Entry is one admission in a sliding log, whatever its cost.
type Entry struct {
	At    Instant
	Units Units
}

// slidingLog counts each entry for exactly one period. Used is their sum.
type slidingLog struct{}

func (slidingLog) elapse(t Tally, _ *Rule, to Instant) Tally {
	for len(t.Log) > 0 && t.Log[0].At.Add(t.Rate.Period) <= to {
		t.Used, t.Log = t.Used-t.Log[0].Units, t.Log[1:]
	}
	t.At = to
	return t
}

func (c slidingLog) retune(t Tally, r *Rule, rate Rate) Tally {
	t.Rate = rate
	return c.elapse(t, r, t.At)
}

func (slidingLog) used(t Tally, _ *Rule) Units { return t.Used }

// add refunds the newest entries first.
func (c slidingLog) add(t Tally, n Units) Tally {
	n = t.Used.plus(n) - t.Used
	t.Used += n
	for n < 0 {
		last := t.Log[len(t.Log)-1]
		t.Log = slices.Clip(t.Log[:len(t.Log)-1])
		n += last.Units
		if n > 0 {
			t.Log = append(t.Log, Entry{At: last.At, Units: n})
			return t
		}
	}
	if n > 0 {
		t.Log = c.capped(append(t.Log, Entry{At: t.At, Units: n}))
	}
	return t
}

func (slidingLog) dropOldest(t Tally, _ *Rule, n Units) Tally {
	n = min(n, t.Used)
	t.Used -= n
	for n > 0 && t.Log[0].Units <= n {
		n, t.Log = n-t.Log[0].Units, t.Log[1:]
	}
	if n > 0 {
		t.Log = slices.Clone(t.Log)
		t.Log[0].Units -= n
	}
	return t
}

func (c slidingLog) merge(t, u Tally) Tally {
	if t.Used+u.Used > maxDebt {
		return c.add(t, u.Used)
	}
	t.Used, t.Log = t.Used+u.Used, slices.Concat(t.Log, u.Log)
	slices.SortStableFunc(t.Log, func(a, b Entry) int { return cmp.Compare(a.At, b.At) })
	t.Log = c.capped(t.Log)
	return t
}

// capped makes room for many entries at once, so that its copy is rare.
func (slidingLog) capped(log []Entry) []Entry {
	if len(log) <= MaxLogEntries {
		return log
	}
	cut := len(log) - MaxLogEntries*99/100
	kept := slices.Clone(log[cut:])
	for _, e := range log[:cut] {
		kept[0].Units += e.Units
	}
	return kept
}

func (slidingLog) until(t Tally, _ *Rule, most Units) Instant {
	if t.Used <= most {
		return t.At
	}
	if most == 0 {
		return t.Log[len(t.Log)-1].At.Add(t.Rate.Period)
	}
	i := 0
	for used := t.Used - t.Log[0].Units; used > most; used -= t.Log[i].Units {
		i++
	}
	return t.Log[i].At.Add(t.Rate.Period)
}

// shift writes within the log, which its caller has cloned.
func (slidingLog) shift(t Tally, _ *Rule, by Instant) Tally {
	for i := range t.Log {
		t.Log[i].At += by
	}
	return t
}
