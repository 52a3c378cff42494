// Package owner decides for the partitions that this node owns.
//
// It is the shell around promise.Term, promise.Tenure and promise.Ledger, which have the rules.
// It adds two of its own:
//
//  1. A check that waits for a commit holds its units, and gives them back if none comes.
//  2. A bucket leaves the table only when the replica would give the same one back.
//
// Locks are taken in the order of the partitions, then a shard's. The waiters' lock
// is never held with another.
package owner

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// Config is what an Owner needs of its node.
type Config struct {
	Self    state.Process
	Machine *state.Machine
	Now     clock.Source
	// Propose appends to the log. After an error, the proposal may yet be committed.
	Propose func(context.Context, state.Proposal) (state.Result, error)
	// Patience is the longest that a check waits for a commit.
	Patience   time.Duration
	MaxBuckets int
}

// Owner holds the buckets of this node's partitions.
type Owner struct {
	Config
	view       atomic.Pointer[state.View]
	term       atomic.Pointer[promise.Term]
	partitions [bucket.Partitions]partition

	// unrecorded counts the buckets that have no record, and overflows the draws on
	// overflow buckets.
	unrecorded, overflows atomic.Int64
	room                  room
	accounts              bucket.Accounts

	committer committer
	waiters   waiters
	settled   settledHolds
	queues    queues

	// Commits times the rounds that had records, and Waits the ops that waited for one.
	Commits, Waits meter.Histogram
	FailedWaits    atomic.Uint64
}

// New returns an owner of nothing.
func New(cfg Config) *Owner {
	o := &Owner{Config: cfg}
	o.view.Store(cfg.Machine.View())
	o.term.Store(new(promise.Term))
	for p := range o.partitions {
		o.partitions[p].id, o.partitions[p].shard = bucket.Partition(p), cfg.Machine.Shard(bucket.Partition(p))
	}
	o.committer.work, o.committer.urgent, o.waiters.crowded = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	return o
}

// View returns the view that o decides under.
func (o *Owner) View() *state.View { return o.view.Load() }

// Placement says who should own each partition.
type Placement [bucket.Partitions]state.MemberID

// Follow takes up the partitions that a view gives this node, drops the ones it
// does not, and starts to hand over those that should be another's, or nobody's.
func (o *Owner) Follow(v *state.View, placement *Placement) {
	before := o.view.Swap(v)
	if before.Owners != v.Owners {
		o.Recount()
	}
	running := v.Running(o.Self) != nil
	for i := range o.partitions {
		p, owned := &o.partitions[i], v.Owners[i]
		p.mu.Lock()
		if next, isNew := p.Following(running && owned.Owner == o.Self.ID, owned.Epoch); isNew {
			o.reset(p, next)
		}
		if p.Phase == promise.Serving {
			o.noteSyncs(p, v)
			o.foldReports(p, v)
		}
		p.successor, p.unwanted = placement[i], placement[i] != o.Self.ID || v.Turning[i]
		if p.Phase != promise.Foreign && p.unwanted {
			p.busy.Store(true)
			signal(o.committer.urgent)
		}
		p.mu.Unlock()
	}
	o.followQueues(before, v)
	if v.Policies.Number != o.Flushed() {
		signal(o.committer.work)
	}
}

// Renewed extends the term from when a renewal was sent. The view that accepted it
// must have been followed first, since it may also have taken partitions away.
func (o *Owner) Renewed(sent clock.Reading) { o.term.Store(new(promise.TermFrom(sent))) }

// InTerm reports whether o may decide.
func (o *Owner) InTerm(now clock.Reading) bool { return o.term.Load().Covers(now) }

// Flushed returns the latest revision under whose allowances all that is unlogged
// fits.
func (o *Owner) Flushed() state.RevisionNumber {
	return state.RevisionNumber(o.committer.flushed.Load())
}

// Buckets returns how many buckets the node has, as a replica and as an owner.
func (o *Owner) Buckets() int { return o.Machine.Records() + int(o.unrecorded.Load()) }

// Overflows returns how many draws have gone to overflow buckets.
func (o *Owner) Overflows() int64 { return o.overflows.Load() }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
