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

	shards    [bucket.Partitions]Shard
	records   atomic.Int64
	restoring atomic.Bool

	// mu orders entries and restores, and guards the rest.
	mu       sync.Mutex
	applying Index
	// noteworthy says that the entry has something for other regions, and edits what it has
	// yet to do to the shards. Each shard takes an entry's changes as one.
	noteworthy bool
	edits      map[bucket.Partition][]func(*Shard)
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
	m.tell(0)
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
	m.applying, m.noteworthy, m.edits = index, false, nil
	before := m.View()
	result, err := m.apply(entry)
	if err != nil {
		m.broken = fmt.Errorf("entry %d of the log: %w", index, err)
		return Result{}, m.broken
	}
	result.Index = index
	m.applied.Store(uint64(index))
	if v := m.View(); m.noteworthy || v.Policies != before.Policies || v.overrides != before.overrides || max(v.Regrouped, v.Turned) == index {
		m.tell(index)
	}
	return result, nil
}

func (m *Machine) apply(entry []byte) (Result, error) {
	at, proposal, err := open(entry)
	if err != nil {
		return Result{}, err
	}
	if v := m.View(); v.Level() >= Level2 {
		at = max(at, v.At) // The region's time never runs backwards.
	}
	switch kind, body := proposal[0], proposal[1:]; kind {
	case kindCommit:
		return m.commit(at, body)
	case kindReport:
		return m.report(at, body)
	case kindCommand:
		var c Command
		if err := decodeJSON(body, &c); err != nil {
			return Result{}, err
		}
		v := m.View().draft(m.applying, at)
		refusal, err := m.command(v, &c)
		if err != nil {
			return Result{}, err
		}
		if v.Policies != m.View().Policies || v.Raised != m.View().Raised {
			v.tellLimits()
		}
		if v.Policies != m.View().Policies || v.Regrouped == v.Index {
			v.retune()
		}
		for id := range m.committed {
			if v.Member(id) == nil {
				delete(m.committed, id)
			}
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

// Secede makes the replica the state of a new cluster with no members, in which
// every owner was lost at the given time. It is not an entry: it is for a copy
// that is about to become the snapshot of a recovered region.
func (m *Machine) Secede(cluster string, at bucket.Instant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.View().draft(m.View().Index, max(at, m.View().At))
	var allowances map[bucket.LimitID]bucket.Units
	for i := range v.Members {
		for id, allowance := range v.Policies.allowances(v.Members[i].Ceiling) {
			if allowances == nil {
				allowances = map[bucket.LimitID]bucket.Units{}
			}
			if v.owns(id) {
				allowances[id] = max(allowances[id], allowance)
			}
		}
	}
	// Entries that this replica never got may have given any partition an owner.
	for p := range m.shards {
		epoch := m.shards[p].secede(v.Owners[p].Epoch, v.At, allowances)
		v.Owners[p], v.Turning[p] = Ownership{Epoch: epoch + 1}, false
	}
	v.Cluster, v.Members, v.Opened = cluster, nil, false
	m.upload = nil
	clear(m.committed)
	m.publish(v)
}

// secede records a loss that covers every record, and returns its epoch.
func (s *Shard) secede(epoch Epoch, at bucket.Instant, allowances map[bucket.LimitID]bucket.Units) Epoch {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot := range bucket.Slot(s.records.Len()) {
		epoch = max(epoch, *s.records.Note(slot))
	}
	for id, allowance := range allowances {
		s.addLoss(id, loss{epoch, bucket.Loss{At: at, Allowance: allowance}})
	}
	// The new cluster's entries may reuse the indexes of ones that it never had.
	s.index = 0
	return epoch
}
