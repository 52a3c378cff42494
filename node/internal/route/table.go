package route

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// Table says whom to ask about each partition: the owner with the highest epoch that
// this node or any peer has seen. It only directs; the one asked checks its own term.
type Table struct {
	mu     sync.Mutex
	routes atomic.Pointer[routes]
}

type routes struct {
	owners peer.Owners
	// changed is when each last changed, on the monotonic clock.
	changed [bucket.Partitions]time.Duration
}

// NewTable returns a table with no owners.
func NewTable(now time.Duration) *Table {
	t, r := &Table{}, &routes{}
	for p := range r.changed {
		r.changed[p] = now
	}
	t.routes.Store(r)
	return t
}

// Merge takes whatever is newer in owners.
func (t *Table) Merge(owners *peer.Owners, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.routes.Load()
	next := old
	for p, o := range owners {
		if o.Epoch <= old.owners[p].Epoch {
			continue
		}
		if next == old {
			next = new(*old)
		}
		next.owners[p], next.changed[p] = o, now
	}
	t.routes.Store(next)
}

// Owners returns the table as it stands. The pointer changes when the table does.
func (t *Table) Owners() *peer.Owners { return &t.routes.Load().owners }

// Owner returns whom to ask about a partition, or nothing.
func (t *Table) Owner(p bucket.Partition) state.MemberID { return t.routes.Load().owners[p].Owner }
