package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// electionTimeout is drawn from up to twice this: a quarter of a term, so that
	// the owners outlive the loss of a leader.
	electionTimeout = state.Term / 8
	// commitNotice is how soon an idle follower hears of a commit, within twice it.
	commitNotice = 25 * time.Millisecond
	// maxAppends is how many proposals a leader has in flight: a few for each member.
	maxAppends = 8 * state.MaxMembers
	// trailingEntries stay after a snapshot, for a follower that is a little behind.
	trailingEntries = 512
)

// Errors of Append. Any other means that the entry may yet be committed.
var (
	ErrNotLeader = errors.New("this member is not the leader")
	ErrBusy      = errors.New("the leader has too many proposals in flight")
)

// Config is what a Group needs of its node.
type Config struct {
	Dial Dialer
	// Now returns the time that the voters agree on, and a monotonic clock.
	Now func() (bucket.Instant, time.Duration)
	// KnowsTime, if set, reports whether Now has been held against the other voters' clocks. A
	// leader stamps nothing until then: the region's time could not come back from a fast clock.
	KnowsTime func() bool
	// Candidates returns the running nodes that belong in this region.
	Candidates  func() []Candidate
	RemoveAfter time.Duration
	// Fail is told, maybe more than once, that the replica cannot go on.
	Fail   func(error)
	Logger *slog.Logger
}

// Server is a member of the Raft group.
type Server struct {
	ID    state.MemberID
	Voter bool
}

// Group is one member's part in its region's Raft group.
type Group struct {
	Config
	dir       *Dir
	self      state.MemberID
	raft      *raft.Raft
	fsm       *fsm
	transport *transport

	// futures has a token for each call into Raft that has yet to return.
	futures chan struct{}
	// submitted has the entries that wait for their batch.
	submitted chan submission
	// appending is a lock that is held while Raft has a batch.
	appending chan struct{}
	// ctx ends when the group begins to close, and stopped once Raft has answered what it will.
	ctx     context.Context
	stopped chan struct{}
	loops   sync.WaitGroup
}

// Start starts the group of the member that dir belongs to. Its replica already has every entry that the
// last run had applied, so a node that starts cut off has a policy, and knows what was exhausted.
func Start(dir *Dir, cfg Config) (*Group, error) {
	g := &Group{Config: cfg, dir: dir, self: dir.Process().ID, futures: make(chan struct{}, maxAppends)}
	g.submitted, g.appending, g.stopped = make(chan submission, maxAppends), make(chan struct{}, 1), make(chan struct{})
	g.fsm = &fsm{machine: dir.machine, store: dir.store, fail: cfg.Fail, log: cfg.Logger}

	streams := newStreams(g.self, cfg.Dial)
	g.ctx = streams.ctx
	g.transport = &transport{streams: streams, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streams, Timeout: rpcTimeout, MaxPool: 2, Logger: raftLogger(cfg.Logger), MsgpackUseNewTimeFormat: true,
		MaxRPCsInFlight: 1, // no pipeline: commits are grouped before they get here
	})}
	var err error
	g.raft, err = raft.NewRaft(raftConfig(g.self, cfg.Logger), g.fsm, &logCache{LogStore: dir.store}, dir.store, dir.snapshots, g.transport)
	if err != nil {
		g.transport.Close()
		return nil, damaged(dir.path, err)
	}
	g.transport.setWanted(g.replicatesTo)
	go g.appendSubmitted()
	return g, nil
}

// Run starts the work that calls on Config.Candidates.
func (g *Group) Run() {
	g.loops.Go(g.compact)
	g.loops.Go(g.endTerms)
	g.loops.Go(g.manageMembers)
}

func raftConfig(self state.MemberID, log *slog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger = raft.ServerID(self), raftLogger(log)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	c.CommitTimeout, c.MaxAppendEntries, c.TrailingLogs = commitNotice, 32, trailingEntries
	c.SnapshotThreshold = math.MaxUint64 // compact goes by bytes
	c.NoSnapshotRestoreOnStart = true    // OpenDir has done it
	c.BatchApplyCh = true                // so that a batch is queued whole before Raft looks
	c.ShutdownOnRemove, c.NoLegacyTelemetry = false, true
	return c
}

// Machine returns the replica.
func (g *Group) Machine() *state.Machine { return g.fsm.machine }

// Accept takes over a connection that another member's Dialer made.
func (g *Group) Accept(conn net.Conn) { g.transport.streams.offer(conn) }

// Joined reports whether this member has ever been part of a group.
func (g *Group) Joined() bool { return g.raft.LastIndex() > 0 }

// Found forms a new group of voters, among them this member. The others learn of
// it when they are asked for their votes.
func (g *Group) Found(founders []state.MemberID) error {
	var c raft.Configuration
	for _, id := range founders {
		c.Servers = append(c.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	return g.await(g.ctx, func() raft.Future { return g.raft.BootstrapCluster(c) })
}

// Leader returns who is believed to lead, or nothing.
func (g *Group) Leader() state.MemberID {
	_, id := g.raft.LeaderWithID()
	return state.MemberID(id)
}

// Servers returns the group as this member last heard of it.
func (g *Group) Servers() []Server {
	var servers []Server
	for _, s := range g.raft.GetConfiguration().Configuration().Servers {
		servers = append(servers, Server{ID: state.MemberID(s.ID), Voter: s.Suffrage == raft.Voter})
	}
	return servers
}

// Has reports whether a member is in the group, as this one last heard of it.
func (g *Group) Has(id state.MemberID) bool {
	return slices.ContainsFunc(g.Servers(), func(s Server) bool { return s.ID == id })
}

func (g *Group) replicatesTo(id raft.ServerID, term uint64) bool {
	return g.leads() == term && g.Has(state.MemberID(id))
}

// leads returns the Raft term that this member leads in, or zero.
func (g *Group) leads() uint64 {
	if term := g.raft.CurrentTerm(); g.raft.State() == raft.Leader {
		return term
	}
	return 0
}

// Announce tells the followers now of what has been committed, at the cost of an empty entry.
// Otherwise they hear with the next one, or after commitNotice.
func (g *Group) Announce(ctx context.Context) {
	_ = g.await(ctx, func() raft.Future { return g.raft.Barrier(rpcTimeout) }) // They still hear later.
}

// await waits for a call into Raft, but only as long as ctx lasts: Raft's own
// timeouts cover just the queueing.
func (g *Group) await(ctx context.Context, call func() raft.Future) error {
	if g.ctx.Err() != nil {
		return ErrNotLeader
	}
	select {
	case g.futures <- struct{}{}:
	default:
		return ErrBusy
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-g.futures }()
		done <- call().Error()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// every runs f at intervals until the group closes.
func (g *Group) every(interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-ticker.C:
			f()
		}
	}
}

// Close stops the group without a word to the others.
func (g *Group) Close() error {
	g.transport.Close()
	g.dir.store.mute()
	g.loops.Wait()

	// A future that Raft has yet to answer when it shuts down hangs for ever. Cut
	// off, a leader steps down within its lease and fails them all.
	g.awaitBatch()
	giveUp := time.NewTimer(rpcTimeout)
	defer giveUp.Stop()
	for taken := 0; taken < maxAppends; taken++ {
		select {
		case g.futures <- struct{}{}:
		case <-giveUp.C:
			taken = maxAppends
		}
	}
	close(g.stopped)
	if err := g.raft.Shutdown().Error(); err != nil {
		return fmt.Errorf("stopping Raft: %w", err)
	}
	g.noteApplied()
	return nil
}
