package state

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Lane is a share of the audit trail. Each drops its own oldest entries, so a flood of one kind of
// change cannot push out another.
type Lane int

// The lanes. Their values are stored.
const (
	// RegionLane has the changes to the main policy, tokens and nodes, and the saves and restores.
	RegionLane Lane = iota
	// LimitLane has those under one limit: overrides, grants, resets and freezes.
	LimitLane
	// RefundLane has the refunds.
	RefundLane
	// PartLane has the changes to parts of the policy, which a team can make with a token that is
	// confined to its own limits.
	PartLane

	lanes
)

// A lane keeps entries for AuditAge, and up to LaneBytes of them.
const (
	AuditAge  = 400 * 24 * time.Hour
	LaneBytes = 8 << 20
)

func (l Lane) String() string { return [lanes]string{"region", "limits", "refunds", "parts"}[l] }

// Lane returns the lane that keeps e.
func (e *AuditEntry) Lane() Lane {
	switch {
	case e.Action == ActionRefund:
		return RefundLane
	case e.Limit != "":
		return LimitLane
	case e.Target != "" && strings.HasPrefix(string(e.Action), "policy "):
		return PartLane
	}
	return RegionLane
}

// Trail is a region's audit trail as of one moment. It never changes.
type Trail [lanes]TrailLane

// TrailLane is what one lane keeps.
type TrailLane struct {
	// Entries are in order, oldest first.
	Entries []*AuditEntry `json:"entries,omitempty"`
	// DroppedUntil is the time of the newest entry that has been dropped, or zero.
	DroppedUntil bucket.Instant `json:"dropped_until,omitempty"`
}

func atPosition(e *AuditEntry, p AuditPosition) int { return e.Position().Compare(p) }

func byPosition(a, b *AuditEntry) int { return atPosition(a, b.Position()) }

// Before yields the entries before a position, newest first.
func (t Trail) Before(p AuditPosition) iter.Seq[*AuditEntry] {
	return func(yield func(*AuditEntry) bool) {
		var rest [lanes][]*AuditEntry
		for l := range t {
			end, _ := slices.BinarySearchFunc(t[l].Entries, p, atPosition)
			rest[l] = t[l].Entries[:end]
		}
		for {
			var newest *AuditEntry
			var from int
			for l, entries := range rest {
				if n := len(entries); n > 0 && (newest == nil || byPosition(entries[n-1], newest) > 0) {
					newest, from = entries[n-1], l
				}
			}
			if newest == nil || !yield(newest) {
				return
			}
			rest[from] = rest[from][:len(rest[from])-1]
		}
	}
}

// check finds what would break a trail that was read from a snapshot.
func (t *Trail) check() error {
	for _, lane := range t {
		if slices.Contains(lane.Entries, nil) || !slices.IsSortedFunc(lane.Entries, byPosition) {
			return fmt.Errorf("%w: the audit trail", ErrDamaged)
		}
	}
	return nil
}

// Trail returns the audit trail. It is empty at level 1.
func (m *Machine) Trail() Trail {
	m.trail.mu.Lock()
	defer m.trail.mu.Unlock()
	t := m.trail.Trail
	for l := range t {
		t[l].Entries = slices.Clip(t[l].Entries)
	}
	return t
}

// trailKeeper is a Machine's trail. It appends to a lane, slices its oldest entries off, or else
// copies it, so a Trail that was handed out shares its memory and is never disturbed.
type trailKeeper struct {
	mu sync.Mutex
	Trail
	// These follow from the Trail. latest is the time of its newest entry, and restored counts
	// those that came from backups.
	bytes    [lanes]int
	restored [lanes]int
	ids      map[AuditID]struct{}
	latest   bucket.Instant
}

// add keeps an entry, unless it is there already. Times rise strictly, so that a new entry is
// after every position that a reader has been given.
func (k *trailKeeper) add(e *AuditEntry, at bucket.Instant) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, repeated := k.ids[e.ID]; repeated {
		return
	}
	e.At = max(at, k.latest+1)
	e.clip()
	l := e.Lane()
	k.Trail[l].Entries = append(k.Trail[l].Entries, e)
	k.count(l, e)
	for k.bytes[l] > LaneBytes {
		k.drop(l, k.firstToGo(l))
	}
}

// firstToGo returns the place of the entry that a full lane drops: its oldest, but any from a backup
// before the region's own. Otherwise a file full of recent entries would push those out.
func (k *trailKeeper) firstToGo(l Lane) int {
	if k.restored[l] == 0 {
		return 0
	}
	return slices.IndexFunc(k.Trail[l].Entries, func(e *AuditEntry) bool { return e.Restored })
}

func (k *trailKeeper) count(l Lane, e *AuditEntry) {
	if k.ids == nil {
		k.ids = map[AuditID]struct{}{}
	}
	k.ids[e.ID] = struct{}{}
	k.bytes[l] += e.Bytes()
	if e.Restored {
		k.restored[l]++
	}
	k.latest = max(k.latest, e.At)
}

func (k *trailKeeper) drop(l Lane, i int) {
	lane := &k.Trail[l]
	e := lane.Entries[i]
	if i == 0 {
		lane.Entries = lane.Entries[1:]
	} else {
		lane.Entries = slices.Delete(slices.Clone(lane.Entries), i, i+1) // Readers have the old list.
	}
	lane.DroppedUntil = max(lane.DroppedUntil, e.At)
	k.bytes[l] -= e.Bytes()
	if e.Restored {
		k.restored[l]--
	}
	delete(k.ids, e.ID)
}

// expire drops the entries that are older than AuditAge.
func (k *trailKeeper) expire(now bucket.Instant) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for l := range lanes {
		for len(k.Trail[l].Entries) > 0 && now.Sub(k.Trail[l].Entries[0].At) > AuditAge {
			k.drop(l, 0)
		}
	}
}

// replace takes a snapshot's trail.
func (k *trailKeeper) replace(t Trail) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.Trail, k.bytes, k.restored, k.ids, k.latest = t, [lanes]int{}, [lanes]int{}, nil, 0
	for l := range lanes {
		for _, e := range t[l].Entries {
			k.count(l, e)
		}
	}
}

// bring adds the trail of another cluster's backup. A file says whatever its holder likes, so its
// entries are marked, and get only the room that the region's own leave.
func (k *trailKeeper) bring(saved Trail, now bucket.Instant) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for l := range lanes {
		lane := &k.Trail[l]
		lane.Entries = slices.Clone(lane.Entries) // Readers have the old order.
		lane.DroppedUntil = max(lane.DroppedUntil, min(saved[l].DroppedUntil, now))
		for _, e := range slices.Backward(saved[l].Entries) {
			if _, has := k.ids[e.ID]; has {
				continue
			}
			e.At, e.Restored = min(e.At, now), true
			e.clip()
			if k.bytes[l]+e.Bytes() > LaneBytes {
				lane.DroppedUntil = max(lane.DroppedUntil, e.At)
				break
			}
			lane.Entries = append(lane.Entries, e)
			k.count(l, e)
		}
		slices.SortFunc(lane.Entries, byPosition)
	}
}
