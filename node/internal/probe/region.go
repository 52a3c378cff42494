package probe

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// The calls between members. Each may be repeated, but only the first end has the sightings.
var (
	beginOnPeer = rpc.Method[Mark, bool]{Kind: op.BeginProbe, Timeout: state.Term}
	endOnPeer   = rpc.Method[Mark, ended]{Kind: op.EndProbe, Timeout: state.Term, MaxAnswerBytes: 2 << 20}
)

type ended struct {
	WasOpen   bool
	Sightings []Sighting
}

// Service opens and closes probes on all of a region's members, through one of them.
type Service struct {
	Replica *replica.Replica
	Upgrade *upgrade.Tracker
	Peers   rpc.Client
	Watcher
}

// Findings is what a region saw of a probe.
type Findings struct {
	Sightings []Sighting
	// Unwatched names the members that did not watch throughout. A marked request may have
	// reached one of those.
	Unwatched []string
}

// Open starts a probe on every member in reach.
func (s *Service) Open(ctx context.Context) (Mark, error) {
	if err := s.Replica.Answering(); err != nil {
		return "", err
	}
	// A node of the first release would break its stream at a call that it does not know.
	if err := s.Upgrade.Require("a probe", state.Level2, upgrade.ThisRegion); err != nil {
		return "", err
	}
	mark := Mark(strings.ToLower(rand.Text()))
	if room := s.begin(mark); !room {
		return "", fail.Unavailable("%d probes are open already; each ends within %s", maxOpen, Lasts)
	}
	s.eachPeer(func(m state.Member) {
		_, _ = beginOnPeer.Call(ctx, s.Peers, m.ID, mark) // Close names a member that missed this.
	})
	return mark, nil
}

// Close ends a probe, and returns what the members saw of it.
func (s *Service) Close(ctx context.Context, mark Mark) (Findings, error) {
	if err := s.Upgrade.Require("a probe", state.Level2, upgrade.ThisRegion); err != nil {
		return Findings{}, err
	}
	var mu sync.Mutex
	var f Findings
	watched := false
	add := func(name string, e ended) {
		mu.Lock()
		defer mu.Unlock()
		watched = watched || e.WasOpen
		if !e.WasOpen {
			f.Unwatched = append(f.Unwatched, name)
		}
		for _, sighting := range e.Sightings {
			sighting.Node = name
			f.Sightings = append(f.Sightings, sighting)
		}
	}
	add(s.Replica.Name, s.ended(mark))
	s.eachPeer(func(m state.Member) {
		e, _ := endOnPeer.Call(ctx, s.Peers, m.ID, mark) // Without an answer, it was not open.
		add(m.Name, e)
	})
	if !watched {
		return Findings{}, fail.NotFound("no probe with that mark is open; one ends after %s", Lasts)
	}
	slices.Sort(f.Unwatched)
	slices.SortStableFunc(f.Sightings, func(a, b Sighting) int { return cmp.Compare(a.Node, b.Node) })
	return f, nil
}

func (s *Service) ended(mark Mark) (e ended) {
	e.Sightings, e.WasOpen = s.end(mark)
	return e
}

// eachPeer calls ask for all the other members at once, and waits.
func (s *Service) eachPeer(ask func(state.Member)) {
	var asks sync.WaitGroup
	for _, m := range s.Replica.View().Members {
		if m.ID != s.Replica.Self.ID {
			asks.Go(func() { ask(m) })
		}
	}
	asks.Wait()
}

// Register has a server take part in the probes that other members open.
func (s *Service) Register(server rpc.Server) {
	beginOnPeer.Handle(server, func(_ context.Context, mark Mark) (bool, error) { return s.begin(mark), nil })
	endOnPeer.Handle(server, func(_ context.Context, mark Mark) (ended, error) { return s.ended(mark), nil })
}
