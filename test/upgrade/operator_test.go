package upgrade

import (
	"fmt"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// The operator's own limits, which the load does not meet.
var (
	plan   = traffic.Quota{Name: "plan", Count: 10, OnPartition: history.Deny}
	tokens = history.Limit{
		Name: "tokens", Algorithm: history.TokenBucket, OnPartition: history.Deny, Period: 30 * day, HasUnit: true,
		Rules: []history.Rule{{Count: 100}},
	}
)

const (
	day = 24 * time.Hour
	// What each round gives a subject of its own.
	contractCount = 4
	grantedUnits  = 7
	heldTokens    = 40
	usedTokens    = 25
)

// policyOf returns the policy of a round. Only the limit dial differs. The one of a month has a
// variant with another period, which is where the levels differ in what a record holds.
func policyOf(round int) string {
	return traffic.Policy(exact, loose, plan) + fmt.Sprintf(`
  - {name: tokens, per: model, rate: 100/30d, unit: tokens, allowance: 0, on_partition: deny}
  - {name: dial, per: dial, rate: %d/day}
  - {name: window, per: window, rate: 3/365d, algorithm: sliding_log, variants: [{name: vip, match: {tier: vip}, rate: 5/100d}]}
`, 100+round)
}

// operator writes every kind of thing that a region stores, through one node after another. What
// one version wrote in a round, the next rounds read, finish and repeat through whatever
// versions run then.
type operator struct {
	*traffic.Recorder
	region *region
	// reservations has one for each round so far.
	reservations []string
}

func newOperator(r *region) *operator {
	return &operator{Recorder: traffic.NewRecorder(3, append(traffic.Limits(plan), tokens)...), region: r}
}

// work does a round through a node.
func (o *operator) work(via string) {
	o.region.t.Helper()
	n, round := o.region.Node(via), len(o.reservations)
	if round > 0 {
		o.finishRound(n, round-1)
	}
	for earlier := range round {
		o.wantKept(n, earlier)
	}
	o.beginRound(n, round)
}

func contract(round int) traffic.Bucket {
	return traffic.Bucket{Quota: plan, Subject: fmt.Sprint("contract", round)}
}

func topUp(round int) traffic.Bucket {
	return traffic.Bucket{Quota: plan, Subject: fmt.Sprint("top-up", round)}
}

func subject(round int) string { return fmt.Sprint("round", round) }

// beginRound leaves an override, a grant, a window and a reservation half used.
func (o *operator) beginRound(n *proc.Node, round int) {
	t := o.region.t
	t.Helper()
	o.applyPolicy(n, round+1)

	op := o.begin(n, history.SetOverride, plan.Name, contract(round).Subject, 0)
	op.Override = history.Override{Count: contractCount, Period: day}
	_, err := n.Admin.SetOverride(t.Context(), &varcov1.SetOverrideRequest{
		Limit: plan.Name, Attributes: contract(round).Request().Attributes, Rate: fmt.Sprint(contractCount, "/day"),
	})
	noError(t, err)
	o.Amended(op, &varcov1.Amendment{Changed: true}, nil)
	o.wantSpent(n, contract(round), 1, 1)

	if !o.grant(n, round) {
		t.Errorf("the grant of round %d was taken for a repeat", round)
	}
	o.wantSpent(n, topUp(round), plan.Count+2, plan.Count+2)
	o.wantInWindow(n, round, 2, 2)

	op = o.begin(n, history.Reserve, tokens.Name, subject(round), heldTokens)
	op.TTL = time.Hour
	d, err := n.Limiter.Reserve(t.Context(), &varcov1.ReserveRequest{
		Attributes: map[string]string{"model": subject(round)}, Units: map[string]int64{"tokens": heldTokens}, TtlMs: new(op.TTL.Milliseconds()),
	})
	noError(t, err)
	o.reservations = append(o.reservations, o.Decided(op, d, nil).Reservation)
}

// finishRound uses up exactly what beginRound left.
func (o *operator) finishRound(n *proc.Node, round int) {
	o.region.t.Helper()
	o.wantSpent(n, contract(round), plan.Count, contractCount-1)
	o.wantSpent(n, topUp(round), plan.Count, grantedUnits-2)
	o.wantInWindow(n, round, 3, 1)
	if !o.settle(n, round) {
		o.region.t.Errorf("through %s, the reservation of round %d was gone", n.Name, round)
	}
}

// wantKept requires that what a finished round exhausted still is, and that nothing of it
// counts a second time.
func (o *operator) wantKept(n *proc.Node, round int) {
	t := o.region.t
	t.Helper()
	if o.grant(n, round) {
		t.Errorf("through %s, the grant of round %d was applied again", n.Name, round)
	}
	if o.settle(n, round) {
		t.Errorf("through %s, the reservation of round %d was settled again", n.Name, round)
	}
	o.wantSpent(n, contract(round), 1, 0)
	o.wantSpent(n, topUp(round), 1, 0)
	o.wantInWindow(n, round, 1, 0)
	b, err := n.Admin.GetBucket(t.Context(), &varcov1.BucketRequest{Limit: tokens.Name, Attributes: map[string]string{"model": subject(round)}})
	noError(t, err)
	if b.Used != usedTokens || b.Held != 0 {
		t.Errorf("through %s, the tokens of round %d are %v", n.Name, round, b)
	}
}

// applyPolicy returns once every node decides by the policy of a round.
func (o *operator) applyPolicy(n *proc.Node, round int) {
	t := o.region.t
	t.Helper()
	_, err := n.Admin.ApplyPolicy(t.Context(), &varcov1.ApplyPolicyRequest{Source: []byte(policyOf(round))})
	noError(t, err)
	for _, other := range o.region.Running() {
		proc.Eventually(t, fmt.Sprintf("the policy of round %d on %s", round, other.Name), func() error {
			left, err := other.Limiter.Limits(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"dial": "d"}})
			if err == nil && left.Limits[0].Limit != int64(100+round) {
				err = fmt.Errorf("it has %v", left)
			}
			return err
		})
	}
}

func (o *operator) begin(n *proc.Node, verb history.Verb, limit, subject string, units int64) history.Op {
	return history.Op{
		Verb: verb, Node: o.region.targets[n.Name].Name, Call: o.Now(),
		Draws: []history.Draw{{Limit: limit, Subject: subject, Units: units}},
	}
}

func (o *operator) grant(n *proc.Node, round int) (applied bool) {
	t := o.region.t
	t.Helper()
	op := o.begin(n, history.Grant, plan.Name, topUp(round).Subject, grantedUnits)
	op.ID = fmt.Sprint("invoice", round)
	granted, err := n.Admin.Grant(t.Context(), &varcov1.GrantRequest{
		Limit: plan.Name, Attributes: topUp(round).Request().Attributes, Id: op.ID, Units: grantedUnits,
	})
	noError(t, err)
	o.Amended(op, &varcov1.Amendment{Changed: granted.Applied}, nil)
	return granted.Applied
}

func (o *operator) settle(n *proc.Node, round int) (changed bool) {
	t := o.region.t
	t.Helper()
	op := o.begin(n, history.Settle, tokens.Name, subject(round), usedTokens)
	op.Reservation = o.reservations[round]
	a, err := n.Limiter.Settle(t.Context(), &varcov1.SettleRequest{Reservation: op.Reservation, Units: map[string]int64{"tokens": usedTokens}})
	noError(t, err)
	o.Amended(op, a, nil)
	return a.Changed
}

func (o *operator) wantSpent(n *proc.Node, b traffic.Bucket, checks, want int64) {
	t := o.region.t
	t.Helper()
	got := o.Spend(t, o.region.targets[n.Name], b, checks)
	if got != want {
		t.Errorf("through %s, %d of %d checks of %v passed, want %d", n.Name, got, checks, b, want)
	}
}

func (o *operator) wantInWindow(n *proc.Node, round, checks, want int) {
	o.region.t.Helper()
	wantPasses(o.region.t, want, checks, map[string]string{"window": subject(round)}, n)
}
