package owner

import (
	"errors"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

var errNoBucket = errors.New("the subject has no bucket, and its owner is at --max-buckets")

// chargeOnce makes a charge that has an ID, in the buckets that have not had it. Its units and
// its receipt go into one record, and neither is taken back if the commit fails: a retry then
// finds both, or after a loss neither. The answer waits for that record, a repeat's too, since
// the first may not be committed yet.
func (o *Owner) chargeOnce(x *op.Op, w *work, now clock.Reading) (wait *waiter) {
	if o.failing(now) {
		x.Outcome = op.NoOwner
		return nil
	}
	fresh := make([]bool, len(w.cells))
	for i := range w.cells {
		c := &w.cells[i]
		_, w.places[i].changes = c.Takes(true, &bucket.Act{})
		if !w.places[i].changes {
			continue
		}
		repeated, err := c.Bucket.Charged(x.Charge)
		if w.places[i].key != c.Key() { // An overflow bucket would take one subject's receipt for another's.
			err = errNoBucket
		}
		if err != nil {
			x.Outcome, x.Payload = op.Refused, []byte(err.Error())
			return nil
		}
		fresh[i] = !repeated
		if repeated {
			c.Cost = 0
		}
	}
	o.observe(x.Kind, w)
	w.takeShares(true, &bucket.Act{})
	if w.billed() {
		wait = &waiter{op: x}
	}
	o.applyAndBill(x, w, &bucket.Act{}, wait)
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		if !at.changes {
			continue
		}
		if fresh[i] {
			c.Bucket.Remember(x.Charge)
		} else {
			at.reload(c)
		}
		if wait == nil {
			wait = &waiter{op: x}
		}
		o.store(at, &c.Bucket, true)
		wait.add(at)
	}
	return wait
}
