// Package override gives single subjects their own rate or billing day under a limit, or blocks them:
// one subject at a time, or all those of a file at once.
//
// An override is in the log of the region that decides its limit. One that is set through another
// region is sent there, and comes back with that region's digests.
package override

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// setAtHome puts an override in the log of the region that is asked, through any of its members.
// Sent twice, it sets the same override twice. It waits for an election and a commit.
var setAtHome = rpc.Method[fromAbroad, state.Result]{Kind: op.Override, Timeout: 2 * state.Term}

// fromAbroad is an override, and who sets it. The first release neither sends nor reads the latter.
type fromAbroad struct {
	state.SetOverride
	By state.Actor `json:"by"`
	// Why is the note of a deletion.
	Why string `json:"why,omitempty"`
}

// Info is one subject's override under one limit.
type Info struct {
	Limit   string
	Subject bucket.Subject
	bucket.Override
	// Replaced is what a Set took the place of, as this node saw it just before, or nil.
	Replaced *bucket.Override
}

// Service administers overrides through one node.
type Service struct {
	Replica *replica.Replica
	Router  *route.Router
	Peers   rpc.Client
}

// Set gives a subject numbers, a block or both, and returns all that it then has.
func (s *Service) Set(ctx context.Context, limit string, attrs []bucket.Attribute, o bucket.Override) (Info, error) {
	d, err := s.Replica.Select(limit, attrs)
	info := Info{Limit: limit, Subject: d.Subject, Override: o}
	if err != nil {
		return info, err
	}
	v, now, lead := s.Replica.View(), s.Replica.Time(), s.Replica.Lead()
	set := Postponed(&o, lead)
	if err := validate(d.Rule, set, now); err != nil {
		return info, err
	}
	before := Postponed(v.Override(d.Key(), now), -lead)
	if v.KeepsLayers(d.Rule.Limit.ID) {
		info.Override = *before.With(&o)
	}
	info.Replaced = replaced(before, &info.Override)
	return info, s.change(ctx, d, state.OverrideOf(d.Key(), set))
}

// replaced returns the layers of before that after does not have, or nil.
func replaced(before, after *bucket.Override) *bucket.Override {
	switch {
	case before.BlockAlone().Equal(after.BlockAlone()) && before.NumbersAlone().Equal(after.NumbersAlone()):
		return nil
	case before.BlockAlone().Equal(after.BlockAlone()):
		return before.NumbersAlone()
	case before.NumbersAlone().Equal(after.NumbersAlone()):
		return before.BlockAlone()
	}
	return before
}

// Postponed returns a copy of o whose expiries are later by some time. o may be nil.
func Postponed(o *bucket.Override, by time.Duration) *bucket.Override {
	if o == nil {
		return nil
	}
	later := *o
	later.Expires, later.Beneath = clock.Postpone(o.Expires, by), Postponed(o.Beneath, by)
	return &later
}

func validate(r *bucket.Rule, o *bucket.Override, now bucket.Instant) error {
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
	case o.Beneath != nil:
		return bucket.Invalid("beneath", "cannot be set: set the numbers, and then the block")
	case !o.InForce(now):
		return bucket.Invalid("expires", "is in the past")
	case len(o.Note) > replica.MaxNoteBytes:
		return bucket.Invalid("note", "has %d bytes; the most is %d", len(o.Note), replica.MaxNoteBytes)
	}
	return nil
}

// Delete lifts a subject's block, or if it has none, puts it back under the policy.
func (s *Service) Delete(ctx context.Context, limit string, subject bucket.Subject) error {
	_, err := s.DeleteLayer(ctx, limit, subject, "")
	return err
}

// DeleteLayer deletes one layer of what a subject has, and returns what is left, or nil.
func (s *Service) DeleteLayer(ctx context.Context, limit string, subject bucket.Subject, layer state.Layer) (*bucket.Override, error) {
	v := s.Replica.View()
	p := v.Policies.Current
	if p == nil || p.Named(limit) == nil {
		return nil, fail.NotFound("the policy has no limit %q", limit)
	}
	d := bucket.Draw{Rule: p.Named(limit).Rules[0], Subject: subject}
	if layer != "" && !v.KeepsLayers(d.Rule.Limit.ID) {
		return nil, fail.NeedsUpgrade("a block and a rate cannot be deleted apart until feature level 2; see `varco status`")
	}
	if _, err := replica.Note(ctx); err != nil {
		return nil, err
	}
	deletion := state.OverrideOf(d.Key(), nil)
	deletion.Only = layer
	rest, _ := layer.Without(v.Override(d.Key(), s.Replica.Time()))
	return Postponed(rest, -s.Replica.Lead()), s.change(ctx, d, deletion)
}

// change sets an override or deletes one.
func (s *Service) change(ctx context.Context, d bucket.Draw, set *state.SetOverride) error {
	result, err := s.commit(ctx, d, set)
	switch {
	case err != nil:
		return err
	case result.Refusal == state.NotFound && set.Only == state.BlockLayer:
		return fail.NotFound("that subject is not blocked under %q%s", d.Rule.Limit.Name, s.Replica.OnlyHere(d.Rule.Limit))
	case result.Refusal == state.NotFound:
		return fail.NotFound("that subject has no override under %q%s", d.Rule.Limit.Name, s.Replica.OnlyHere(d.Rule.Limit))
	case result.Refusal == state.Full:
		return bucket.Invalid("limit", "the region has the most overrides that one can have, %d", state.MaxOverrides)
	}
	// The override is in force by now, so a failure here is none of the change's. This waits for
	// the owner to have it, and makes the bucket refill at the new rate from now on, where it
	// would otherwise do so only from its next check.
	_, _ = s.Router.Administer(ctx, d, op.Request{Kind: op.Retune, After: result.Index})
	return nil
}

// commit returns once this node has seen the change. It follows a limit whose home is moving.
func (s *Service) commit(ctx context.Context, d bucket.Draw, set *state.SetOverride) (state.Result, error) {
	deadline := s.Replica.Now().Mono + state.Term
	for {
		result, err := s.commitAtHome(ctx, d, set)
		if err != nil || result.Refusal != state.Elsewhere {
			return result, err
		}
		if s.Replica.Now().Mono > deadline || !clock.Sleep(ctx, 10*time.Millisecond) {
			return result, fail.Unchanged(fail.Unavailable("limit %q is moving to another region; see `varco status`", d.Rule.Limit.Name))
		}
	}
}

func (s *Service) commitAtHome(ctx context.Context, d bucket.Draw, set *state.SetOverride) (state.Result, error) {
	custody := s.Replica.View().Homed[set.Limit]
	if custody == nil || custody.Holder == s.Replica.Region {
		return s.commitHere(ctx, set)
	}
	if err := s.Replica.Writable(); err != nil {
		return state.Result{}, err
	}
	why, _ := replica.Note(ctx) // DeleteLayer has checked it.
	result, err := setAtHome.Call(ctx, s.Peers, s.Router.OwnerOf(d.Key()), fromAbroad{*set, s.Replica.Actor(ctx), why})
	if _, failed := errors.AsType[*rpc.Error](err); failed {
		return result, fail.Unavailable("the home of limit %q cannot be reached, or cannot commit", d.Rule.Limit.Name)
	}
	if err == nil && result.Refusal == "" {
		s.Replica.Await(replica.Courtesy, func(v *state.View) bool { return v.Abroad[custody.Holder].Round.Since >= result.Index })
	}
	return result, err
}

// commitHere puts an override in this region's log. The log adds before and after to its entry.
func (s *Service) commitHere(ctx context.Context, set *state.SetOverride) (state.Result, error) {
	entry := state.AuditEntry{Action: "override set", Subject: bucket.Subject{Hi: set.Subject[0], Lo: set.Subject[1]}.String()}
	if set.Override == nil {
		entry.Action = "override delete"
		entry.Note, _ = replica.Note(ctx) // DeleteLayer has checked it.
	}
	if l := s.Replica.View().Policies.Known(set.Limit); l != nil {
		entry.Limit = l.Name
	}
	return s.Replica.Change(ctx, state.Command{Override: set}, entry)
}

// Register has a server take the overrides that other regions send.
func (s *Service) Register(server rpc.Server) {
	syncAtHome.Handle(server, s.takePieceFromAbroad)
	setAtHome.Handle(server, func(ctx context.Context, set fromAbroad) (state.Result, error) {
		if s.Replica.View().Homed[set.Limit] == nil {
			return state.Result{Refusal: state.Elsewhere}, nil
		}
		return s.commitHere(replica.WithNote(replica.WithActor(ctx, set.By), set.Why), &set.SetOverride)
	})
}
