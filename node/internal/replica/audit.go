package replica

import (
	"context"
	"errors"

	"github.com/varco-limiter/varco/consensus/state"
)

// ErrUnaudited is a mistake in the program: an operator's change that was given to Command.
var ErrUnaudited = errors.New("this command needs an entry in the audit trail, so it must go through Replica.Change")

type actorKey struct{}

// WithActor returns a context whose changes the audit trail puts down to an actor.
func WithActor(ctx context.Context, by state.Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, by)
}

// Actor returns who makes the changes of ctx. Send it with a change that another node commits, and
// there put it back with WithActor.
func (r *Replica) Actor(ctx context.Context) state.Actor {
	by, _ := ctx.Value(actorKey{}).(state.Actor)
	if by.Node == "" {
		by.Node, by.Region = r.Name, r.Region
	}
	return by
}

// Change puts an operator's change in the log together with its entry in the audit trail, and
// returns once View shows it. The entry says what is done, and Change adds by whom. A command that
// is refused leaves no entry, and at level 1 none does.
//
// An error without ErrUnchanged leaves it in doubt whether the change was made. To send it again
// then, give the entry the same ID both times.
func (r *Replica) Change(ctx context.Context, c state.Command, entry state.AuditEntry) (state.Result, error) {
	if r.Machine.View().Level() < state.Level2 {
		return r.commit(ctx, c)
	}
	if entry.ID == 0 {
		entry.ID = state.NewAuditID()
	}
	entry.By = r.Actor(ctx)
	c.Audit = &entry
	return r.commit(ctx, c)
}

// Record puts an entry in the audit trail for something that changes no state.
func (r *Replica) Record(ctx context.Context, entry state.AuditEntry) error {
	if r.Machine.View().Level() < state.Level2 {
		return nil
	}
	_, err := r.Change(ctx, state.Command{}, entry)
	return err
}

// Command is Change for the few commands that have no place in the audit trail, and refuses any other.
func (r *Replica) Command(ctx context.Context, c state.Command) (state.Result, error) {
	if !routine(c) {
		return state.Result{}, ErrUnaudited
	}
	return r.commit(ctx, c)
}

// routine reports whether a command is the region's own work, or only prepares a change.
func routine(c state.Command) bool {
	switch {
	case c.Tune != nil:
		return c.Tune.Freeze == nil
	case c.Warn != nil:
		return true
	case c.Upload != nil:
		return true
	case c.Sync != nil:
		return !c.Sync.Last()
	}
	return false
}
