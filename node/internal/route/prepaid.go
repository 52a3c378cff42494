package route

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/ticket"
)

// prepaid is a block as its owners gave it: some number of repetitions of one check. Its zero
// value has none.
type prepaid struct {
	checks int64
	hold   bucket.HoldID
	// asked is when the request was sent. The block's life counts from then, and so ends before
	// the owners' holds run out.
	asked    clock.Reading
	ticket   *ticket.Ticket
	verdicts []bucket.Verdict
}

// askBlock asks each draw's owner for a block of up to want checks, and has as many as the
// smallest. What a larger one holds beyond that comes back when it is settled.
func (r *Router) askBlock(ctx context.Context, draws []bucket.Draw, from op.Source, want int64) (prepaid, error) {
	g := prepaid{checks: want, hold: r.nextHold().Block(), asked: r.Now(), verdicts: make([]bucket.Verdict, len(draws))}
	g.ticket = &ticket.Ticket{Hold: g.hold}
	v := r.Owner.View()
	for i := 0; i < len(draws) && g.checks > 0; i++ {
		d := op.DrawOf(&draws[i])
		if d.Rule.Unlimited && v.Override(d.Key, g.asked.Wall) == nil {
			// It has no hold, and is named so that the block's checks are counted under it.
			g.ticket.Parts = append(g.ticket.Parts, ticket.Part{Key: d.Key, Rule: d.Ref})
			continue
		}
		request := op.Request{
			Kind: op.Block, Revision: v.Policies.Number, Patience: r.Patience / 2, Draws: []op.Draw{d},
			Hold: g.hold, TTL: bucket.BlockHeld, Checks: g.checks,
		}
		if d.Rule.Limit.KeepUsage > 0 {
			request.PackValues(from)
		}
		request.Draws[0].Rule = nil // It may be of an older revision than v.
		// It is not sent twice, which could leave two holds of one ID.
		x, err := r.tell(context.WithoutCancel(ctx), r.OwnerOf(d.Key), request, r.Now())
		if err != nil {
			return prepaid{}, err
		}
		granted := x.Outcome == op.Done && x.Passed
		if granted || x.Outcome.InDoubt() {
			g.ticket.Parts = append(g.ticket.Parts, ticket.Part{Key: d.Key, Rule: d.Ref, Each: d.Need, Home: billedAbroad(v, d.Rule.Limit)})
		}
		g.checks = 0
		if granted && ctx.Err() == nil {
			g.checks, g.verdicts[i] = x.Granted, x.Verdicts[0]
		}
	}
	g.ticket.Checks = g.checks
	if g.checks == 0 {
		_, err := r.settleBlock(ctx, g.ticket, 0)
		return prepaid{}, err
	}
	return g, nil
}

// settleBlock reports whether the block was still to be settled.
func (r *Router) settleBlock(ctx context.Context, t *ticket.Ticket, used int64) (bool, error) {
	held := *t
	held.Parts = slices.DeleteFunc(slices.Clone(t.Parts), func(p ticket.Part) bool { return p.Each == 0 })
	amended, err := r.amendTicket(ctx, &held, 0, func(part *ticket.Part, _ *bucket.Rule) (bucket.Units, error) {
		return part.Each * bucket.Units(used), nil
	})
	return amended.Changed || len(held.Parts) == 0, err
}

// TakeBlock sets aside up to want repetitions of a check for a client, and returns how many
// and the token to return them with.
func (r *Router) TakeBlock(ctx context.Context, check *bucket.Check, want int64, d *bucket.Decision) (int64, string, error) {
	v := r.Owner.View()
	draws, err := policyOf(v).Match(check, nil)
	if err != nil {
		return 0, "", err
	}
	draws = check.Confine(draws)
	// An unlimited rule has no hold to return, so with usage each of its checks must reach the owner.
	counted := func(d bucket.Draw) bool { return !d.Rule.Unlimited || d.Rule.Limit.KeepUsage > 0 }
	if slices.ContainsFunc(draws, func(d bucket.Draw) bool { return counted(d) && (d.Cost <= 0 || !d.Rule.GivesBlocks()) }) {
		return 0, "", nil
	}
	g, err := r.askBlock(ctx, draws, op.Source{Policy: policyOf(v), Check: check}, want)
	if g.checks == 0 {
		return 0, "", err
	}
	d.Combine(draws, g.verdicts)
	return g.checks, g.ticket.Seal(v.Key), nil
}

// ReturnBlock settles a client's block at the checks that it admitted. Unless the block had
// been settled or had run out, it returns the rules and subjects that those met.
func (r *Router) ReturnBlock(ctx context.Context, token string, used int64) (met []bucket.Draw, settled bool, err error) {
	v := r.Owner.View()
	t, err := ticket.Open(v.Key, token)
	if err != nil || !t.Hold.IsBlock() {
		return nil, false, bucket.Invalid("token", "not a block of this region")
	}
	if used < 0 || used > t.Checks {
		return nil, false, bucket.Invalid("used", "must be from 0 to the block's %d checks", t.Checks)
	}
	settled, err = r.settleBlock(ctx, t, used)
	if !settled {
		return nil, false, err
	}
	for _, part := range t.Parts {
		if l := v.Policies.Known(part.Key.Limit); l != nil {
			met = append(met, bucket.Draw{Rule: l.Resolve(part.Rule), Subject: part.Key.Subject})
		}
	}
	return met, true, err
}
