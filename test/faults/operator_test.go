package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
)

// attempts is how often a call with an id is sent, at most.
const attempts = 3

// operate does one thing to a bucket. The first subjects are left alone, so that nothing
// excuses what happens to their counts.
func (r *run) operate(d dice, l *limit) {
	t := l.visit(d, l.subjects/3+d.IntN(l.subjects-l.subjects/3))
	switch choice := d.IntN(10); {
	case choice < 1:
		r.syncOverrides(d, l)
	case choice < 3:
		r.override(d, t, l.drawOverride(d), r.expiry(d))
	case choice < 4:
		r.override(d, t, history.Override{Block: true}, r.now()+d.between(time.Second, 2*time.Second).Round(ms))
	case choice < 7 || l.Algorithm == history.Concurrency:
		r.deleteOverride(d, t)
	case choice < 9:
		r.grant(d, t)
	default:
		r.administer(d, t, history.Op{Verb: history.Reset}, func(ctx context.Context, p *process, attributes []bucket.Attribute) (bool, error) {
			_, err := p.ResetBucket(ctx, t.Name, attributes)
			return true, err
		})
	}
}

// expiry returns a time in the next few seconds, or zero for never.
func (r *run) expiry(d dice) time.Duration {
	return pick(d, 0, r.now()+d.between(time.Second, 5*time.Second)).Round(ms)
}

func (l *limit) drawOverride(d dice) history.Override {
	v := l.drawVariant(d, "")
	switch {
	case l.Algorithm == history.Concurrency:
		return history.Override{Burst: v.Count}
	case l.refills() && d.oneIn(4):
		return history.Override{Burst: v.Burst}
	}
	return history.Override{Count: v.Count, Period: v.Period, Burst: v.Burst, StartsOn: v.StartsOn}
}

// administer makes an operator's call on any node. The call reports whether it changed anything.
func (r *run) administer(d dice, t target, o history.Op, call func(context.Context, *process, []bucket.Attribute) (bool, error)) history.Answer {
	q := r.requestFor(0, t)
	if o.Draws != nil {
		q.draws[0].Units = o.Draws[0].Units
	}
	o.Draws = q.draws
	ops := []history.Op{o}
	return r.send(r.anyNodes(d), ops, func(ctx context.Context, p *process) error {
		changed, err := call(ctx, p, q.check.Attributes)
		ops[0].Answer = history.Unchanged
		if changed {
			ops[0].Answer = history.Changed
		}
		return err
	})[0].Answer
}

func (r *run) overrideOf(o history.Override, expires time.Duration) bucket.Override {
	own := bucket.Override{
		Rate:     bucket.Rate{Count: bucket.Units(o.Count), Period: o.Period},
		Capacity: bucket.Units(o.Burst), StartsOn: o.StartsOn, Block: o.Block,
	}
	if o.Period == history.Month {
		own.Rate.Period = bucket.Month
	}
	if expires != 0 {
		own.Expires = bucket.At(r.byTheClocks(expires))
	}
	return own
}

func (r *run) override(d dice, t target, o history.Override, expires time.Duration) {
	own := r.overrideOf(o, expires)
	set := history.Op{Verb: history.SetOverride, Override: o, Expires: expires}
	r.administer(d, t, set, func(ctx context.Context, p *process, attributes []bucket.Attribute) (bool, error) {
		_, err := p.SetOverride(ctx, t.Name, attributes, own)
		return true, err
	})
}

// layers has what a deletion may be confined to.
var layers = map[history.Layer]state.Layer{history.BlockLayer: state.BlockLayer, history.NumbersLayer: state.NumbersLayer}

func (r *run) deleteOverride(d dice, t target) {
	only := pick(d, 0, history.BlockLayer, history.NumbersLayer)
	r.administer(d, t, history.Op{Verb: history.DeleteOverride, Only: only}, func(ctx context.Context, p *process, attributes []bucket.Attribute) (bool, error) {
		draw, err := p.Policy().Select(t.Name, attributes)
		if err != nil {
			return false, err
		}
		_, err = p.DeleteOverrideLayer(ctx, t.Name, draw.Subject, layers[only])
		if errors.Is(err, node.ErrNotFound) {
			return false, nil
		}
		return true, err
	})
}

// grant gives credit as a webhook would.
func (r *run) grant(d dice, t target) {
	g := node.Grant{ID: fmt.Sprint("grant ", d.Uint32()), Units: bucket.Units(1 + d.IntN(12))}
	o := history.Op{Verb: history.Grant, ID: g.ID, Draws: []history.Draw{{Units: int64(g.Units)}}}
	if d.oneIn(3) {
		// The last attempt must still find it in the future.
		o.Expires = (r.now() + d.between(3*time.Second, 8*time.Second)).Round(ms)
	}
	send := func() history.Answer {
		if o.Expires != 0 && r.now()+time.Second > o.Expires {
			return history.Unchanged
		}
		if o.Expires != 0 {
			g.Expires = r.byTheClocks(o.Expires)
		}
		return r.administer(d, t, o, func(ctx context.Context, p *process, attributes []bucket.Attribute) (bool, error) {
			_, applied, err := p.Grant(ctx, t.Name, attributes, g)
			return applied, err
		})
	}
	repeat(d, send)
	if o.Expires == 0 && d.oneIn(2) {
		time.Sleep(d.between(0, 500*ms))
		r.revoke(d, t, g.ID)
		send() // The webhook's retry must not bring it back.
	}
}

// revoke takes a grant back. The bucket may not know it: the grant failed, or went to another region.
func (r *run) revoke(d dice, t target, id string) {
	repeat(d, func() history.Answer {
		return r.administer(d, t, history.Op{Verb: history.Revoke, ID: id}, func(ctx context.Context, p *process, attributes []bucket.Attribute) (bool, error) {
			done, err := p.RevokeGrant(ctx, t.Name, attributes, id, "")
			if errors.Is(err, node.ErrNotFound) {
				return false, nil
			}
			return done.Applied, err
		})
	})
}

// repeat sends a call again after a failure, and at times after an answer, as if that were lost.
func repeat(d dice, send func() history.Answer) {
	for range attempts {
		if send() != history.Failed && !d.oneIn(3) {
			return
		}
		time.Sleep(d.between(0, 500*ms))
	}
}

// charge reports use or refunds it, with an id or without. The first subjects get no refunds.
func (r *run) charge(d dice, c client) {
	l := c.limits[0]
	t, amount := l.visit(d, d.IntN(l.subjects)), 1+d.Int64N(c.most)
	if t.subject >= l.subjects/3 && d.oneIn(2) {
		amount = -amount
	}
	q := r.requestAs(d, c, amount, t).from(d, c.tenants)
	if d.oneIn(2) {
		q.check.ChargeID = fmt.Sprint("charge ", d.Uint32())
	}
	send := func() history.Answer {
		ops := []history.Op{{Verb: history.Charge, ID: q.check.ChargeID, Draws: q.draws, Outside: slices.Clone(q.outside)}}
		return r.send(r.anyNodes(d), ops, func(ctx context.Context, p *process) error {
			var decision bucket.Decision
			err := p.Charge(ctx, &q.check, &decision)
			if err == nil {
				answer(&ops[0], &decision)
			}
			return err
		})[0].Answer
	}
	if q.check.ChargeID == "" {
		send()
	} else {
		repeat(d, send)
	}
}
