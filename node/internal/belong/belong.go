// Package belong keeps a node in one cluster, where several have its region's name and secret
// and gossip has brought them together.
//
// A cluster is one founding of a region, and has a random ID. A new node binds itself to that of
// the nodes which its own join list names, notes it on disk, and only then says so in gossip.
// Until then no leader admits it; from then on it deals with no other cluster.
//
// A founder that has lost its disk founds its region a second time. The first cluster's members
// can tell, and say so in gossip. The second then yields: it stops deciding, for good.
//
// None of this is in the log, so it holds at every feature level.
package belong

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

const (
	// chooseEvery is how often a node without a log looks around, and watchEvery one with.
	chooseEvery = 25 * time.Millisecond
	watchEvery  = 250 * time.Millisecond
)

// Config is what a Keeper needs of its node.
type Config struct {
	Self         state.MemberID
	Name, Region string
	// Founders are the names in the node's bootstrap list.
	Founders []string
	Disk     Disk
	Group    *consensus.Group
	// Time returns the time that the region agrees on.
	Time   func() bucket.Instant
	Logger *slog.Logger
}

// Keeper knows which cluster a node belongs to. It is safe for concurrent use.
type Keeper struct {
	Config

	mu     sync.Mutex
	record record
	// fed says that the cluster in the record has opened a Raft connection. Its log may then
	// arrive at any moment, so the choice is final.
	fed bool
	// awaited says that the nodes in sight have yet to found the region.
	awaited bool
	// torn is how many clusters the join list leads to, if that is several.
	torn     int
	precedes string
	// sought is the last other cluster that looked for one of its members at this address.
	sought string

	// These belong to Run.
	saved  string
	seats  seats
	warned bool
}

// New returns a keeper that knows what the data directory does.
func New(cfg Config) (*Keeper, error) {
	k := &Keeper{Config: cfg}
	var err error
	k.record, err = load(cfg.Disk)
	k.saved, k.seats = k.record.encode(), slices.Clone(k.record.Former)
	k.record.learn(k.view().Cluster)
	return k, err
}

func (k *Keeper) view() *state.View { return k.Group.Machine().View() }

// Cluster returns the ID of the node's cluster, or nothing while it has none.
func (k *Keeper) Cluster() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cluster()
}

// cluster prefers the log's word: a founder never chose, and a recovery changes the ID.
func (k *Keeper) cluster() string {
	if logged := k.view().Cluster; logged != "" {
		return logged
	}
	return k.record.Cluster
}

// Yielded reports whether the node's cluster has stopped deciding.
func (k *Keeper) Yielded() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.record.Yields != ""
}

// Admits reports whether a node of this region may connect, and if so takes it that it does.
//
// Founders speak before their cluster has an ID. A caller without one knows this node's random
// ID from its own log, so it is no stranger.
func (k *Keeper) Admits(from state.MemberID, cluster string, forRaft bool) bool {
	fellow := k.Group.Has(from)
	k.mu.Lock()
	defer k.mu.Unlock()
	switch own := k.cluster(); {
	case cluster == "":
		return true
	case own == "":
		return fellow
	case own != cluster:
		return false
	}
	k.fed = k.fed || forRaft
	return true
}

// Missed is told that a cluster of this region looked for another member at this node's address.
func (k *Keeper) Missed(cluster string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if cluster != "" && cluster != k.cluster() {
		k.sought = cluster
	}
}

// Found forms a new cluster of some founders, among them this node. From here on the node
// chooses no other, whose log would overwrite the one that it is about to write.
func (k *Keeper) Found(founders []state.MemberID) error {
	now := k.Time()
	k.mu.Lock()
	before, fed := k.record, k.fed
	if !fed {
		k.record = record{Founded: now, Founders: len(founders)}
	}
	k.mu.Unlock()
	if fed {
		return errors.New("a cluster has admitted this node")
	}
	err := k.Group.Found(founders)
	if err != nil && !k.Group.Joined() {
		k.mu.Lock()
		k.record = before
		k.mu.Unlock()
	}
	return err
}

// Describe adds where the node belongs to what it says of itself in gossip.
func (k *Keeper) Describe(self ring.Member) ring.Member {
	self.Fresh = !k.Group.Joined()
	k.mu.Lock()
	defer k.mu.Unlock()
	self.Cluster = k.cluster()
	// A leader of the first release admits whatever is not Joined, and a founder of that
	// release founds nothing beside a node that is.
	self.Joined = !self.Fresh || self.Cluster != "" || !k.awaited
	self.Replaces, self.Yields = k.record.Replaces, k.record.Yields
	if self.Yields == "" {
		self.Precedes = k.precedes
	}
	if k.record.Founders > 0 {
		self.FoundedMillis, self.Founders = k.record.Founded.Time().UnixMilli(), k.record.Founders
	}
	return self
}

// Run keeps the node's place until ctx ends. Served reports whether this process has ever been
// in touch with a majority of its cluster.
func (k *Keeper) Run(ctx context.Context, gossip *ring.Gossip, served func() bool) {
	for {
		v, pause := k.view(), watchEvery
		seen := slices.DeleteFunc(gossip.Members(), func(node ring.Member) bool { return node.Region != k.Region })
		if v.Cluster == "" {
			k.bind(gossip, k.neighbours(seen))
			pause = chooseEvery
		} else {
			k.watch(v, seen, served())
			k.warnOfFlags(v)
		}
		k.save()
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// neighbours returns the other nodes that have this region's name.
func (k *Keeper) neighbours(nodes []ring.Member) []ring.Member {
	return slices.DeleteFunc(slices.Clone(nodes), func(node ring.Member) bool { return node.Region != k.Region || node.ID == string(k.Self) })
}

// bind chooses a cluster. A node that was never admitted may choose again, since its cluster
// may have been recovered under a new ID, or its join list corrected.
func (k *Keeper) bind(gossip *ring.Gossip, seen []ring.Member) {
	s := sight{seen: seen}
	listed, vague := gossip.Listed()
	s.listed = k.neighbours(listed)
	s.vague = vague || len(listed) > len(s.listed)
	for _, node := range seen {
		if k.Group.Has(state.MemberID(node.ID)) {
			s.fellows = append(s.fellows, node)
		}
	}
	select {
	case <-gossip.Tried():
		s.tried = true
	default:
	}
	options := s.options()

	k.mu.Lock()
	k.awaited, k.torn = len(seen) > 0 && !slices.ContainsFunc(seen, HasLog), len(options)
	final := k.record.Founders > 0 && len(s.fellows) == 0 || k.record.Cluster != "" && (k.fed || k.Group.Joined())
	due := len(options) == 1 && options[0] != k.record.Cluster && !final
	if due {
		k.record.Cluster = "" // Nobody is admitted while the disk has the old choice or the new.
	}
	chosen := k.record
	k.mu.Unlock()
	if !due {
		return
	}
	chosen.Cluster = options[0]
	written := k.write(chosen.encode())
	k.mu.Lock()
	defer k.mu.Unlock()
	foundedMeanwhile := k.record.Founders != chosen.Founders
	if written && !foundedMeanwhile {
		k.record.Cluster = chosen.Cluster
	}
}

// watch looks for a second founding, on either side of it.
func (k *Keeper) watch(v *state.View, seen []ring.Member, served bool) {
	k.seats = k.seats.after(v)
	var precedes string
	// A node that comes back from a cluster long dead must not stop the one that followed it.
	if served {
		precedes = k.seats.secondFounding(v.Cluster, seen, k.Time())
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.record.learn(v.Cluster)
	k.precedes, k.record.Former = precedes, k.seats.former(v)
	if k.record.Yields != "" {
		return
	}
	sought := k.sought
	if k.record.Founders == 0 {
		sought = "" // Any node may get an address that another cluster had.
	}
	first := yieldsTo(v, seen, sought)
	if first != "" {
		k.record.Yields, k.record.Rejoin = first, addressesOf(first, seen)
	}
}

// save writes the record if it has changed. After a failure the next look tries again.
func (k *Keeper) save() {
	k.mu.Lock()
	text := k.record.encode()
	k.mu.Unlock()
	if text != k.saved {
		k.write(text)
	}
}

func (k *Keeper) write(text string) bool {
	err := k.Disk.WriteNote(noteName, text)
	if err != nil {
		k.Logger.Debug("cannot note which cluster this node belongs to", "error", err)
		return false
	}
	k.saved = text
	return true
}
