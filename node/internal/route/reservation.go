package route

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/ticket"
)

// ticket returns the reservation of an allowed job.
func (j *job) ticket(c *call) string {
	t := ticket.Ticket{Hold: j.hold}
	if c.view.Level() >= state.Level2 {
		t.Deadline = c.began.Wall.Add(c.TTL)
	}
	for i := range j.draws {
		d, leased := &j.draws[i], j.sources[i] == fromLease
		if !d.Rule.Limit.Holds() || j.sources[i] == fromHere {
			continue
		}
		part := ticket.Part{Key: d.Key(), Rule: d.Rule.Ref(), Leased: leased, Quote: d.Rule.Prices.Quote(j.check.Units)}
		if !leased {
			part.Home = billedAbroad(j.routedBy, d.Rule.Limit)
		}
		t.Parts = append(t.Parts, part)
		if leased {
			t.Issuer = c.router.Self
		}
	}
	return t.Seal(c.view.Key)
}

// Amended is what became of a settlement or an extension.
type Amended struct {
	// Changed is false if the reservation had been settled, or had run out.
	Changed bool
	// Degraded says that an owner will hear of it later, through the log. Changed is
	// then what is expected.
	Degraded bool
	// Expired says why nothing changed: the reservation had run out, and all that it held was charged.
	Expired bool
}

// amendment is the parts of a reservation that one op can amend.
type amendment struct {
	request op.Request
	// issuer is set for the parts that a lease granted.
	issuer state.MemberID
	// homes has each draw's ticket.Part.Home.
	homes []bucket.Region

	result Amended
	// settled says that the owner remembers an earlier settlement.
	settled bool
	err     error
}

// Amend settles a reservation with the units that were used, or with a TTL extends it.
func (r *Router) Amend(ctx context.Context, reservation string, used []bucket.Amount, ttl time.Duration) (Amended, error) {
	v := r.Owner.View()
	t, err := ticket.Open(v.Key, reservation)
	if err != nil || t.Hold.IsBlock() {
		return Amended{}, bucket.Invalid("reservation", "%v", ticket.ErrInvalid)
	}
	return r.amendTicket(ctx, t, ttl, func(part *ticket.Part, rule *bucket.Rule) (bucket.Units, error) {
		return rule.SettledAt(part.Quote, used)
	})
}

// usedOf returns what was used of one part of a ticket.
type usedOf func(*ticket.Part, *bucket.Rule) (bucket.Units, error)

func (r *Router) amendTicket(ctx context.Context, t *ticket.Ticket, ttl time.Duration, used usedOf) (Amended, error) {
	amendments, err := amendmentsOf(t, r.Owner.View(), used, ttl)
	if err != nil {
		return Amended{}, err
	}
	// Once begun it goes on without its caller: half a settlement would leak a slot.
	done := make(op.Signal, 1)
	go func() {
		var tasks sync.WaitGroup
		for _, a := range amendments {
			tasks.Go(func() { a.result, a.err = r.amend(context.WithoutCancel(ctx), a) })
		}
		tasks.Wait()
		done.Finish(nil)
		for _, a := range amendments {
			r.tellFormerHomes(context.WithoutCancel(ctx), a)
		}
	}()
	if err := done.Wait(ctx); err != nil {
		return Amended{}, err
	}
	var all Amended
	var settled bool
	for _, a := range amendments {
		if a.err != nil {
			return Amended{}, a.err
		}
		all.Changed, all.Degraded = all.Changed || a.result.Changed, all.Degraded || a.result.Degraded
		settled = settled || a.settled
	}
	// A hold that is gone before its deadline was settled, even if its owner has since changed.
	overdue := t.Deadline != 0 && r.Now().Wall >= t.Deadline
	all.Expired = overdue && len(amendments) > 0 && !all.Changed && !settled
	return all, nil
}

// amendmentsOf groups a ticket's parts by partition and custody, which no handover can split.
func amendmentsOf(t *ticket.Ticket, v *state.View, used usedOf, ttl time.Duration) (all []*amendment, err error) {
	for _, part := range t.Parts {
		limit := v.Policies.Known(part.Key.Limit)
		if limit == nil {
			continue
		}
		d := op.Draw{Key: part.Key, Ref: part.Rule, Rule: limit.Resolve(part.Rule)}
		d.Cost, err = used(&part, d.Rule)
		if err != nil {
			return nil, err
		}
		next := &amendment{request: op.Request{Kind: op.Amend, Revision: v.Policies.Number, Hold: t.Hold, TTL: ttl}}
		if part.Leased {
			next.request.Kind, next.request.Hold, next.issuer = op.AmendLease, t.Hold.Leased(), t.Issuer
		}
		i := slices.IndexFunc(all, func(a *amendment) bool {
			first := a.request.Draws[0].Key
			return a.issuer == next.issuer && first.Subject.Partition() == d.Key.Subject.Partition() && v.Homed[first.Limit] == v.Homed[d.Key.Limit]
		})
		if i < 0 {
			i, all = len(all), append(all, next)
		}
		all[i].request.Draws, all[i].homes = append(all[i].request.Draws, d), append(all[i].homes, part.Home)
	}
	return all, nil
}

// amend goes to the owner, or to the lease that granted the hold. If that one is out
// of reach, this node reports a settlement in its place. An extension cannot wait so: the hold
// may run out first, and its units go to somebody else while its holder counts on them.
func (r *Router) amend(ctx context.Context, a *amendment) (Amended, error) {
	var x *op.Op
	var err error
	a.request.At = r.Leases.Time(r.Now())
	if a.issuer != "" {
		x, err = r.tell(ctx, a.issuer, a.request, r.Now())
	} else {
		x, err = r.ask(ctx, a.request, r.Patience)
	}
	if err != nil {
		return Amended{}, err
	}
	if x.Outcome == op.Done {
		a.settled = x.Settled
		return Amended{Changed: x.Passed, Degraded: a.issuer != ""}, nil
	}
	if a.request.TTL > 0 {
		return Amended{}, ErrNoOwner
	}
	r.amendLease(x)
	if x.Outcome != op.Done || a.issuer != "" && !r.relays.add(a) {
		return Amended{}, ErrNoOwner
	}
	return Amended{Changed: true, Degraded: true}, nil
}

func (r *Router) amendLease(x *op.Op) {
	if !r.Leases.Enter() {
		x.Outcome = op.NoOwner
		return
	}
	defer r.Leases.Exit()
	x.Outcome, x.Passed = op.Done, true
	for _, d := range x.Draws {
		a := bucket.Amendment{Hold: x.Hold, Used: d.Cost, At: x.At}
		if x.TTL > 0 {
			a.Deadline = x.At.Add(x.TTL)
		}
		if limit := r.Owner.View().Policies.Known(d.Key.Limit); limit != nil && !r.Leases.Amend(d.Key, limit.Resolve(d.Ref), a) {
			x.Outcome = op.Overloaded
		}
	}
}
