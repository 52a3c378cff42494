// Package replica is what every feature needs of its node: the region's state as this node has it,
// the region's time, and a way to change that state through the log.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
)

const (
	// commandLimit bounds an operator's change: an election, then a commit.
	commandLimit = 2 * state.Term
	// Courtesy bounds a wait that is only for others' sake, such as for peers to see a change.
	Courtesy = state.Term / 2
	// MaxNoteBytes bounds an operator's note on a revision or an override.
	MaxNoteBytes = 256
)

// Health is whether a node is fit to answer, and to change anything.
type Health interface {
	// Answering returns an ErrNotReady until the node knows enough to answer checks.
	Answering() error
	// InTouch reports whether the replica was current at some moment within the given time.
	InTouch(within time.Duration) bool
	// DiskFault returns why the last write to the log failed, or nil.
	DiskFault() error
}

// Replica is one node's access to its region's state. It is safe for concurrent use.
type Replica struct {
	Health
	Self   state.Process
	Name   string
	Region bucket.Region

	Machine *state.Machine
	// View returns the view that the node decides under. The Machine's may be a moment newer.
	View      func() *state.View
	Proposer  *Proposer
	Now       clock.Source
	Agreement *clock.Agreement
	// Running ends when the node closes.
	Running context.Context
	Logger  *slog.Logger
}

// Time returns the region's time, which holds even if this node's own clock is off.
func (r *Replica) Time() bucket.Instant { return r.Agreement.Time(r.Now()) }

// Lead returns how far the region's time is ahead of its clocks, after they have stepped back.
// Operators give and read times by the clocks, so an expiry moves by it on its way in and out.
func (r *Replica) Lead() time.Duration { return r.Agreement.Lead(r.Now()) }

// ClockTime returns the time that the region's clocks show.
func (r *Replica) ClockTime() time.Time { return r.Time().Add(-r.Lead()).Time() }

// Policy returns the policy in force, or nil before the first.
func (r *Replica) Policy() *policy.Policy { return r.View().Policies.Current }

// Leads reports whether this node is its region's leader.
func (r *Replica) Leads() bool { return r.Proposer.Log.Leader() == r.Self.ID }

// Stale reports whether the node is cut off from a majority of its region.
func (r *Replica) Stale() bool { return !r.InTouch(state.Term) }

// Select returns the bucket that some attributes name under a limit of the policy in force.
func (r *Replica) Select(limit string, attrs []bucket.Attribute) (bucket.Draw, error) {
	if err := r.Answering(); err != nil {
		return bucket.Draw{}, err
	}
	p := r.Policy()
	if p == nil {
		return bucket.Draw{}, fail.NoPolicy()
	}
	return p.Select(limit, attrs)
}

// Writable refuses a change while the node is cut off.
func (r *Replica) Writable() error {
	if !r.Stale() {
		return nil
	}
	if err := r.Answering(); err != nil {
		return err
	}
	if err := r.DiskFault(); err != nil {
		return fail.Unchanged(fail.Unavailable("this node cannot write to its data directory (%w), so administration is read-only here", err))
	}
	return fail.Unchanged(fail.Unavailable("this node is cut off from a majority of its region, so administration is read-only here"))
}

// commit puts a command in the log, and returns once View shows it.
func (r *Replica) commit(ctx context.Context, c state.Command) (state.Result, error) {
	if err := r.Writable(); err != nil {
		return state.Result{}, err
	}
	proposal := r.Prepared(ctx, c)
	limited, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	result, err := r.Proposer.Propose(limited, proposal)
	for err == nil && r.View().Index < result.Index {
		if !clock.Sleep(limited, 2*time.Millisecond) {
			err = errors.New("the change is in the log, but this node has yet to see it")
		}
	}
	switch {
	case result.Refusal == state.Unreadable:
		return result, fail.Unchanged(fail.Unavailable("the leader cannot read this change, so it must run an older version"))
	case result.Refusal == state.Early:
		return result, fail.Unchanged(fail.Unavailable("the leader has yet to see the region's feature level rise"))
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, ctx.Err()
	case errors.Is(err, ErrNoLeader):
		err = fail.Unchanged(err)
	}
	return result, fail.Unavailable("%w", err)
}

// CatchUp reports whether the replica came to have all that was committed before the call. It has
// once it shows a renewal that was sent since.
func (r *Replica) CatchUp() bool {
	called := r.Now().Mono
	return r.Await(state.Term, func(*state.View) bool { return r.InTouch(r.Now().Mono - called) })
}

// Await reports whether a condition came to hold within a limit. It gives up as soon as the node
// is out of touch with a majority, since nothing can change then.
func (r *Replica) Await(limit time.Duration, holds func(*state.View) bool) bool {
	deadline := r.Now().Mono + limit
	for !holds(r.View()) {
		if r.Now().Mono >= deadline || !r.InTouch(state.Term*3/4) {
			return false
		}
		if !clock.Sleep(r.Running, 5*time.Millisecond) {
			return false
		}
	}
	return true
}
