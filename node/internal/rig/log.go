package rig

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
)

// Log stands in for a Raft group of one member: it applies each proposal at once.
type Log struct {
	Machine *state.Machine
	// Applied, if set, is called after each entry, and before the next.
	Applied func()

	mu        sync.Mutex
	index     state.Index
	proposals int
	fault     Fault
}

// Fault is how a Log fails.
type Fault uint8

// The faults.
const (
	Healthy Fault = iota
	// NoLeader refuses proposals, as a node that is cut off does.
	NoLeader
	// Lost takes proposals, and neither applies nor answers them.
	Lost
	// Unanswered applies proposals, and loses the answer.
	Unanswered
)

var errNoAnswer = errors.New("no answer")

// NewLog returns the log of a region that is yet to be founded.
func NewLog() *Log { return &Log{Machine: state.NewMachine()} }

// Fail makes Append fail in some way from now on.
func (l *Log) Fail(f Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = f
}

// Proposals returns how often Append was called.
func (l *Log) Proposals() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.proposals
}

// Leader implements replica.Log.
func (l *Log) Leader() state.MemberID { return Self.ID }

// Append implements replica.Log.
func (l *Log) Append(_ context.Context, p state.Proposal) (state.Result, error) {
	l.mu.Lock()
	fault := l.fault
	l.proposals++
	l.mu.Unlock()
	switch fault {
	case NoLeader:
		return state.Result{}, consensus.ErrNotLeader
	case Lost:
		return state.Result{}, errNoAnswer
	}
	result, err := l.Apply(p)
	if fault == Unanswered {
		return state.Result{}, errNoAnswer
	}
	return result, err
}

// Submit implements replica.Log.
func (l *Log) Submit(p state.Proposal, done func(state.Result, error)) {
	done(l.Append(context.Background(), p))
}

// Apply is Append whatever the fault, for what the rest of the region does meanwhile.
func (l *Log) Apply(p state.Proposal) (state.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry, refusal := l.Machine.View().Admit(p, bucket.At(time.Now()))
	if refusal != "" {
		return state.Result{Refusal: refusal}, nil
	}
	l.index++
	result, err := l.Machine.Apply(l.index, entry)
	if l.Applied != nil {
		l.Applied()
	}
	return result, err
}
