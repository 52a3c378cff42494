package owner

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/promise"
)

const (
	// entryBytes is the size past which a round starts another entry.
	entryBytes = 256 << 10
	// partHeaderBytes is about what a part takes in an entry, besides its records.
	partHeaderBytes = 10
)

// A round is everything that was due at one moment, in one entry or several.
type round struct {
	// number says which waiters it answers.
	number uint64
	began  clock.Reading
	*gathered
	// budget is how many more buckets a handover or a flush may look at. Each round
	// does only so much of those, because checks wait behind it.
	budget int
	// more says that work was left for the next round.
	more bool
	// flushed is the revision that is flushed once the round is committed.
	flushed state.RevisionNumber

	// ahead is the round that is still in flight while this one is gathered, if any.
	ahead *round
	// mayBeFollowed says that another round may be sent before this one is answered.
	mayBeFollowed bool
	// covered is sent by key, for the partition that a round behind this one last asked about.
	covered   map[bucket.Key]bucket.Units
	coveredIn bucket.Partition

	done    chan outcome
	abandon context.CancelFunc
}

// gathered is what a round has. Its slices serve one round after another.
type gathered struct {
	parts []state.Part
	sent  []sent
	// records has the bytes of all the parts' records.
	records []byte
}

var spareGathered = sync.Pool{New: func() any { return new(gathered) }}

func (g *gathered) recycle() {
	clear(g.parts)
	*g = gathered{parts: g.parts[:0], sent: g.sent[:0], records: g.records[:0]}
	spareGathered.Put(g)
}

// sent is one record in a round, and the unlogged units that it covers.
type sent struct {
	key   bucket.Key
	units bucket.Units
	// audited is the last entry of the audit trail that goes with it, if any.
	audited auditNumber
}

// covers returns how many of a bucket's unlogged units r has.
func (r *round) covers(key bucket.Key) bucket.Units {
	if p := key.Subject.Partition(); r.covered == nil || r.coveredIn != p {
		r.noteCovered(p)
	}
	return r.covered[key]
}

// noteCovered fills covered for one partition. A round is gathered in the order of the
// partitions, and the one behind it has few of the same buckets.
func (r *round) noteCovered(p bucket.Partition) {
	if r.covered == nil {
		r.covered = map[bucket.Key]bucket.Units{}
	}
	clear(r.covered)
	r.coveredIn = p
	i, _ := slices.BinarySearchFunc(r.sent, p, func(s sent, p bucket.Partition) int { return cmp.Compare(s.key.Subject.Partition(), p) })
	for ; i < len(r.sent) && r.sent[i].key.Subject.Partition() == p; i++ {
		if s := &r.sent[i]; s.units > 0 {
			r.covered[s.key] = s.units
		}
	}
}

// gather adds a partition's due records to a round, and its release if that is due.
func (o *Owner) gather(p *partition, r *round) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy.Store(false)
	if p.Phase == promise.Foreign || p.Phase == promise.Released {
		return
	}
	release := o.prepareRelease(p, r, r.began)
	if len(p.dirty) == 0 && !release && !p.hasUsageDue() {
		return
	}
	if release {
		p.bases = state.Bases{} // No record can be sent again after a release, so the last ones are whole.
	}
	part := r.newPart(p)
	for _, key := range p.dirty {
		if part.Size() >= entryBytes {
			r.addPart(&part)
			part = r.newPart(p)
		}
		slot, _ := p.table.Find(key)
		o.addRecord(&part, p, slot)
		r.markSent(key, p.table.Note(slot), p.audit.attach(key, &part))
	}
	p.dirty = p.dirty[:0]
	r.gatherUsage(p, &part)
	if release {
		part.Release, part.Heir = true, p.successor
	}
	r.addPart(&part)
}

// newPart starts a part whose records go into the room that is left in g's buffer.
func (g *gathered) newPart(p *partition) state.Part {
	return state.Part{Partition: p.id, Epoch: p.Epoch, Records: g.records[len(g.records):]}
}

// addPart ends one. If its records did not fit there, the buffer grows for the next round's.
func (g *gathered) addPart(part *state.Part) {
	g.parts, g.records = append(g.parts, *part), append(g.records, part.Records...)
}

func (r *round) markSent(key bucket.Key, ledger *promise.Ledger, audited auditNumber) {
	var ahead, covered bucket.Units
	if ledger.Sending() {
		ahead = r.ahead.covers(key)
	}
	*ledger, covered = ledger.Sent(ahead)
	r.sent = append(r.sent, sent{key, covered, audited})
}

// encode returns the entries of a round that has been gathered.
func (o *Owner) encode(r *round) (entries []state.Commit) {
	c := &o.committer
	for parts := r.parts; len(parts) > 0; {
		c.sequence++
		entry := slices.Grow(state.NewCommit(o.Self, c.sequence), entrySize(parts))
		if r.ahead != nil {
			entry = entry.Following()
		}
		for ; len(parts) > 0 && len(entry) < entryBytes; parts = parts[1:] {
			entry = entry.Add(&parts[0])
		}
		entries = append(entries, entry)
	}
	r.ahead = nil
	// A round behind several entries would overtake them, and one behind a release would repeat it.
	r.mayBeFollowed = len(entries) == 1 && !slices.ContainsFunc(r.parts, func(p state.Part) bool { return p.Release })
	return entries
}

// entrySize returns about how many bytes the next entry takes, of some parts that are left.
func entrySize(parts []state.Part) (size int) {
	for i := 0; i < len(parts) && size < entryBytes; i++ {
		size += parts[i].Size() + partHeaderBytes
	}
	return size
}

// disown stops the partitions of a round that the log says are no longer this node's, ahead of
// the view. Their waiters fail, and the others' need not.
func (o *Owner) disown(r *round, partitions []bucket.Partition) {
	for i := range r.parts {
		part := &r.parts[i]
		if !slices.Contains(partitions, part.Partition) {
			continue
		}
		p := &o.partitions[part.Partition]
		p.mu.Lock()
		if p.Epoch == part.Epoch {
			p.Phase, p.disowned = promise.Released, true
		}
		p.mu.Unlock()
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
				p.audit.logged(sent[0].key, sent[0].audited)
			} else {
				*ledger = ledger.Failed()
				p.bases.Forget(sent[0].key)
				o.markDirty(p, slot)
			}
		}
		o.accountUsage(p, &part, ok)
		if p.Epoch == part.Epoch && part.Release {
			p.busy.Store(!ok)
			if ok {
				p.Phase = promise.Released
			}
		}
		p.mu.Unlock()
	}
}
