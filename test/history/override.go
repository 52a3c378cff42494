package history

import "slices"

// overriding is a time in which a subject may have had an override, or with a zero one, none.
type overriding struct {
	span
	Override
	// life ends when it has surely expired.
	life span
}

// overridesOf returns what the calls on one bucket may have made of its override. Each
// lasts until it expires, or until every node has one that surely came after it.
func (t *timeline) overridesOf(l *Limit, calls []drawing) []overriding {
	var writes []*Op
	for _, c := range calls {
		if c.op.Verb == SetOverride || c.op.Verb == DeleteOverride {
			writes = append(writes, c.op)
		}
	}
	// replaced takes the span in which a write reached the log.
	replaced := func(written span) span {
		inForce := span{written.from, Forever}
		for _, o := range writes {
			if o.Call > written.until && t.tookEffect(l, o) {
				inForce.until = min(inForce.until, t.delivered(o))
			}
		}
		return inForce.widened(2 * t.Skew)
	}
	all := []overriding{{span: replaced(span{-Forever, -Forever}), life: always}}
	for _, o := range writes {
		written := o.span()
		if o.Answer == Failed {
			written.until = t.delivered(o)
		}
		inForce, expires := replaced(written), t.expiry(o)
		life := span{-Forever, expires.until}
		all = append(all,
			overriding{span: inForce.within(life), Override: o.Override, life: life},
			overriding{span: inForce.within(span{expires.from, Forever}), life: always})
	}
	return slices.DeleteFunc(all, func(o overriding) bool { return o.from >= o.until })
}

// blocked checks that nobody admitted a subject that was surely blocked.
func (v *verifier) blocked(l *ledger, calls []drawing) {
	for _, c := range calls {
		o := c.op
		if o.Verb != Check && o.Verb != Reserve || o.Answer != Allowed || o.doubtful {
			continue
		}
		if !slices.ContainsFunc(l.overrides, func(e overriding) bool { return !e.Block && e.overlaps(o.span()) }) {
			v.broken(StaysBlocked, l, o.Return, "%v", o)
			return
		}
	}
}
