// Package health says whether a node is ready, and what is degraded on it.
//
// A [Monitor] gathers facts from the node's other parts. [Startup] and [Condition] put those into
// words for an operator, and have no clock or lock.
package health

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/belong"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/member"
	"github.com/varco-limiter/varco/node/internal/notify"
	"github.com/varco-limiter/varco/node/internal/problem"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rollout"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/ring"
)

// overflowLasts is how long after its last use an overflow bucket is a problem.
const overflowLasts = 10 * time.Second

// Monitor watches one node. It is that node's replica.Health.
type Monitor struct {
	// Join and Founders are the node's join list and its bootstrap list.
	Join, Founders []string
	// HasPolicyFile says that the node must not answer before its region has a policy.
	HasPolicyFile bool

	Replica   *replica.Replica
	Dir       *consensus.Dir
	Group     *consensus.Group
	Gossip    *ring.Gossip
	Belonging *belong.Keeper
	Member    *member.Member
	Router    *route.Router
	// HasLeft reports whether the node was taken out of its region.
	HasLeft func() bool

	// These are on the monotonic clock.
	startedAt                 time.Duration
	answeringAt, overflowedAt atomic.Int64

	answering, wasReady, withdrawn atomic.Bool
}

// Start comes before any other call. A node that starts again answers at once from the state on
// its disk, if that is enough.
func (m *Monitor) Start(now clock.Reading) {
	m.startedAt = now.Mono
	m.answeringAt.Store(int64(now.Mono))
	m.answering.Store(m.knowsEnough())
}

func (m *Monitor) knowsEnough() bool {
	v := m.Replica.View()
	return v.Opened && !m.Belonging.Yielded() && (v.Policies.Current != nil || !m.HasPolicyFile)
}

// Answering implements replica.Health.
func (m *Monitor) Answering() error {
	if m.answering.Load() {
		return nil
	}
	return fail.NotReady("%s", m.startup().WaitingFor())
}

// InTouch implements replica.Health.
func (m *Monitor) InTouch(within time.Duration) bool { return m.Member.InTouch(within) }

// DiskFault implements replica.Health.
func (m *Monitor) DiskFault() error { return m.Dir.Fault() }

// Withdraw makes Ready fail from now on. The node still answers what it is asked.
func (m *Monitor) Withdraw() { m.withdrawn.Store(true) }

// Ready returns nil if callers should be sent to this node. For its first term it also waits to
// reach the owners, so that its first answers are not degraded without need.
func (m *Monitor) Ready() error {
	if m.withdrawn.Load() {
		return fail.NotReady("it is stopping")
	}
	if err := m.Answering(); err != nil || m.wasReady.Load() {
		return err
	}
	now := m.Replica.Now().Mono
	inService := m.Member.Joined() && m.reachesAll(m.Router.Table)
	if now-m.startedAt < state.Term && !inService {
		return fail.NotReady("it is getting back in touch with its region")
	}
	if now-time.Duration(m.answeringAt.Load()) < state.Term && !m.regionsMet() {
		return fail.NotReady("it is getting in touch with the other regions")
	}
	m.wasReady.Store(true)
	return nil
}

func (m *Monitor) reachesAll(t *route.Table) bool {
	return !slices.ContainsFunc(t.Owners()[:], func(o state.Ownership) bool { return !m.Router.Mesh.Reaches(o.Owner) })
}

// regionsMet reports whether this region and each other that gossip shows have heard from one
// another, and the owners of their limits are in reach.
func (m *Monitor) regionsMet() bool {
	v := m.Replica.View()
	homes := regions.Homes(v)
	for _, node := range m.Gossip.Members() {
		region := bucket.Region(node.Region)
		if region == m.Replica.Region {
			continue
		}
		if a := v.Abroad[region]; !a.Hears || !v.Policies.SameAs(a) {
			return false
		}
		if slices.Contains(homes, region) && !m.reachesAll(m.Router.Remote.Table(v, region)) {
			return false
		}
	}
	return true
}

// Problems has one for anything that is degraded.
func (m *Monitor) Problems() problem.List {
	r, seen := m.Replica, m.Gossip.Members()
	all := upgrade.ProtocolProblems(seen)
	if !m.answering.Load() {
		kind := "not ready"
		if m.Belonging.Yielded() {
			kind = "second founding" // a new kind, so that it is logged even if the node was never ready
		}
		all.Add(kind, "this node is not ready: %s", m.startup().WaitingFor())
		return all
	}
	if m.HasLeft() {
		all.Add("left", "this node has left its region, and is about to exit")
		return all
	}
	c := m.Condition()
	all = append(all, c.Problems()...)
	for _, stranger := range m.Belonging.Strangers(seen) {
		all.Add("stranger "+stranger.ID, "%s", stranger.Problem)
	}
	return slices.Concat(all, upgrade.LevelProblems(c.View, seen), regions.Problems(c.View, r.Region, r.Time(), c.Stale),
		rollout.Problems(c.View.Policies, r.Time()), notify.StatusOf(c.View, r.Time()).Problems(), usageProblems(r.Machine))
}

func (m *Monitor) startup() *Startup {
	r := m.Replica
	return &Startup{
		Self: r.Self.ID, Name: r.Name, Region: string(r.Region), Join: m.Join, Founders: m.Founders,
		View: r.View(), Seen: m.Gossip.Members(), SecretsDiffer: m.Gossip.SecretsDiffer(),
		Cluster: m.Belonging.Cluster(), Obstacle: m.Belonging.Obstacle(), DiskFault: m.Dir.Fault(),
		InGroup: m.Group.Joined(), Renewed: m.Member.Joined(), Refusal: m.Member.Refusal(), Leader: m.Group.Leader(),
	}
}

// Condition returns how the node stands now.
func (m *Monitor) Condition() *Condition {
	r, now, owner, leases := m.Replica, m.Replica.Now(), m.Router.Owner, m.Router.Leases
	outage := func(of *lease.Outages) Outage {
		partitions, longest := of.Over(m.Router.Patience, now)
		return Outage{partitions, longest}
	}
	overflowedAt := time.Duration(m.overflowedAt.Load())
	c := &Condition{
		Self: r.Self.ID, View: r.View(), DiskFault: m.Dir.Fault(), Stale: r.Stale(), Attendance: m.Attendance(),
		MoveFault: m.Dir.MoveFault(), UpkeepFault: m.Dir.UpkeepFault(),
		Skew: r.Agreement.Skew(now), Lead: r.Agreement.Lead(now),
		Outage: outage(&leases.Outages), HomeOutages: map[bucket.Region]Outage{},
		Overflowing: overflowedAt != 0 && now.Mono-overflowedAt < overflowLasts, Overflows: owner.Overflows(), MaxBuckets: owner.MaxBuckets,
	}
	for _, home := range regions.Homes(c.View) {
		if regions.Holds(c.View, home) {
			c.HomeOutages[home] = outage(leases.Homes.Of(home))
		}
	}
	return c
}

// Attendance returns the region's members as this node finds them now.
func (m *Monitor) Attendance() Attendance {
	return Attend(m.Replica.View(), m.Group.Servers(), m.Gossip.Members(), m.Router.Mesh.Reaches)
}

// Run lets the node answer once it can, and logs what changes, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var journal journal
	var overflows int64
	for interval := 10 * time.Millisecond; clock.Sleep(ctx, interval); {
		now := m.Replica.Now().Mono
		m.updateAnswering(now)
		if m.answering.Load() || m.Belonging.Yielded() {
			interval = 100 * time.Millisecond
		}
		if count := m.Router.Owner.Overflows(); count != overflows {
			overflows = count
			m.overflowedAt.Store(int64(now))
		}
		// A node that starts or stops has problems as a matter of course.
		settled := now-m.startedAt > state.Term && !m.withdrawn.Load()
		if settled && now-journal.at >= state.Term/4 {
			journal.update(m, now)
		}
	}
}

func (m *Monitor) updateAnswering(now time.Duration) {
	switch {
	case m.Belonging.Yielded():
		m.answering.Store(false)
	case !m.answering.Load() && m.Member.Joined() && m.Replica.View().Cluster != "" && m.knowsEnough():
		m.answeringAt.Store(int64(now))
		m.answering.Store(true)
	}
}

// journal is what was last logged, and when.
type journal struct {
	at       time.Duration
	problems problem.List
	leader   state.MemberID
}

// update logs each new leader. Having none for long is a problem, and logged as one.
func (j *journal) update(m *Monitor, now time.Duration) {
	problems := m.Problems()
	problems.LogChanges(j.problems, m.Replica.Logger)
	j.at, j.problems = now, problems
	if leader := m.Replica.View().Member(m.Group.Leader()); leader != nil && leader.ID != j.leader {
		j.leader = leader.ID
		m.Replica.Logger.Info("the region has a leader", "member", leader.Name)
	}
}
