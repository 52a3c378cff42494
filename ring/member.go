package ring

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/memberlist"
)

// Member is what a node says of itself.
type Member struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Region string `json:"region"`
	// Incarnation grows each time that the process of this ID starts.
	Incarnation uint64 `json:"inc"`
	// Cluster is the ID of the node's region. It is empty until the node has chosen or learnt it.
	Cluster string `json:"cluster,omitempty"`
	// Joined says that no leader may admit the node but that of its Cluster.
	Joined bool `json:"joined,omitempty"`
	// Fresh says that the node has no log yet. The first release never says so: its nodes
	// have a log exactly when they are Joined.
	Fresh bool `json:"fresh,omitempty"`
	// FoundedMillis is when this node founded its cluster, since the Unix epoch, and Founders
	// how many nodes that took. Both are zero on every other node.
	FoundedMillis int64 `json:"founded,omitempty"`
	Founders      int   `json:"founders,omitempty"`
	// These are IDs of other clusters with the region's name. Replaces is the one that the
	// node's was recovered from, Precedes one that is a second founding of the node's, and
	// Yields one for whose sake the node's has stopped deciding.
	Replaces string `json:"replaces,omitempty"`
	Precedes string `json:"precedes,omitempty"`
	Yields   string `json:"yields,omitempty"`
	PeerAddr string `json:"peer"`
	// Version is its build's, and Protocols the oldest and newest that it speaks to peers.
	Version   string `json:"version,omitempty"`
	Protocols [2]int `json:"protocols"`
	// Bears is the highest feature level that it can bear, and Holds says that it keeps its
	// region's level from rising.
	Bears int  `json:"bears,omitempty"`
	Holds bool `json:"holds,omitempty"`
	// Leasing says that it may yet have use of a lease to report, which a drain waits for.
	Leasing bool `json:"leasing,omitempty"`
	// GossipAddr is filled in by this package.
	GossipAddr string `json:"-"`
}

// The longest name of a node and of a region, in bytes. All that a node says of
// itself has to fit in the 512 that memberlist carries.
const (
	maxNameBytes   = 128
	maxRegionBytes = 64
	// maxLateBytes is the room kept for what a node learns after it starts. It never
	// has both FoundedMillis and Replaces, nor both Precedes and Yields.
	maxLateBytes = 128
)

// check refuses a member that might ever outgrow memberlist's limit, past which
// it panics.
func (m Member) check() error {
	switch {
	case len(m.Name) > maxNameBytes:
		return fmt.Errorf("the node's name has %d bytes, and may have at most %d", len(m.Name), maxNameBytes)
	case len(m.Region) > maxRegionBytes:
		return fmt.Errorf("the region's name has %d bytes, and may have at most %d", len(m.Region), maxRegionBytes)
	}
	m.Cluster, m.Joined, m.Fresh, m.FoundedMillis, m.Founders = "", false, false, 0, 0
	m.Replaces, m.Precedes, m.Yields, m.Leasing = "", "", "", false
	if len(m.meta())+maxLateBytes > memberlist.MetaMaxSize {
		return fmt.Errorf("the names %q and %q are too long to gossip together", m.Name, m.Region)
	}
	return nil
}

func (m Member) meta() []byte {
	meta, _ := json.Marshal(m) // strings, numbers and booleans always encode
	return meta
}

// gossipName is new for each process. Memberlist refuses a name that it knows
// at another address, and containers come back with new addresses.
func (m Member) gossipName() string { return fmt.Sprintf("%s.%d", m.ID, m.Incarnation) }

// roster follows memberlist's events. Memberlist's own list is no use: it hands
// out pointers to state that it goes on changing, and deadlocks in a callback.
type roster struct {
	mu     sync.Mutex
	self   Member            // what this node wants to say
	byName map[string]Member // what has been said, by gossipName
}

func (r *roster) NotifyJoin(n *memberlist.Node) { r.NotifyUpdate(n) }

func (r *roster) NotifyUpdate(n *memberlist.Node) {
	var m Member
	if err := json.Unmarshal(n.Meta, &m); err != nil || m.ID == "" {
		return // another program's gossip
	}
	m.GossipAddr = n.Address()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byName[n.Name] = m
}

func (r *roster) NotifyLeave(n *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byName, n.Name)
}

func (r *roster) NodeMeta(int) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.self.meta()
}

// Nothing travels by gossip but what the members say of themselves.
func (*roster) NotifyMsg([]byte)                {}
func (*roster) GetBroadcasts(int, int) [][]byte { return nil }
func (*roster) LocalState(bool) []byte          { return nil }
func (*roster) MergeRemoteState([]byte, bool)   {}

// setSelf changes what this node says, except for who and where it is.
func (r *roster) setSelf(m Member) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.ID, m.Incarnation, m.GossipAddr = r.self.ID, r.self.Incarnation, r.self.GossipAddr
	if size := len(m.meta()); size > memberlist.MetaMaxSize {
		return fmt.Errorf("it takes %d bytes, and gossip carries %d", size, memberlist.MetaMaxSize)
	}
	r.self = m
	return nil
}

// updatePending reports whether memberlist has yet to take up the last setSelf.
func (r *roster) updatePending() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return string(r.byName[r.self.gossipName()].meta()) != string(r.self.meta())
}

// members returns the newest incarnation of each ID, in order of name.
func (r *roster) members() []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	newest := make(map[string]Member, len(r.byName))
	for _, m := range r.byName {
		if m.Incarnation >= newest[m.ID].Incarnation {
			newest[m.ID] = m
		}
	}
	newest[r.self.ID] = r.self
	return slices.SortedFunc(maps.Values(newest), func(a, b Member) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.ID, b.ID))
	})
}

// has reports whether a member is alive at a gossip address.
func (r *roster) has(addr string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.byName {
		if m.GossipAddr == addr {
			return true
		}
	}
	return false
}
