package history

import (
	"slices"
	"time"
)

// Restore is a snapshot that was saved, and later put in the place of the region's state. The
// policy comes back with it, so the limits need a Rule for that from Call on.
type Restore struct {
	SaveCall, SaveReturn time.Duration
	Call, Return         time.Duration
	// Charged says that the save found an owner out of reach, and charged its allowance.
	Charged bool
	// Failed says that it is not known whether the restore took effect.
	Failed bool
}

// cutShort reports whether a restore may have left o in doubt. It drops the commits that are
// under way. A check is then tried again, but a second try at one of these could count twice,
// or take its own first try for another call's.
func (h *History) cutShort(o *Op) bool {
	once := o.Verb == Settle || o.Verb == Extend || o.Verb == Charge && o.ID == "" && o.needsOwner()
	return once && slices.ContainsFunc(h.Restores, func(r Restore) bool { return o.span().overlaps(span{r.Call, r.Return + h.Lag}) })
}

// branches returns a history without restores for each state that the region went on from.
// The first ends at the first restore. The next is as if nobody had called between that
// one's save and the restore itself, and so on.
func (h *History) branches() (all []*History) {
	t := newTimeline(h, Crash, Pause, Fault, Divide)
	for _, r := range h.Restores {
		// Until then a node may not have heard, or a client may be spending an older block.
		over := t.delivered(&Op{Call: r.Call, Return: r.Return + blockHold})
		all = append(all, h.before(span{r.Call, over}))
		h = h.after(r, t, over)
	}
	return append(all, h)
}

func (h *History) before(restore span) *History {
	b := *h
	b.Ops, b.Exports = nil, h.exportsIn(span{-Forever, restore.from})
	for _, o := range h.Ops {
		if o.Call <= restore.until {
			o.doubtful = o.doubtful || o.Return >= restore.from
			b.Ops = append(b.Ops, o)
		}
	}
	return &b
}

func (h *History) after(r Restore, t *timeline, over time.Duration) *History {
	b := *h
	b.Ops, b.Exports = nil, h.exportsIn(span{over, Forever})
	for _, o := range h.Ops {
		// What a lease admitted is reported whenever its node can, and so is a lost call delivered.
		ends := o.Return
		if _, troubled := t.trouble(o.span()); troubled || o.Degraded || o.Answer == Failed {
			ends = t.delivered(&o)
		}
		switch {
		case o.Call > over, o.Return < r.SaveCall && !o.Degraded:
		case o.Call > r.SaveReturn && ends < r.Call && !r.Failed:
			if t.postedBy(o.Call, o.Return) >= r.Call {
				b.overtaken = append(slices.Clip(b.overtaken), o)
			}
			continue
		default:
			o.doubtful = true
		}
		b.Ops = append(b.Ops, o)
	}
	// For what was in flight, a save is like a fault: the file never hears how that ended.
	b.Events = append(slices.Clip(h.Events), Event{Kind: Fault, From: r.SaveCall, Until: r.SaveReturn}, Event{Kind: Move, From: r.Call, Until: over})
	if r.Charged {
		b.Events = append(b.Events, Event{Kind: Loss, From: r.SaveCall})
	}
	// The saved buckets have gone on under the saved policy.
	b.Limits = slices.Clone(h.Limits)
	for i := range b.Limits {
		rules := slices.Clone(b.Limits[i].Rules)
		for j, rule := range rules {
			if rule.From <= r.SaveReturn && rule.Until >= r.SaveCall {
				rules[j].Until = max(rule.Until, over)
			}
		}
		b.Limits[i].Rules = rules
	}
	return &b
}

// restoredOverrides returns the overrides that a subject may have had after each restore, which undoes
// what replaced or deleted them since its save.
func (t *timeline) restoredOverrides(l *Limit, calls []drawing) (all []overriding) {
	calls = slices.Clone(calls)
	for _, r := range t.Restores {
		for i, c := range calls {
			if c.op.span().overlaps(span{r.SaveCall, r.Return}) {
				undone := *c.op
				undone.doubtful = true
				calls[i].op = &undone
			}
		}
		for _, o := range t.overridesOf(l, calls) {
			if o.from = max(o.from, r.Call); o.from < o.until {
				all = append(all, o)
			}
		}
	}
	return all
}
