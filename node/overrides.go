package node

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
)

// OverrideInfo is one subject's override under one limit.
type OverrideInfo struct {
	Limit   string
	Subject bucket.Subject
	bucket.Override
}

// SetOverride gives a subject its own rate or billing day under a limit, or blocks it, in
// place of any override that it had. What it has used stays used.
func (n *Node) SetOverride(ctx context.Context, limit string, attrs []bucket.Attribute, o bucket.Override) (OverrideInfo, error) {
	d, err := n.selectBucket(limit, attrs)
	stored := o
	stored.Expires = moved(o.Expires, n.lead())
	if err == nil {
		err = checkOverride(d.Rule, &stored, n.agreement.Time(n.now()))
	}
	if err == nil {
		err = n.override(ctx, d, &stored)
	}
	return OverrideInfo{Limit: limit, Subject: d.Subject, Override: o}, err
}

func checkOverride(r *bucket.Rule, o *bucket.Override, now bucket.Instant) error {
	l, hasRate := r.Limit, o.Rate != bucket.Rate{}
	if hasRate {
		if err := policy.CheckRate(l, o.Rate); err != nil {
			return bucket.Invalid("rate", "%v", err)
		}
	}
	switch period := cmp.Or(o.Rate.Period, r.Rate.Period); {
	case !hasRate && o.Capacity == 0 && o.StartsOn == 0 && !o.Block:
		return bucket.Invalid("rate", "an override needs a rate, a burst, a billing day or a block")
	case o.Capacity < 0 || o.Capacity > bucket.MaxUnits:
		return bucket.Invalid("burst", "must be from 1 to %d", bucket.MaxUnits)
	case o.Capacity > bucket.MaxHolds && l.Algorithm == bucket.Concurrency:
		return bucket.Invalid("burst", "a concurrency limit has at most %d slots", bucket.MaxHolds)
	case o.Capacity > 0 && !l.Algorithm.Refills() && l.Algorithm != bucket.Concurrency:
		return bucket.Invalid("burst", "a %s has no burst: give it a rate", l.Algorithm)
	case o.StartsOn < 0 || o.StartsOn > 31:
		return bucket.Invalid("starts_on", "must be a day of the month, from 1 to 31")
	case o.StartsOn > 0 && (l.Algorithm != bucket.FixedWindow || period != bucket.Month):
		return bucket.Invalid("starts_on", "only a fixed window of a month has a billing day")
	case !o.InForce(now):
		return bucket.Invalid("expires", "is in the past")
	case len(o.Note) > maxNoteBytes:
		return bucket.Invalid("note", "has %d bytes; the most is %d", len(o.Note), maxNoteBytes)
	}
	return nil
}

// DeleteOverride puts a subject back under the policy.
func (n *Node) DeleteOverride(ctx context.Context, limit string, subject bucket.Subject) error {
	var l *bucket.Limit
	if p := n.Policy(); p != nil {
		l = p.Named(limit)
	}
	if l == nil {
		return fail.NotFound("the policy has no limit %q", limit)
	}
	return n.override(ctx, bucket.Draw{Rule: l.Rules[0], Subject: subject}, nil)
}

func (n *Node) override(ctx context.Context, d bucket.Draw, o *bucket.Override) error {
	result, err := n.setOverride(ctx, d, o)
	switch {
	case err != nil:
		return err
	case result.Refusal == state.NotFound:
		return fail.NotFound("that subject has no override under %q", d.Rule.Limit.Name)
	case result.Refusal == state.Full:
		return bucket.Invalid("limit", "the region has the most overrides that one can have, %d", state.MaxOverrides)
	}
	// The override is in force whatever comes of this, which waits for the owner to have it
	// and makes the bucket refill at its rate from now, not from its next check.
	_, _ = n.router.Administer(ctx, d, op.Request{Kind: op.Retune, After: result.Index})
	return nil
}

// setOverride puts an override in the log of the region that decides its limit, and returns once
// this node has seen it.
func (n *Node) setOverride(ctx context.Context, d bucket.Draw, o *bucket.Override) (result state.Result, err error) {
	set := state.OverrideOf(d.Key(), o)
	for deadline := n.now().Mono + state.Term; ; {
		if k := n.view().Homed[set.Limit]; k == nil || string(k.Holder) == n.cfg.Region {
			result, err = n.command(ctx, state.Command{Override: set})
		} else if result, err = n.sendOverride(ctx, d, set); err == nil && result.Refusal == "" {
			n.await(courtesy, func(v *state.View) bool { return v.Abroad[k.Holder].Round.Since >= result.Index })
		}
		if err != nil || result.Refusal != state.Elsewhere {
			return result, err
		}
		if n.now().Mono > deadline || !sleep(ctx, 10*time.Millisecond) {
			return result, fail.Unchanged(fail.Unavailable("limit %q is moving to another region; see `varco status`", d.Rule.Limit.Name))
		}
	}
}

func (n *Node) sendOverride(ctx context.Context, d bucket.Draw, set *state.SetOverride) (result state.Result, _ error) {
	if err := n.writable(); err != nil {
		return result, err
	}
	x := &op.Op{Request: op.Request{Kind: op.Override}, Due: n.now().Mono + commandLimit}
	x.Payload, _ = json.Marshal(set) // It has only numbers and strings.
	if err := n.mesh.Link(n.router.OwnerOf(d.Key())).Call(ctx, x); err != nil {
		return result, err
	}
	if x.Outcome != op.Done {
		return result, fail.Unavailable("the home of limit %q cannot be reached, or cannot commit", d.Rule.Limit.Name)
	}
	return result, json.Unmarshal(x.Payload, &result)
}

// serveOverride takes one that another region sent, and tells the op's sink.
func (n *Node) serveOverride(x *op.Op) {
	var set state.SetOverride
	result, err := state.Result{Refusal: state.Elsewhere}, json.Unmarshal(x.Payload, &set)
	if err == nil && n.view().Homed[set.Limit] != nil {
		result, err = n.command(n.ctx, state.Command{Override: &set})
	}
	if x.Outcome, x.Payload = op.Uncommitted, nil; err == nil {
		x.Outcome = op.Done
		x.Payload, _ = json.Marshal(result) // It has only numbers and strings.
	}
	x.Sink.Finish(x)
}

// Overrides returns those in force, by limit and then subject.
func (n *Node) Overrides() (all []OverrideInfo) {
	v, now, lead := n.view(), n.agreement.Time(n.now()), n.lead()
	for key, o := range v.Overrides() {
		if l := v.Policies.InForce(key.Limit); l != nil && o.InForce(now) {
			info := OverrideInfo{Limit: l.Name, Subject: key.Subject, Override: *o}
			info.Expires = moved(o.Expires, -lead)
			all = append(all, info)
		}
	}
	slices.SortFunc(all, func(a, b OverrideInfo) int {
		return cmp.Or(cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Subject.Hi, b.Subject.Hi), cmp.Compare(a.Subject.Lo, b.Subject.Lo))
	})
	return all
}
