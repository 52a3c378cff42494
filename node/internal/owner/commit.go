package owner

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/promise"
)

const (
	// linger gathers the records that no check is waiting for. An entry costs about
	// as much as a thousand decisions, whatever its size.
	linger = 20 * time.Millisecond
	// retryAfter is the pause after a round that failed, or left work behind.
	retryAfter = 2 * time.Millisecond
	// entryBytes is the size past which a round starts another entry.
	entryBytes = 256 << 10
)

// committer is the state of the one goroutine that commits.
type committer struct {
	// work is signalled when a record falls due, and urgent when an op waits for one.
	urgent, work chan struct{}
	// stuckSince is when the first round began that has not ended well, on the
	// monotonic clock plus one; zero if there is none.
	stuckSince atomic.Int64
	// index is the entry of the last commit.
	index   atomic.Uint64
	flushed atomic.Uint64

	sequence state.Sequence
	flush    flush
}

// A round is everything that was due at one moment, in one entry or several.
type round struct {
	parts []state.Part
	sent  []sent
	// budget is how many more buckets a handover or a flush may look at. Each round
	// does only so much of those, because checks wait behind it.
	budget int
	// more says that work was left for the next round.
	more bool
}

// sent is one record in a round, and the unlogged units that it covers.
type sent struct {
	key   bucket.Key
	units bucket.Units
}

// failing reports whether commits have been stuck for longer than a check would
// wait, so that it need not.
func (o *Owner) failing(now clock.Reading) bool {
	since := o.committer.stuckSince.Load()
	return since != 0 && now.Mono-time.Duration(since-1) > o.Patience
}

// Commit commits what is due until ctx ends. One round is in flight at a time, and
// whatever falls due meanwhile makes the next: the busier the node, the larger the
// groups.
func (o *Owner) Commit(ctx context.Context) {
	c := &o.committer
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for again := false; ; {
		work, urgent := c.work, c.urgent
		timer.Stop()
		if again {
			work = nil
			timer.Reset(retryAfter)
			if c.stuckSince.Load() != 0 {
				urgent = nil
				timer.Reset(5 * retryAfter)
			}
		}
		for due := false; !due; {
			select {
			case <-ctx.Done():
				return
			case <-work:
				work = nil
				timer.Reset(linger)
			case <-urgent:
				due = true
			case <-timer.C:
				due = true
			}
		}
		again = o.commitRound(ctx)
	}
}

// commitRound reports whether another is needed.
func (o *Owner) commitRound(ctx context.Context) (again bool) {
	c := &o.committer
	now := o.Now()
	number := o.waiters.begin()
	r := round{budget: roundBudget}
	flushed := o.flushStep(&r)
	for i := range o.partitions {
		if p := &o.partitions[i]; p.busy.Swap(false) {
			o.gather(p, &r, now)
		}
	}

	c.stuckSince.CompareAndSwap(0, int64(now.Mono)+1)
	ok := o.send(ctx, r.parts)
	o.accountInRoom(&r, ok)
	if !ok {
		return true
	}
	c.stuckSince.Store(0)
	c.flushed.Store(uint64(flushed))
	o.finish(true, func(w *waiter) bool { return w.round <= number })
	if len(r.parts) > 0 {
		o.Commits.Add(o.Now().Mono-now.Mono, 1)
	}
	return r.more
}

// gather adds a partition's due records to a round, and its release if that is due.
func (o *Owner) gather(p *partition, r *round, now clock.Reading) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Phase == promise.Foreign || p.Phase == promise.Released {
		return
	}
	release := o.prepareRelease(p, r, now)
	if len(p.dirty) == 0 && !release {
		return
	}
	part := state.Part{Partition: p.id, Epoch: p.Epoch}
	for _, key := range p.dirty {
		if len(part.Records) >= entryBytes {
			r.parts, part.Records = append(r.parts, part), nil
		}
		slot, _ := p.table.Find(key)
		p.table.Load(slot, &p.spare)
		p.spare.MarkLogged()
		part.Records = state.AppendRecord(part.Records, &state.Record{Key: key, Bucket: p.spare.Recorded(), Folded: p.folded[key]})
		ledger, covered := p.table.Note(slot).Sent()
		*p.table.Note(slot) = ledger
		r.sent = append(r.sent, sent{key, covered})
	}
	p.dirty = p.dirty[:0]
	if release {
		part.Release, part.Heir = true, p.successor
	}
	r.parts = append(r.parts, part)
}

// send reports whether all of the parts are known to be committed.
func (o *Owner) send(ctx context.Context, parts []state.Part) bool {
	c := &o.committer
	for len(parts) > 0 {
		c.sequence++
		commit, n := state.NewCommit(o.Self, c.sequence), 0
		for ; n < len(parts) && len(commit) < entryBytes; n++ {
			commit = commit.Add(&parts[n])
		}
		attempt, cancel := context.WithTimeout(ctx, state.Term)
		result, err := o.Propose(attempt, state.Proposal(commit))
		cancel()
		if err != nil || result.Refusal != "" {
			return false
		}
		c.index.Store(uint64(result.Index))
		for _, part := range parts[:n] {
			if slices.Contains(result.Disowned, part.Partition) {
				o.disown(&part)
			}
		}
		parts = parts[n:]
	}
	return true
}

// disown stops a partition that the log says is no longer this node's, ahead of
// the view. Its waiters fail, and the others' need not.
func (o *Owner) disown(part *state.Part) {
	p := &o.partitions[part.Partition]
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Epoch == part.Epoch {
		p.Phase, p.disowned = promise.Released, true
	}
}

// account notes how a round ended. After a failure everything in it is due again,
// in a later commit that overtakes this one should it yet arrive.
func (o *Owner) account(r *round, ok bool) {
	sent := r.sent
	for _, part := range r.parts {
		p := &o.partitions[part.Partition]
		p.mu.Lock()
		for ; len(sent) > 0 && sent[0].key.Subject.Partition() == p.id; sent = sent[1:] {
			if p.Epoch != part.Epoch {
				continue
			}
			slot, _ := p.table.Find(sent[0].key)
			ledger := p.table.Note(slot)
			if ok {
				*ledger = ledger.Committed(sent[0].units)
				o.markLogged(p, ledger)
			} else {
				*ledger = ledger.Failed()
				o.markDirty(p, slot)
			}
		}
		if p.Epoch == part.Epoch && part.Release {
			p.busy.Store(!ok)
			if ok {
				p.Phase = promise.Released
			}
		}
		p.mu.Unlock()
	}
}
