package member

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/node/internal/regions"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/ring"
)

// follower is what the goroutine that follows the log remembers between looks.
type follower struct {
	*Member
	view *state.View
	// placement is the placement over eligible, which is worked out only when that changes.
	placement owner.Placement
	eligible  []state.Member
	announced *peer.Owners
	// cluster is the one that they were announced for.
	cluster string
	// homes has the other regions that checks go to.
	homes []bucket.Region
	// needed is when each region last was a home. Its streams stay open for a term after that,
	// for the checks in flight.
	needed    map[bucket.Region]time.Duration
	peers     map[state.MemberID]bool
	described ring.Member
	// liveAt is when this member's term first began.
	liveAt time.Duration
}

func (m *Member) follow(ctx context.Context) {
	f := &follower{Member: m, needed: map[bucket.Region]time.Duration{}}
	ticker := time.NewTicker(2 * tick)
	defer ticker.Stop()
	for {
		now, servers := m.Now(), m.Group.Servers()
		if v := m.Group.Machine().View(); v != f.view {
			f.take(v, now)
		}
		f.connect(servers, now)
		f.survey(servers, now)
		f.claimUnowned(servers, now)
		f.observeOwners(now)
		select {
		case <-ctx.Done():
			return
		case <-m.Group.Machine().Changed():
		case <-ticker.C:
		}
	}
}

// take acts on a new view. The owner comes first: the view may take partitions away, which must
// stop before a renewal in the same view extends the term. It may also give some, which must be
// served before the routing table sends checks here.
func (f *follower) take(v *state.View, now clock.Reading) {
	FollowTime(v, f.Agreement, f.Now)
	f.place(v)
	f.Owner.Follow(v, &f.placement)
	f.accept(v)
	if f.view == nil || f.view.Regrouped != v.Regrouped {
		f.homes = regions.Homes(v)
		f.Leases.Homes.Keep(f.homes)
		f.Remote.Dial(f.homes, now.Mono)
	}
	if f.view == nil || f.view.Owners != v.Owners {
		f.Routes.Merge(&v.Owners, now.Mono)
	}
	f.view = v
	if f.liveAt == 0 && f.Joined() {
		f.liveAt = now.Mono
	}
}

// FollowTime keeps a node's time from falling behind a view's. That waits for level 2, since
// an older member would go by its clock alone.
func FollowTime(v *state.View, a *clock.Agreement, now clock.Source) {
	if v.Level() >= state.Level2 {
		a.Logged(v.At, now())
	}
}

// place has the ring propose an owner for each partition. It goes by names, so a
// member that is replaced gets the same partitions.
func (f *follower) place(v *state.View) {
	eligible := slices.DeleteFunc(slices.Clone(v.Members), func(m state.Member) bool { return !m.Eligible() })
	if slices.EqualFunc(eligible, f.eligible, func(a, b state.Member) bool { return a.ID == b.ID && a.Name == b.Name }) {
		return
	}
	var names []string
	for i := range eligible {
		names = append(names, eligible[i].Name)
	}
	f.eligible, f.placement = eligible, owner.Placement{}
	for p, i := range ring.Place(names, bucket.Partitions) {
		f.placement[p] = eligible[i].ID
	}
}

// connect keeps the streams, and what this node tells others, in step with the view.
func (f *follower) connect(servers []consensus.Server, now clock.Reading) {
	owners := f.Routes.Owners()
	peers := map[state.MemberID]bool{}
	for _, s := range servers {
		peers[s.ID] = true
	}
	for i := range f.view.Members {
		peers[f.view.Members[i].ID] = true
	}
	for p := range owners {
		if id := owners[p].Owner; id != "" && owners[p] != f.view.Owners[p] {
			peers[id] = true
		}
	}
	for _, home := range f.homes {
		f.needed[home] = now.Mono
	}
	maps.DeleteFunc(f.needed, func(_ bucket.Region, last time.Duration) bool { return now.Mono-last > state.Term })
	// The leader follows every region, and the others need only the homes.
	if leads := f.Group.Leader() == f.Self.ID; leads || len(f.needed) > 0 {
		for region, nodes := range regions.Nodes(f.view, f.Gossip.Members()) {
			_, needed := f.needed[region]
			for i := 0; i < len(nodes) && (leads || needed); i++ {
				peers[nodes[i].ID] = true
			}
		}
	}
	if !maps.Equal(peers, f.peers) {
		f.Mesh.SetPeers(peers)
		f.peers = peers
	}
	if owners != f.announced || f.cluster != f.view.Cluster {
		f.Mesh.Announce(owners)
		f.announced, f.cluster = owners, f.view.Cluster
	}
	if self := f.describe(); self != f.described {
		f.Gossip.Update(self)
		f.described = self
	}
}

// survey holds the wall clock against the voters'.
func (f *follower) survey(servers []consensus.Server, now clock.Reading) {
	var s clock.Survey
	leader := f.Group.Leader()
	for _, server := range servers {
		if !server.Voter {
			continue
		}
		s.Voters++
		var origin bucket.Instant
		if server.ID == f.Self.ID {
			origin = now.Origin()
		} else if heard := f.Mesh.Link(server.ID).Heard(now.Mono); heard != nil {
			origin = heard.Origin
		}
		if origin != 0 {
			s.Origins = append(s.Origins, origin)
		}
		if server.ID == leader {
			s.Leader = origin
		}
	}
	f.Agreement.Update(s)
	if s.Leader != 0 {
		f.surveyed.Store(true)
	}
}

// claimUnowned asks for the partitions that have no owner and fall to this member.
func (f *follower) claimUnowned(servers []consensus.Server, now clock.Reading) {
	v := f.view
	if !f.Owner.InTerm(now) || !v.Opened && len(f.eligible) < len(servers) && now.Mono-f.liveAt < foundersWait {
		return
	}
	claim := state.Claim{Process: f.Self}
	for p := range bucket.Partition(bucket.Partitions) {
		if v.Owners[p].Owner == "" && f.placement[p] == f.Self.ID {
			claim.Partitions = append(claim.Partitions, p)
		}
	}
	if len(claim.Partitions) > 0 {
		select {
		case f.claims <- claim:
		default:
		}
	}
}

// observeOwners times each partition's outage, by which its leases shrink.
func (f *follower) observeOwners(now clock.Reading) {
	inReach := map[state.MemberID]bool{f.Self.ID: f.Owner.InTerm(now)}
	for id := range f.peers {
		if heard := f.Mesh.Link(id).Heard(now.Mono); heard != nil {
			inReach[id] = heard.InTerm
		}
	}
	for p, o := range f.Routes.Owners() {
		f.Leases.Outages.Observe(bucket.Partition(p), inReach[o.Owner], now)
	}
	for _, home := range f.homes {
		outages := f.Leases.Homes.Of(home)
		for p, o := range f.Remote.Table(f.view, home).Owners() {
			outages.Observe(bucket.Partition(p), inReach[o.Owner], now)
		}
	}
}
