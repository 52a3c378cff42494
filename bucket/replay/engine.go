package replay

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// An engine is one policy at work.
type engine struct {
	policy  *policy.Policy
	options Options
	book    *adapt.Book
	tally   *tally

	// These are the current request's.
	draws    []bucket.Draw
	decision bucket.Decision
}

func newEngine(p *policy.Policy, options Options) *engine {
	e := &engine{policy: p, options: options, book: adapt.NewBook(p.Limits), tally: newTally(p, options.Reveal)}
	e.book.Changed = e.tally.changed
	return e
}

// match finds r's draws, and changes nothing else: another policy may yet refuse r.
func (e *engine) match(r *traffic.Request) (err error) {
	e.draws, err = e.policy.Match(&r.Under(e.policy).Check, e.draws[:0])
	return err
}

// decide decides the request that was matched last.
func (e *engine) decide(r *traffic.Request) error {
	r = r.Under(e.policy)
	e.book.Decide(e.draws, bucket.At(r.Time), &e.decision)
	if err := e.tally.count(r, e.draws, &e.decision); err != nil || e.options.Decided == nil {
		return err
	}
	return e.options.Decided(r, &e.decision)
}
