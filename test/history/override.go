package history

import (
	"cmp"
	"slices"
)

// Layer is one of the two things that a subject can have: numbers of its own, and a block that lies
// over them. Each is set, expires and is deleted apart from the other.
type Layer uint8

// The layers. A deletion that names none lifts the block, or if there is none, deletes the numbers.
const (
	BlockLayer Layer = iota + 1
	NumbersLayer
)

// overriding is a time in which a subject may have had an override, or with a zero one, none.
type overriding struct {
	span
	Override
	// life ends when its numbers have surely expired.
	life span
}

// A write is a call that may have given one layer a value, which is zero for a deletion.
type write struct {
	*Op
	value Override
	// sure says that it did, if the call took effect at all.
	sure bool
}

// overridesOf returns what the calls on one bucket may have made of its override: any numbers that it
// may have had, under a block or not.
func (t *timeline) overridesOf(l *Limit, calls []drawing) (all []overriding) {
	blocks := t.layerOf(l, blockWrites(calls))
	for _, numbers := range t.layerOf(l, t.numbersWrites(calls, blocks)) {
		for _, blocked := range []bool{false, true} {
			for _, s := range spansOf(blocks, blocked) {
				both := numbers
				both.span, both.Block = numbers.within(s), blocked
				all = append(all, both)
			}
		}
	}
	return slices.DeleteFunc(all, func(o overriding) bool { return o.from >= o.until })
}

func blockWrites(calls []drawing) (writes []write) {
	for _, c := range calls {
		o := c.op
		if o.Verb == SetOverride && o.Override.Block || o.Verb == DeleteOverride && o.Only != NumbersLayer {
			writes = append(writes, write{o, Override{Block: o.Override.Block}, true})
		}
	}
	return writes
}

func (t *timeline) numbersWrites(calls []drawing, blocks []overriding) (writes []write) {
	for _, c := range calls {
		o, numbers := c.op, c.op.Override
		numbers.Block = false
		switch {
		case o.Verb == SetOverride && numbers != Override{}, o.Verb == DeleteOverride && o.Only == NumbersLayer:
			// Numbers that expire with a block leave alone any that would outlast them.
			writes = append(writes, write{o, numbers, !o.Override.Block || o.Expires == 0})
		case o.Verb == DeleteOverride && o.Only == 0:
			// If it met a block, it may have lifted that and no more.
			mayMeetBlock := slices.ContainsFunc(spansOf(blocks, true), t.written(o).overlaps)
			writes = append(writes, write{Op: o, sure: !mayMeetBlock || o.Answer == Unchanged})
		}
	}
	return writes
}

// spansOf returns the times in which a subject may have been blocked, or may have been free, in order and
// joined where they touch.
func spansOf(blocks []overriding, blocked bool) (joined []span) {
	for _, b := range blocks {
		switch last := len(joined) - 1; {
		case b.Block != blocked:
		case last >= 0 && b.from <= joined[last].until:
			joined[last].until = max(joined[last].until, b.until)
		default:
			joined = append(joined, b.span)
		}
	}
	return joined
}

// written returns the span in which a call may have reached the log.
func (t *timeline) written(o *Op) span {
	if o.Answer == Failed {
		return span{o.Call, t.delivered(o)}
	}
	return o.span()
}

// layerOf returns the values that one layer may have had, by when they begin. Each lasts until it
// expires, or until every node has one that surely came after it.
func (t *timeline) layerOf(l *Limit, writes []write) []overriding {
	replaced := func(written span) span {
		inForce := span{written.from, Forever}
		for _, w := range writes {
			if w.sure && w.Call > written.until && t.tookEffect(l, w.Op) {
				inForce.until = min(inForce.until, t.delivered(w.Op))
			}
		}
		return inForce.widened(2 * t.Skew)
	}
	all := []overriding{{span: replaced(span{-Forever, -Forever}), life: always}}
	for _, w := range writes {
		inForce, expires := replaced(t.written(w.Op)), t.expiry(w.Op)
		life := span{-Forever, expires.until}
		all = append(all,
			overriding{span: inForce.within(life), Override: w.value, life: life},
			overriding{span: inForce.within(span{expires.from, Forever}), life: always})
	}
	slices.SortFunc(all, func(a, b overriding) int { return cmp.Compare(a.from, b.from) })
	return slices.DeleteFunc(all, func(o overriding) bool { return o.from >= o.until })
}

// blocked checks that nobody admitted a subject that was surely blocked, and that nobody was told of a
// block who surely had none.
func (v *verifier) blocked(l *ledger, calls []drawing) {
	mayHave := func(block bool, s span) bool {
		return slices.ContainsFunc(l.overrides, func(e overriding) bool { return e.Block == block && e.overlaps(s) })
	}
	for _, c := range calls {
		switch o := c.op; {
		case o.Verb != Check && o.Verb != Reserve, o.doubtful:
		case o.Answer == Allowed && !mayHave(false, o.span()):
			v.broken(StaysBlocked, l, o.Return, "%v", o)
			return
		case o.Blocked && len(o.Draws) == 1 && !mayHave(true, span{o.Call - remembered, o.Return}):
			v.broken(NothingLost, l, o.Return, "%v, and was told of a block that it did not have", o)
			return
		}
	}
}
