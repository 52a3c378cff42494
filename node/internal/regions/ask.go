package regions

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// Only a leader has streams to every other region, so another member asks through it, and allows
// for the leader's own wait.
const (
	askTimeout   = 3 * state.Term / 2
	relayTimeout = 2 * state.Term
)

// Why a region gave no answer.
var (
	ErrOutOfReach = errors.New("it is out of reach")
	// ErrFirstLevel is a region that has nothing of the kind that was asked for.
	ErrFirstLevel = errors.New("it does not have feature level 2 yet")

	errNotAsked   = errors.New("it cannot be asked until this region has feature level 2")
	errNeverHeard = errors.New("it has never been heard from")
)

// An Inquiry puts one kind of question to a replica in every region. It must be safe to repeat.
type Inquiry[Question, Answer any] struct {
	Kind    op.Kind
	Replica *replica.Replica
	Peers   rpc.Client
	// Reaches reports whether this node has a working stream to another.
	Reaches func(state.MemberID) bool
	// Answer answers from this node's replica.
	Answer func(Question) Answer
}

// Reply is one region's answer, or why there is none.
type Reply[Answer any] struct {
	Region bucket.Region `json:"-"`
	Err    error         `json:"-"`
	Answer Answer        `json:"answer"`
	// Stale says that the node which answered is cut off, and may lack its region's latest entries.
	Stale bool `json:"stale,omitempty"`
}

type addressed[Question any] struct {
	Region   bucket.Region `json:"region"`
	Question Question      `json:"question"`
	CatchUp  bool          `json:"catch_up,omitempty"`
}

// AskAll returns a reply for each region that this one knows of, itself included. With catchUp, an
// answer that is not stale has all that its region had committed before the call.
func (in *Inquiry[Question, Answer]) AskAll(ctx context.Context, question Question, catchUp bool) []Reply[Answer] {
	all := Describe(in.Replica.View(), in.Replica.Region, in.Replica.Time())
	replies := make([]Reply[Answer], len(all))
	var asks sync.WaitGroup
	for i, region := range all {
		asks.Go(func() {
			reply, err := in.ask(ctx, region, addressed[Question]{region.Name, question, catchUp})
			reply.Region, reply.Err = region.Name, err
			replies[i] = reply
		})
	}
	asks.Wait()
	return replies
}

// AskOne is AskAll for one region, without catching up.
func (in *Inquiry[Question, Answer]) AskOne(ctx context.Context, name bucket.Region, question Question) Reply[Answer] {
	for _, region := range Describe(in.Replica.View(), in.Replica.Region, in.Replica.Time()) {
		if region.Name == name {
			reply, err := in.ask(ctx, region, addressed[Question]{Region: name, Question: question})
			reply.Region, reply.Err = name, err
			return reply
		}
	}
	return Reply[Answer]{Region: name, Err: errNeverHeard}
}

func (in *Inquiry[Question, Answer]) ask(ctx context.Context, region Status, q addressed[Question]) (none Reply[Answer], _ error) {
	// A node of the first release would break its stream at this call, so the levels come first.
	switch v := in.Replica.View(); {
	case region.Contact == NeverHeard:
		return none, errNeverHeard
	case region.Contact != Here && v.Level() < state.Level2:
		return none, errNotAsked
	case v.LevelOf(region.Name) < state.Level2:
		return none, ErrFirstLevel
	case region.Contact == Here:
		return in.answerHere(q), nil
	case in.Replica.Leads():
		return in.askAbroad(ctx, q)
	}
	relay := in.method()
	relay.Timeout = relayTimeout
	reply, err := relay.Call(ctx, in.Peers, in.Replica.Proposer.Log.Leader(), q)
	if err != nil {
		return none, ErrOutOfReach
	}
	return reply, nil
}

func (in *Inquiry[Question, Answer]) method() rpc.Method[addressed[Question], Reply[Answer]] {
	return rpc.Method[addressed[Question], Reply[Answer]]{Kind: in.Kind, Timeout: askTimeout}
}

func (in *Inquiry[Question, Answer]) answerHere(q addressed[Question]) Reply[Answer] {
	current := !in.Replica.Stale()
	if q.CatchUp && current {
		current = in.Replica.CatchUp()
	}
	return Reply[Answer]{Answer: in.Answer(q.Question), Stale: !current}
}

// askAbroad tries the nodes of another region until one that is current answers.
func (in *Inquiry[Question, Answer]) askAbroad(ctx context.Context, q addressed[Question]) (found Reply[Answer], err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err = ErrOutOfReach
	for _, peer := range in.Replica.View().Abroad[q.Region].Peers {
		if !in.Reaches(peer.ID) {
			continue
		}
		reply, failure := in.method().Call(ctx, in.Peers, peer.ID, q)
		if failure != nil {
			continue
		}
		found, err = reply, nil
		if !reply.Stale {
			break
		}
	}
	return found, err
}

// Register has a server answer for its own region, and as a leader for the others.
func (in *Inquiry[Question, Answer]) Register(server rpc.Server) {
	in.method().Handle(server, func(ctx context.Context, q addressed[Question]) (none Reply[Answer], _ error) {
		switch {
		case q.Region == in.Replica.Region:
			return in.answerHere(q), nil
		case in.Replica.View().LevelOf(q.Region) < state.Level2:
			return none, fmt.Errorf("region %s: %w", q.Region, ErrFirstLevel)
		}
		return in.askAbroad(ctx, q)
	})
}
