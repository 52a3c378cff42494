// Package rig runs the core of one node for tests, with no socket, disk, gossip or Raft. Inside a
// synctest bubble, its minutes and days pass at once.
package rig

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/ring"
)

// Self is the process that a rig runs, in region Region.
var Self = state.Process{ID: "self", Incarnation: 1}

// Region is the name of a rig's region.
const Region = "roma"

// Node is the only member of a region, and owns every partition.
type Node struct {
	Log     *Log
	Disk    *Disk
	Replica *replica.Replica
	Owner   *owner.Owner
	Leases  *lease.Leases
	Router  *route.Router
	Upgrade *upgrade.Tracker
	// NotReady, if set, is what the node says in place of answering.
	NotReady error

	t         *testing.T
	tasks     sync.WaitGroup
	renewedAt atomic.Int64
}

// Run gives a test a node at the newest feature level, inside a synctest bubble. An empty policy
// leaves the region without one.
func Run(t *testing.T, policy string, test func(*testing.T, *Node)) {
	synctest.Test(t, func(t *testing.T) { test(t, Start(t, state.NewestLevel, policy)) })
}

// Start returns a node that runs until the test ends.
func Start(t *testing.T, level state.Level, policy string) *Node {
	n := assemble(t)
	claim, placement := &state.Claim{Process: Self}, new(owner.Placement)
	for p := range bucket.Partition(bucket.Partitions) {
		placement[p], claim.Partitions = Self.ID, append(claim.Partitions, p)
	}
	n.Log.Applied = func() {
		v := n.Log.Machine.View()
		n.Owner.Follow(v, placement)
		n.Router.Table.Merge(&v.Owners, n.Replica.Now().Mono)
	}
	n.Do(state.Command{Found: &state.Founding{Region: Region, Cluster: "cluster", Key: make([]byte, 32)}})
	n.renew(1)
	if level > state.Level1 {
		n.Do(state.Command{Raise: &state.Raise{To: level, Bearers: []state.Process{Self}}})
	}
	if policy != "" {
		n.SetPolicy(policy)
	}
	n.Do(state.Command{Claim: claim})
	n.Leases.InContact()

	n.Go(n.Owner.Commit)
	n.Go(n.Owner.Expire)
	n.Go(n.Leases.Guard)
	n.Go(func(ctx context.Context) { n.Leases.Report(ctx, func() bool { return !n.Replica.Stale() }) })
	n.Go(func(ctx context.Context) {
		for sequence := state.Sequence(2); clock.Sleep(ctx, state.Term/8); sequence++ {
			n.renew(sequence)
		}
	})
	t.Cleanup(n.tasks.Wait)
	return n
}

func assemble(t *testing.T) *Node {
	const patience, maxBuckets = 400 * time.Millisecond, 1 << 20
	n, now := &Node{t: t, Log: NewLog(), Disk: new(Disk)}, clock.System()
	agreement, proposer := clock.NewAgreement(now()), &replica.Proposer{Self: Self.ID, Log: n.Log, Peers: Peers{}.Client()}
	n.Owner = owner.New(owner.Config{
		Self: Self, Machine: n.Log.Machine, Now: now, Propose: proposer.Propose, Patience: patience, MaxBuckets: maxBuckets,
	})
	n.Leases = lease.New(lease.Config{
		Self: Self, Machine: n.Log.Machine, View: n.Owner.View, Now: now, Time: agreement.Time,
		Propose: proposer.Propose, Disk: n.Disk, MaxBuckets: maxBuckets,
	})
	n.Router = route.New(route.Config{
		Self: Self.ID, Table: route.NewTable(-time.Hour), Owner: n.Owner, Mesh: peer.NewMesh(peer.Config{Self: Self}), Leases: n.Leases,
		Now: now, Patience: patience,
	})
	n.Replica = &replica.Replica{
		Health: n, Self: Self, Name: string(Self.ID), Region: Region, Machine: n.Log.Machine, View: n.Owner.View,
		Proposer: proposer, Now: now, Agreement: agreement, Running: t.Context(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	n.Upgrade = &upgrade.Tracker{
		View: n.Owner.View, Servers: func() []consensus.Server { return nil }, Seen: func() []ring.Member { return nil },
	}
	return n
}

// Go runs a task until the test ends.
func (n *Node) Go(task func(context.Context)) { n.tasks.Go(func() { task(n.t.Context()) }) }

// Do applies a command that the log must accept.
func (n *Node) Do(c state.Command) {
	n.t.Helper()
	if result, err := n.Log.Apply(c.Proposal()); err != nil || result.Refusal != "" {
		n.t.Fatalf("the log refused %s: %q, %v", c.Proposal(), result.Refusal, err)
	}
}

// SetPolicy puts a policy in force.
func (n *Node) SetPolicy(source string) {
	n.t.Helper()
	p, err := policy.Parse([]byte(source))
	Must(n.t, err)
	set := &state.SetPolicy{Source: p.Source, Over: n.Replica.View().Policies.Number}
	if state.PolicyLevel(p) > state.Level1 {
		set.Compiled = p.Compiled()
	}
	n.Do(state.Command{Policy: set})
}

// AddMember adds a member that owns nothing, and that this node cannot reach.
func (n *Node) AddMember(name string) {
	n.t.Helper()
	n.Do(state.Command{Renew: &state.Renew{
		Process: state.Process{ID: state.MemberID(name), Incarnation: 1}, Contact: state.Contact{Name: name},
		Sequence: 1, Intent: state.Serving, Seen: n.Replica.View().At,
	}})
}

// CutOff parts the node from the log, and returns once its term has lapsed.
func (n *Node) CutOff() {
	n.Log.Fail(NoLeader)
	time.Sleep(state.Term + time.Millisecond)
}

// Reconnect undoes CutOff, and returns once the node has a term again.
func (n *Node) Reconnect() {
	n.Log.Fail(Healthy)
	time.Sleep(state.Term / 4)
}

func (n *Node) renew(sequence state.Sequence) {
	sent := n.Replica.Now()
	renew := &state.Renew{
		Process: Self, Contact: state.Contact{Name: n.Replica.Name}, Sequence: sequence, Intent: state.Serving,
		Seen: n.Replica.Time(), Flushed: n.Owner.Flushed(),
	}
	if member := n.Replica.View().Running(Self); member != nil {
		renew.TermsEnded = member.TermsEnded
	}
	if result, err := n.Log.Append(n.t.Context(), state.Command{Renew: renew}.Proposal()); err == nil && result.Refusal == "" {
		n.Owner.Renewed(sent)
		n.renewedAt.Store(int64(sent.Mono))
	}
}

// Answering implements replica.Health.
func (n *Node) Answering() error { return n.NotReady }

// InTouch implements replica.Health.
func (n *Node) InTouch(within time.Duration) bool {
	return n.Replica.Now().Mono-time.Duration(n.renewedAt.Load()) < within
}

// DiskFault implements replica.Health.
func (n *Node) DiskFault() error { return n.Disk.Fault() }

// Check decides a check of one unit for a user.
func (n *Node) Check(user string) (d bucket.Decision) {
	n.t.Helper()
	Must(n.t, n.Router.Decide(n.t.Context(), route.Ask{Kind: op.Check}, CheckOf(user), &d))
	return d
}

// Passes returns how many of so many checks for a user are allowed.
func (n *Node) Passes(user string, checks int) (passed int) {
	n.t.Helper()
	for range checks {
		if n.Check(user).Allowed {
			passed++
		}
	}
	return passed
}
