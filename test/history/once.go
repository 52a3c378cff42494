package history

import "time"

// idKept is how long a bucket remembers the id of a charge.
const idKept = 5 * time.Minute

// onceEach replaces the attempts at one grant or charge by a single call. That lasts from the
// first attempt until one took effect, or else fails at the end of the last.
func (t *timeline) onceEach(l *Limit, calls []drawing) (merged []drawing) {
	type name struct {
		verb Verb
		id   string
	}
	first := map[name]*Op{}
	for _, c := range calls {
		if c.op.ID == "" {
			merged = append(merged, c)
			continue
		}
		whole := first[name{c.op.Verb, c.op.ID}]
		if whole == nil || c.op.Verb == Charge && c.op.Return+2*t.Skew >= whole.Call+idKept {
			whole = new(*c.op)
			whole.Answer = Failed
			first[name{c.op.Verb, c.op.ID}] = whole
			merged = append(merged, drawing{whole, c.draw})
		}
		whole.misread = max(whole.misread, c.op.misread)
		switch done := t.tookEffect(l, c.op); {
		case done && whole.Answer == Failed:
			whole.Answer, whole.Return, whole.Degraded, whole.doubtful = c.op.Answer, c.op.Return, false, false
		case done:
			whole.Return = min(whole.Return, c.op.Return)
		case whole.Answer == Failed:
			whole.Return = max(whole.Return, c.op.Return)
		}
	}
	return merged
}

// grantedOnce checks that no two attempts at one grant both say that they applied it.
func (v *verifier) grantedOnce(l *ledger, calls []drawing) {
	applied := map[string]*Op{}
	for _, c := range calls {
		o := c.op
		if o.Verb != Grant || o.Answer != Changed || !v.tookEffect(l.limit, o) {
			continue
		}
		if first := applied[o.ID]; first != nil && o.Return < v.expiry(first).from {
			v.broken(CountsOnce, l, o.Return, "%v, after %v", o, first)
		}
		applied[o.ID] = o
	}
}
