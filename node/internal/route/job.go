package route

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// maxContended is how often a check is tried again because the holds of other checks,
// which may yet be given back, denied it.
const maxContended = 4

// noPolicy is in force before a region's first. It has no limits, and still refuses
// a check that is not valid.
var noPolicy = &policy.Policy{}

// A job is one check.
type job struct {
	check    *bucket.Check
	decision *bucket.Decision
	draws    []bucket.Draw
	verdicts []bucket.Verdict
	// sources says where each verdict came from.
	sources []source
	legs    []leg
	hold    bucket.HoldID
	// spent has the draws that were taken from blocks.
	spent []spent
	// sent is when it last went out.
	sent      time.Duration
	contended int
	// vetoed says that an owner denied an earlier attempt, and charged for it.
	vetoed bool
	// mayWait says that a denial would only begin a wait.
	mayWait bool
	// billed says that some of its limits have usage. If so, the rest is as of when it last went out.
	billed   bool
	routedBy *state.View
	applied  state.Index
	epochs   *peer.Owners
}

type source uint8

const (
	unanswered source = iota
	fromHere          // it needed no owner
	fromOwner
	fromLease
	fromBlock
)

// A leg is the draws of a job that one owner has.
type leg struct {
	op.Op
	to state.MemberID
	// draws has their indexes in the job.
	draws []int
}

func policyOf(v *state.View) *policy.Policy {
	if p := v.Policies.Current; p != nil {
		return p
	}
	return noPolicy
}

func (j *job) match(c *call, check *bucket.Check, d *bucket.Decision) (err error) {
	if c.Kind == op.Spend {
		j.draws, err = policyOf(c.view).MatchCharge(check, j.draws[:0])
	} else {
		j.draws, err = policyOf(c.view).Match(check, j.draws[:0])
	}
	j.draws = check.Confine(j.draws)
	for i := 0; c.TTL > 0 && i < len(j.draws); i++ {
		// A cost of zero counts no request, but a reservation is there to hold what it needs.
		if d := &j.draws[i]; d.Rule.Limit.Holds() {
			d.Cost = d.Need
		}
	}
	n := len(j.draws)
	j.verdicts, j.sources = slices.Grow(j.verdicts[:0], n)[:n], slices.Grow(j.sources[:0], n)[:n]
	clear(j.sources)
	j.billed = anyBilled(j.draws)
	j.check, j.decision, j.contended, j.vetoed = check, d, 0, false
	j.mayWait = c.MayWait && check.Wait > 0
	return err
}

// start sends the draws that have no answer to their owners.
func (j *job) start(c *call, now clock.Reading) {
	r := c.router
	j.legs, j.spent, j.hold, j.sent = j.legs[:0], j.spent[:0], 0, now.Mono
	if c.Kind == op.Check && int64(now.Mono) < r.denials.until.Load() && j.check.Wait == 0 && j.recall(c, now) {
		return
	}
	latest := r.Owner.View() // A limit's home may have moved since the call began.
	for i := range j.draws {
		d := &j.draws[i]
		switch to := r.tableOf(latest, d.Rule.Limit.ID).Owner(d.Subject.Partition()); {
		case j.sources[i] != unanswered:
		case d.Rule.Unlimited && d.Rule.Limit.KeepUsage == 0 && c.view.Override(d.Key(), now.Wall) == nil:
			j.verdicts[i], j.sources[i] = bucket.Verdict{}, fromHere
		case c.WithoutOwners: // It stays unanswered, for the leases.
		case to != r.Self && c.Ask == Ask{Kind: op.Check} && j.spendBlock(c, i, now):
			j.sources[i] = fromBlock
		default:
			l := j.legTo(to)
			l.Draws, l.draws = append(l.Draws, op.DrawOf(d)), append(l.draws, i)
			if c.Kind == op.Check && d.Rule.Limit.Bans() {
				l.Draws[len(l.Draws)-1].Whose = policyOf(c.view).Label(d.Rule.Limit, j.check.Attributes)
			}
		}
	}
	tentative := c.Kind == op.Check && promise.NeedsHolds(len(j.legs), j.vetoed)
	if tentative || c.TTL > 0 {
		j.hold = r.nextHold()
	}
	for i := range j.legs {
		l := &j.legs[i]
		l.Kind, l.Revision, l.Patience = c.Kind, c.view.Policies.Number, r.patience(now.Mono-c.began.Mono)
		l.Hold, l.Tentative, l.TTL, l.Origin = j.hold, tentative, c.TTL, c.Origin
		l.Waiting = c.Waiting
		l.MayWait = j.mayWait
		if c.Charge != 0 {
			// No lease answers in its place, so it waits as long as an operator's change does.
			l.Charge, l.Patience = c.Charge, state.Term
		}
		if j.billed {
			j.name(c, l)
		}
		c.send(l.to, &l.Op, now)
	}
}

func (j *job) legTo(to state.MemberID) *leg {
	for i := range j.legs {
		if j.legs[i].to == to {
			return &j.legs[i]
		}
	}
	j.legs = slices.Grow(j.legs, 1)[:len(j.legs)+1]
	l := &j.legs[len(j.legs)-1]
	l.Clear()
	l.to, l.draws = to, l.draws[:0]
	return l
}

// recall answers a check that a remembered denial covers. Its other limits are shown
// as the replica has them, and are not touched.
func (j *job) recall(c *call, now clock.Reading) (denied bool) {
	if j.alwaysCharges() {
		return false
	}
	for i := range j.draws {
		if c.router.denials.recall(&j.draws[i], c.view, now, &j.verdicts[i]) {
			j.sources[i], denied = fromHere, true
		}
	}
	for i := 0; denied && i < len(j.draws); i++ {
		if j.sources[i] == unanswered {
			cell := c.router.estimate(j.draws[i], now)
			cell.Judge()
			j.verdicts[i], j.sources[i] = cell.Verdict, fromHere
		}
	}
	return denied
}

func (j *job) alwaysCharges() bool {
	return !j.mayWait && slices.ContainsFunc(j.draws, func(d bucket.Draw) bool { return d.Rule.Limit.ChargeAlways })
}

// finish reads the owners' answers, and decides the check or says to try again.
func (j *job) finish(c *call, now clock.Reading) (again bool, err error) {
	vote := j.countVotes(c, now)
	step, failure := vote.Result()
	if step == promise.Deny && c.Kind == op.Check && j.onlyContended() && now.Mono-c.began.Mono < c.router.Patience/2 {
		j.contended++
		step = promise.TryAgain
	}
	if step == promise.AskLeases && j.needsOwnersToWait(c) {
		j.denyUnanswered(c)
		step = promise.Deny
	}
	if step == promise.AskLeases {
		if c.router.Leases.Enter() {
			defer c.router.Leases.Exit()
		} else { // This node is leaving, and another can serve from its lease.
			step, failure = promise.Fail, promise.NoOwner
		}
	}
	passed := step == promise.Admit
	switch step {
	case promise.Fail:
		err = j.failure(c, failure)
		j.conclude(c, bucket.Abandoned, now)
		return false, err
	case promise.TryAgain:
		j.conclude(c, bucket.Abandoned, now)
		j.reopen(c)
		return true, nil
	case promise.AskLeases:
		passed = j.fallBack(c, vote.Denied)
	}
	switch {
	case passed:
		j.conclude(c, bucket.Admitted, now)
	case j.mayWait:
		j.conclude(c, bucket.Abandoned, now)
	default:
		j.conclude(c, bucket.Denied, now)
	}
	j.answer(c)
	return false, nil
}

// countVotes takes the verdicts of the owners that answered.
func (j *job) countVotes(c *call, now clock.Reading) promise.Vote {
	r := c.router
	vote := promise.Vote{NeedsOwners: j.needsOwners(c), Repeatable: c.Charge != 0, Denied: j.vetoed}
	if c.WithoutOwners && slices.Contains(j.sources, unanswered) {
		return vote.With(promise.Ballot{Outcome: op.NoOwner})
	}
	for i := range j.legs {
		l := &j.legs[i]
		ballot := promise.Ballot{Outcome: l.Outcome, Passed: l.Passed}
		if l.Outcome == op.Done {
			for k, draw := range l.draws {
				j.verdicts[draw], j.sources[draw] = l.Verdicts[k], fromOwner
			}
		} else {
			ballot.WorthRetrying = r.worthRetrying(&l.Op, now) && now.Mono-c.began.Mono < r.Patience
		}
		vote = vote.With(ballot)
	}
	return vote
}

// failure returns the error of a job that has no answer.
func (j *job) failure(c *call, cause promise.Failure) (err error) {
	switch cause {
	case promise.Overloaded:
		err = ErrOverloaded
	case promise.Refused:
		refused := slices.IndexFunc(j.legs, func(l leg) bool { return l.Outcome == op.Refused })
		err = fmt.Errorf("%w: %s", ErrNoReceipt, j.legs[refused].Payload)
	default:
		err = ErrNoOwner
	}
	if c.Kind == op.Spend {
		return j.chargeFailure(c, err)
	}
	return err
}

// reopen prepares another attempt, in which every draw is asked again. The exceptions are those
// whose units were taken for good, and would be taken twice: a charge that an owner has made, and
// a denial by a limit with charge: always.
func (j *job) reopen(c *call) {
	if c.Kind == op.Spend {
		return
	}
	for i, source := range j.sources {
		if source != fromOwner {
			j.sources[i] = unanswered
		}
	}
	for i := range j.legs {
		l := &j.legs[i]
		if l.Outcome == op.Done && !l.Passed && c.Kind == op.Check && j.alwaysCharges() {
			j.vetoed = true
			continue
		}
		for _, draw := range l.draws {
			j.sources[draw] = unanswered
		}
	}
}

// onlyContended reports whether a denial is worth another attempt.
func (j *job) onlyContended() bool {
	for i := range j.verdicts {
		if v := &j.verdicts[i]; v.Reason != bucket.Fits && !v.Contended && !j.draws[i].Rule.Limit.Shadow {
			return false
		}
	}
	return j.contended < maxContended && !j.alwaysCharges()
}

// fallBack gives the draws that no owner answered to the leases. They go last, so
// they need no holds. It reports whether the check passes.
func (j *job) fallBack(c *call, vetoed bool) bool {
	r := c.router
	request := lease.Request{Peek: c.Kind == op.Peek, Spend: c.Kind == op.Spend, Vetoed: vetoed, Shed: c.WithoutOwners}
	if c.TTL > 0 {
		request.Act = bucket.Act{Hold: j.hold.Leased(), ReserveUntil: r.Leases.Time(r.Now()).Add(c.TTL)}
	}
	enforced := false
	for i, d := range j.draws {
		if j.sources[i] == unanswered {
			request.Draws, enforced = append(request.Draws, d), enforced || !d.Rule.Limit.Shadow
		}
	}
	if perIP, ok := policyOf(c.view).PerIPDraw(j.check); ok && enforced && c.Kind == op.Check {
		request.PerIP = &perIP
	}
	if j.mayWait { // Its denial must count for nothing, so it only takes once a look shows that it fits.
		request.Peek = true
		_, fits := r.Leases.Decide(&request)
		request.Peek = !fits
	}
	verdicts, passed := r.Leases.Decide(&request)
	if j.billed && !request.Peek {
		j.billLeased(c, &request.Act, passed)
	}
	for i := range j.draws {
		if j.sources[i] == unanswered {
			j.verdicts[i], j.sources[i], verdicts = verdicts[0], fromLease, verdicts[1:]
		}
	}
	// The cap on an address is no limit of the policy, so it shows only when it denies.
	if len(verdicts) > 0 && verdicts[0].Reason != bucket.Fits {
		j.draws, j.verdicts, j.sources = append(j.draws, *request.PerIP), append(j.verdicts, verdicts[0]), append(j.sources, fromHere)
	}
	return passed
}

// conclude tells the owners that hold the check's units how it came out.
func (j *job) conclude(c *call, ending bucket.Ending, now clock.Reading) {
	for i := 0; i < len(j.spent) && ending != bucket.Admitted; i++ {
		if s := &j.spent[i]; !s.giveBack() {
			j.unbill(c, s.draw)
		}
	}
	if j.billed {
		j.billDoubts(c)
	}
	if j.hold == 0 {
		return
	}
	for i := range j.legs {
		l := &j.legs[i]
		granted := l.Outcome == op.Done && l.Passed
		// The owner may have logged a reservation that the caller never got, and so will never
		// settle. This node settles it at zero, through the log: a message could be lost with the owner.
		for _, d := range l.Draws {
			unclaimed := l.Outcome.InDoubt() || granted && ending != bucket.Admitted
			if unclaimed && c.TTL > 0 && d.Rule.Limit.Holds() {
				c.router.Leases.Amend(d.Key, d.Rule, bucket.Amendment{Hold: j.hold})
			}
		}
		if granted && l.Tentative && (!j.billed || !j.confirmLater(c, l, ending)) {
			l.Kind, l.Ending = op.Conclude, ending
			c.send(l.to, &l.Op, now)
		}
	}
}

func (j *job) answer(c *call) {
	r, d := c.router, j.decision
	d.Combine(j.draws, j.verdicts)
	for i := range j.legs {
		d.Forwarded = d.Forwarded || j.legs[i].to != r.Self && j.legs[i].Outcome != op.NoOwner
	}
	for i := range j.draws {
		draw := &j.draws[i]
		switch {
		case draw.Rule.Unlimited && j.verdicts[i].Capacity > 0:
			d.Limits[i].Rule = c.view.Overridden(draw.Rule, draw.Subject, c.began.Wall)
		case c.Kind == op.Spend && draw.Cost < 0:
			r.denials.forget(draw.Key())
		}
		// A denial by this node alone costs less to make again than to remember.
		if !d.Allowed && c.Kind == op.Check && j.sources[i] == fromOwner && (len(j.legs) > 1 || j.legs[0].to != r.Self) {
			r.denials.note(draw, c.view, &j.verdicts[i], clock.Reading{Wall: c.began.Wall, Mono: j.sent})
		}
	}
	if j.billed && !d.Allowed && c.Kind == op.Check && !j.mayWait {
		j.billDenial(c)
	}
	if d.Allowed && c.TTL > 0 {
		d.Reservation = j.ticket(c)
	}
}

// estimate returns a draw beside its bucket as the replica has it.
func (r *Router) estimate(d bucket.Draw, now clock.Reading) *bucket.Cell {
	wall := r.Leases.Time(now)
	c := &bucket.Cell{Draw: d}
	c.Rule = r.Owner.View().Overridden(d.Rule, d.Subject, wall)
	if !c.Rule.Bucketless() {
		r.Owner.Machine.Shard(d.Subject.Partition()).Estimate(d.Key(), c.Rule, wall, &c.Bucket)
	}
	return c
}
