package journal

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const maxAnswerBytes = 2 << 20

// The calls only read, and so may be repeated. Only a leader has streams to every other region, so
// another member asks through it. Each call allows for the waits of those behind it.
var (
	askMember = rpc.Method[Query, Excerpt]{Kind: op.ReadJournal, Timeout: searchLimit + time.Second, MaxAnswerBytes: maxAnswerBytes}
	askRegion = rpc.Method[question, []Answer]{Kind: op.GatherJournals, Timeout: searchLimit + 2*time.Second, MaxAnswerBytes: maxAnswerBytes}
	askLeader = rpc.Method[question, []Answer]{Kind: op.GatherJournals, Timeout: searchLimit + 3*time.Second}
)

type question struct {
	Region bucket.Region `json:"region"`
	Query  Query         `json:"query"`
}

// Answer is one node's excerpt, or why there is none.
type Answer struct {
	Region bucket.Region `json:"region"`
	// Node is empty if the whole region could not be asked.
	Node string `json:"node,omitempty"`
	// Failure is a clause for people to read, or empty.
	Failure string `json:"failure,omitempty"`
	Excerpt
}

const (
	outOfReach = "it is out of reach"
	tooSlow    = "it did not answer in time"
	neverHeard = "it has never been heard from"
	// A node of the first release would break its stream at a call that it does not know.
	tooEarly = "that needs feature level 2"
)

// Service searches every node's journal through one node.
type Service struct {
	Journal *Journal
	Replica *replica.Replica
	Peers   rpc.Client
	// Reaches reports whether this node has a working stream to another.
	Reaches func(state.MemberID) bool
}

// Gather returns an answer for each node of each region, in order of their names.
func (s *Service) Gather(ctx context.Context, q Query) ([]Answer, error) {
	if err := s.Replica.Answering(); err != nil {
		return nil, err
	}
	all := regions.Describe(s.Replica.View(), s.Replica.Region, s.Replica.Time())
	answers := make([][]Answer, len(all))
	var asks sync.WaitGroup
	for i, region := range all {
		asks.Go(func() { answers[i] = s.gather(ctx, question{region.Name, q}, s.Replica.Leads()) })
	}
	asks.Wait()
	return slices.Concat(answers...), ctx.Err()
}

// gather returns one region's answers. Another region is asked directly, or else through the leader.
func (s *Service) gather(ctx context.Context, ask question, directly bool) []Answer {
	failure := outOfReach
	switch v := s.Replica.View(); {
	case ask.Region == s.Replica.Region:
		return s.gatherHere(ctx, ask.Query)
	case regions.ContactWith(v, ask.Region, s.Replica.Time()) == regions.NeverHeard:
		failure = neverHeard
	case v.Level() < state.Level2 || v.LevelOf(ask.Region) < state.Level2:
		failure = tooEarly
	case directly:
		limited, cancel := context.WithTimeout(ctx, askRegion.Timeout)
		defer cancel()
		for _, peer := range v.Abroad[ask.Region].Peers {
			if !s.Reaches(peer.ID) {
				continue
			}
			if answers, err := askRegion.Call(limited, s.Peers, peer.ID, ask); err == nil {
				return answers
			}
		}
	default:
		if answers, err := askLeader.Call(ctx, s.Peers, s.Replica.Proposer.Log.Leader(), ask); err == nil {
			return answers
		}
	}
	return []Answer{{Region: ask.Region, Failure: failure}}
}

func (s *Service) gatherHere(ctx context.Context, q Query) []Answer {
	v := s.Replica.View()
	answers := make([]Answer, len(v.Members))
	var asks sync.WaitGroup
	for i, m := range v.Members {
		asks.Go(func() {
			answers[i] = Answer{Region: s.Replica.Region, Node: m.Name}
			answers[i].Excerpt, answers[i].Failure = s.ask(ctx, m.ID, q)
		})
	}
	asks.Wait()
	slices.SortFunc(answers, func(a, b Answer) int { return cmp.Compare(a.Node, b.Node) })
	return answers
}

func (s *Service) ask(ctx context.Context, member state.MemberID, q Query) (found Excerpt, failure string) {
	var err error
	switch {
	case member == s.Replica.Self.ID:
		found, err = s.search(ctx, q)
	case s.Replica.View().Level() < state.Level2:
		return Excerpt{}, tooEarly
	case !s.Reaches(member):
		return Excerpt{}, outOfReach
	default:
		found, err = askMember.Call(ctx, s.Peers, member, q)
	}
	if err != nil {
		return Excerpt{}, tooSlow
	}
	return found, ""
}

func (s *Service) search(ctx context.Context, q Query) (Excerpt, error) {
	ctx, cancel := context.WithTimeout(ctx, searchLimit)
	defer cancel()
	return s.Journal.Search(ctx, q)
}

// Register has a server answer for its node, for its region, and as a leader for the others.
func (s *Service) Register(server rpc.Server) {
	askMember.Handle(server, s.search)
	askRegion.Handle(server, func(ctx context.Context, ask question) ([]Answer, error) { return s.gather(ctx, ask, true), nil })
}
