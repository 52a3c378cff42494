package state

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Backup returns a snapshot for another cluster to restore. It leaves out what is this
// one's alone: the key to its reservations, and its ties to other regions.
//
// A member that has logged all its use counts as having released its partitions. The
// others remain as owners, whom the restore finds lost.
func (m *Machine) Backup(logged map[MemberID]bool) (*Snapshot, error) {
	s, err := m.Snapshot()
	if err != nil {
		return nil, err
	}
	v := s.View().draft(s.View().Index, s.View().At)
	for p := range v.Owners {
		if logged[v.Owners[p].Owner] {
			v.Owners[p].Owner = ""
		}
	}
	v.Members = slices.DeleteFunc(v.Members, func(m Member) bool { return v.Owned(m.ID) == 0 })
	v.Founding, v.Banned, v.Abroad = Founding{Region: v.Region}, nil, nil
	s.head.Saver = fingerprint(s.View().Cluster)
	s.head.View, s.head.Committed = v, nil
	return s, nil
}

func fingerprint(cluster string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(cluster))) }

// View returns the view that s was taken under.
func (s *Snapshot) View() *View { return s.head.View }

// Outdated reports whether another policy, or a restore, may have reached the shards since
// s was taken. The log's replay mends that for a replica, and nothing does for a backup.
func (s *Snapshot) Outdated() bool {
	s.machine.mu.Lock()
	defer s.machine.mu.Unlock()
	return s.machine.View().Policies.Number != s.View().Policies.Number
}

// Holdings counts the records and overrides that are the region's own, and not copies.
func (m *Machine) Holdings() (records, overrides int) {
	v := m.View()
	for key, o := range v.Overrides() {
		if o.At(v.At) != nil && v.owns(key.Limit) {
			overrides++
		}
	}
	for p := range m.shards {
		records += m.shards[p].owned(v)
	}
	return records, overrides
}

func (s *Shard) owned(v *View) (records int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(v.Homed) == 0 {
		return s.records.Len()
	}
	for slot := range bucket.Slot(s.records.Len()) {
		if v.owns(s.records.Key(slot).Limit) {
			records++
		}
	}
	return records
}
