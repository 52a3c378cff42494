package state

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/wire"
)

// A snapshot is this line, the format as one byte, then blocks that each start
// with their length as eight bytes: a head in JSON, and one for each partition.
const snapshotMagic = "varco snapshot\n"

// errRaised gives up a snapshot whose later shards may be in a newer format than it states.
var errRaised = errors.New("the region's feature level rose while the snapshot was written")

type snapshotHead struct {
	Applied   Index                 `json:"applied"`
	View      *View                 `json:"view"`
	Committed map[MemberID]Sequence `json:"committed"`
	Revisions []Revision            `json:"revisions"`
	Missed    []Revision            `json:"missed,omitempty"`
	Overrides []*SetOverride        `json:"overrides"`
	// Syncs has the syncs of overrides that are under way, and the last that ended.
	Syncs []*overrideSync `json:"syncs,omitempty"`
	// OldChanges has what the limits went through before the oldest of Revisions.
	OldChanges map[bucket.LimitID]*bucket.OldChanges `json:"old_changes,omitempty"`
	// Trail is the audit trail.
	Trail Trail `json:"trail,omitzero"`
	// Saver is, in a backup, the fingerprint of the cluster that numbered its reports.
	Saver string `json:"saver,omitempty"`
}

// Snapshot is a machine's state, ready to be written while the machine goes on.
//
// Only the head is fixed when it is taken. Each shard is copied when its turn
// comes, with the index that it had reached, so a snapshot neither stalls the log
// nor doubles the memory.
type Snapshot struct {
	machine *Machine
	head    snapshotHead
}

// Snapshot returns the state as of the last entry.
func (m *Machine) Snapshot() (*Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.upload != nil {
		return nil, ErrUploading
	}
	head := snapshotHead{Applied: m.Applied(), View: m.View(), Committed: maps.Clone(m.committed), Trail: m.Trail()}
	return &Snapshot{machine: m, head: head}, m.broken
}

// Write writes s to w.
func (s *Snapshot) Write(w io.Writer) error {
	head := s.head
	for _, f := range features {
		if f.save != nil {
			f.save(&head)
		}
	}
	block, err := json.Marshal(head)
	if err != nil {
		return err
	}
	if _, err := w.Write(append([]byte(snapshotMagic), byte(head.View.Level()))); err != nil {
		return err
	}
	err = writeBlock(w, block)
	for p := 0; p < bucket.Partitions && err == nil; p++ {
		block = s.machine.shards[p].encode(block[:0])
		err = writeBlock(w, block)
	}
	if err == nil && s.machine.View().Level() != head.View.Level() {
		return errRaised
	}
	return err
}

// Restore replaces the machine's state with a snapshot's, or on an error leaves
// it as it was.
func (m *Machine) Restore(from io.Reader) error {
	r := bufio.NewReader(from)
	head, err := readHead(r)
	if err != nil {
		return fmt.Errorf("the snapshot: %w", err)
	}
	shards := make([]contents, bucket.Partitions)
	for p := range shards {
		block, err := readBlock(r)
		if err == nil {
			err = shards[p].decode(block)
		}
		if err != nil {
			return fmt.Errorf("the snapshot: %w: partition %d: %w", ErrDamaged, p, err)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if head.Applied < m.Applied() {
		return nil // The entries since are committed too, and nothing may go back.
	}
	m.restoring.Store(true)
	defer m.restoring.Store(false)
	for p := range shards {
		s := &m.shards[p]
		s.mu.Lock()
		s.counting(func() { s.contents = shards[p] })
		s.mu.Unlock()
	}
	m.upload = nil
	clear(m.committed)
	maps.Copy(m.committed, head.Committed)
	m.trail.replace(head.Trail)
	m.publish(head.View)
	m.applied.Store(uint64(head.Applied))
	m.announce(head.Applied)
	return nil
}

func readHead(r io.Reader) (*snapshotHead, error) {
	start := make([]byte, len(snapshotMagic)+1)
	if _, err := io.ReadFull(r, start); err != nil || string(start[:len(snapshotMagic)]) != snapshotMagic {
		return nil, fmt.Errorf("%w: it does not start as one", ErrDamaged)
	}
	if err := checkFormat(int(start[len(snapshotMagic)])); err != nil {
		return nil, err
	}
	block, err := readBlock(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	v := &View{}
	head := &snapshotHead{View: v}
	if err := decodeJSON(block, head); err != nil {
		return nil, err
	}
	head.View = v // A null in its place must not leave it nil.
	for _, f := range features {
		if f.load == nil {
			continue
		}
		if err := f.load(head); err != nil {
			return nil, err
		}
	}
	return head, nil
}

func noEmptyLimit[T any](m map[bucket.LimitID]*T) error {
	if slices.Contains(slices.Collect(maps.Values(m)), nil) {
		return fmt.Errorf("%w: a limit is empty", ErrDamaged)
	}
	return nil
}

func writeBlock(w io.Writer, block []byte) error {
	if err := binary.Write(w, binary.BigEndian, int64(len(block))); err != nil {
		return err
	}
	_, err := w.Write(block)
	return err
}

// readBlock allocates as the bytes come, so a wrong length costs nothing.
func readBlock(r io.Reader) ([]byte, error) {
	var size int64
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	block, err := io.ReadAll(io.LimitReader(r, size))
	if err == nil && int64(len(block)) != size {
		err = io.ErrUnexpectedEOF
	}
	return block, err
}

func (s *Shard) encode(to []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	to = wire.Int(wire.Int(to, s.index), s.records.Len())
	var b bucket.Bucket
	for slot := range bucket.Slot(s.records.Len()) {
		s.records.Load(slot, &b)
		to = wire.Bucket(wire.Int(wire.Key(to, s.records.Key(slot)), *s.records.Note(slot)), &b)
	}
	to = wire.Int(to, len(s.losses))
	for id, losses := range s.losses {
		to = wire.Int(wire.Hash(to, id), len(losses))
		for _, l := range losses {
			to = wire.Int(wire.Int(wire.Int(to, l.epoch), l.At), l.Allowance)
		}
	}
	if !s.usage.Empty() {
		to = s.usage.Append(wire.Int(to, usageMark))
	}
	for _, reports := range s.reported {
		for i := range reports {
			to = appendUsage(wire.Int(to, reports[i].ID), &reports[i].Usage)
		}
	}
	return to
}

func (c *contents) decode(block []byte) error {
	r := wire.Read(block)
	c.index = Index(r.Int())
	c.journal.from = c.index
	for range r.Len() {
		key, written, b := r.Key(), Epoch(r.Int()), r.Bucket()
		c.putRecord(key, &b, written)
	}
	for range r.Len() {
		id := bucket.LimitID(r.Hash())
		for range r.Len() {
			c.addLoss(id, loss{Epoch(r.Int()), bucket.Loss{At: r.Instant(), Allowance: r.Units()}})
		}
	}
	for r.More() {
		if id := ReportID(r.Int()); id == usageMark {
			c.usage = usage.ReadBook(&r)
		} else {
			c.addReport(Reported{ID: id, Usage: readUsage(&r)})
		}
	}
	return r.End()
}
