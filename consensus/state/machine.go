package state

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
)

// Machine is one replica of a region's state. It is safe for concurrent use.
type Machine struct {
	view    atomic.Pointer[View]
	applied atomic.Uint64
	changed chan struct{}
	news    atomic.Pointer[news]
	trail   trailKeeper

	prepared preparations

	shards    [bucket.Partitions]Shard
	records   atomic.Int64
	restoring atomic.Bool
	deltas    deltaCounts

	// mu orders entries and restores, and guards the rest.
	mu       sync.Mutex
	applying Index
	// hasNews says that the entry being applied has something for other regions.
	hasNews bool
	// edits has what that entry has yet to do to each shard. A shard takes them under one lock,
	// so that a snapshot has all of them or none.
	edits map[bucket.Partition][]func(*Shard)
	// parts has those of the commit being applied, by partition. Its slices serve one after another.
	parts [bucket.Partitions][]Part
	// committed has each member's last commit. It changes too often for the View.
	committed map[MemberID]Sequence
	upload    *upload
	// broken is the entry that could not be read. None is applied after it.
	broken error
}

// NewMachine returns the state before the first entry.
func NewMachine() *Machine {
	m := &Machine{changed: make(chan struct{}, 1), committed: map[MemberID]Sequence{}}
	for p := range m.shards {
		m.shards[p].count = &m.records
	}
	m.view.Store(&View{Policies: &Policies{}, overrides: &overrides{}})
	m.announce(0)
	return m
}

// View returns the latest view. The shards are no older than it.
func (m *Machine) View() *View { return m.view.Load() }

// Changed signals its one reader that there is a new view.
func (m *Machine) Changed() <-chan struct{} { return m.changed }

// Applied returns the last entry that was applied.
func (m *Machine) Applied() Index { return Index(m.applied.Load()) }

// Shard returns a partition's buckets.
func (m *Machine) Shard(p bucket.Partition) *Shard { return &m.shards[p] }

// Records returns how many buckets have a record.
func (m *Machine) Records() int { return int(m.records.Load()) }

func (m *Machine) publish(v *View) {
	m.view.Store(v)
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// Apply applies a committed entry, unless it has been applied before. After an
// error the replica is no longer the region's, and must not be used.
func (m *Machine) Apply(index Index, entry []byte) (Result, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken != nil || index <= m.Applied() {
		return Result{Index: index, Refusal: Stale}, m.broken
	}
	m.applying, m.hasNews, m.edits = index, false, nil
	before := m.View()
	result, err := m.apply(entry)
	if err != nil {
		m.broken = fmt.Errorf("entry %d of the log: %w", index, err)
		return Result{}, m.broken
	}
	result.Index = index
	m.applied.Store(uint64(index))
	if v := m.View(); m.hasNews || v.Policies != before.Policies || v.overrides != before.overrides || max(v.Regrouped, v.Turned) == index {
		m.announce(index)
	}
	return result, nil
}

func (m *Machine) apply(entry []byte) (Result, error) {
	at, proposal, err := openEntry(entry)
	if err != nil {
		return Result{}, err
	}
	if v := m.View(); v.Level() >= Level2 {
		at = max(at, v.At) // The region's time never runs backwards.
	}
	switch kind, body := proposal[0], proposal[1:]; kind {
	case kindCommit, kindFollowing:
		return m.commit(at, Commit(proposal))
	case kindReport:
		return m.report(at, body)
	case kindUsage:
		return m.reportUsage(at, body)
	case kindCommand:
		c, err := m.prepared.command(proposal)
		if err != nil {
			return Result{}, err
		}
		v := m.View().draft(m.applying, at)
		refusal, err := m.command(v, c)
		if err != nil {
			return Result{}, err
		}
		for p, edits := range m.edits {
			s := &m.shards[p]
			s.change(m.applying, func() {
				for _, edit := range edits {
					edit(s)
				}
			})
		}
		m.publish(v)
		return Result{Refusal: refusal, Revision: v.Policies.Number}, nil
	}
	return Result{}, ErrNewerFormat
}

func (m *Machine) edit(p bucket.Partition, f func(*Shard)) {
	if m.edits == nil {
		m.edits = map[bucket.Partition][]func(*Shard){}
	}
	m.edits[p] = append(m.edits[p], f)
}

func (m *Machine) editAll(f func(*Shard)) {
	for p := range bucket.Partition(bucket.Partitions) {
		m.edit(p, f)
	}
}
