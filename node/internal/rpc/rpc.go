// Package rpc carries the calls between nodes that are not about a bucket: a proposal for the
// leader, another region's query, an operator's question. They are rare, so they travel as JSON in
// an op's payload, and each is served on a goroutine of its own.
//
// A feature declares a [Method], calls it on a peer, and gives the node's [Server] its handler.
package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// Peers is a node's streams to the others.
type Peers interface {
	// Call sends an op, and waits for its outcome until the op is due or ctx ends.
	Call(ctx context.Context, to state.MemberID, x *op.Op) error
}

// Error is a call that ended with an outcome other than op.Done. A handler returns one to choose
// the outcome; any other error of a handler's arrives as op.Uncommitted.
type Error struct {
	Outcome op.Outcome
	// Reason goes with op.Refused.
	Reason string
}

func (e *Error) Error() string { return cmp.Or(e.Reason, e.Outcome.String()) }

// Client calls a node's peers.
type Client struct {
	Peers Peers
	Now   clock.Source
}

// Send is a call whose question and answer are bytes. With no timeout, only ctx or a broken stream
// ends the wait. An error is an *Error or ctx's.
func (c Client) Send(ctx context.Context, to state.MemberID, kind op.Kind, timeout time.Duration, question []byte) ([]byte, error) {
	x := &op.Op{Request: op.Request{Kind: kind}, Payload: question}
	if timeout > 0 {
		x.Due = c.Now().Mono + timeout
	}
	if err := c.Peers.Call(ctx, to, x); err != nil {
		return nil, err
	}
	switch x.Outcome {
	case op.Done:
		return x.Payload, nil
	case op.Refused:
		return nil, &Error{op.Refused, string(x.Payload)}
	}
	return nil, &Error{Outcome: x.Outcome}
}

// Handler answers a question in bytes.
type Handler func(ctx context.Context, question []byte) (answer []byte, _ error)

// Server has a node's handlers. All are added before the first op arrives.
type Server map[op.Kind]Handler

// Start begins to serve an op, whose sink is told of the answer. It reports false, and leaves
// the op alone, if no handler has its kind.
//
// The goroutines need no limit of their own: a stream has only so many ops in flight.
func (s Server) Start(ctx context.Context, x *op.Op) bool {
	handler := s[x.Kind]
	if handler == nil {
		return false
	}
	go func() {
		answer, err := handler(ctx, x.Payload)
		Finish(x, answer, err)
	}()
	return true
}

// Finish gives an op what its handler returned, and tells its sink.
func Finish(x *op.Op, answer []byte, err error) {
	x.Outcome, x.Payload = op.Done, answer
	if failure, ok := errors.AsType[*Error](err); ok {
		x.Outcome, x.Payload = failure.Outcome, []byte(failure.Reason)
	} else if err != nil {
		x.Outcome, x.Payload = op.Uncommitted, nil
	}
	x.Sink.Finish(x)
}

// None is the question or answer of a method that has none.
type None struct{}

// A Method is one kind of call, with the types of its question and its answer.
type Method[Question, Answer any] struct {
	Kind op.Kind
	// Timeout is how long a caller waits, or zero for as long as its context lasts.
	Timeout time.Duration
	// MaxAnswerBytes, if set, refuses a longer answer, which would break the stream.
	MaxAnswerBytes int
}

// Call asks a peer.
func (m Method[Question, Answer]) Call(ctx context.Context, c Client, to state.MemberID, question Question) (answer Answer, _ error) {
	sent, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	received, err := c.Send(ctx, to, m.Kind, m.Timeout, sent)
	if err != nil {
		return answer, err
	}
	return decode[Answer](received)
}

// Handle has a server answer the method.
func (m Method[Question, Answer]) Handle(s Server, handler func(context.Context, Question) (Answer, error)) {
	s[m.Kind] = func(ctx context.Context, received []byte) ([]byte, error) {
		question, err := decode[Question](received)
		if err != nil {
			return nil, &Error{op.Refused, err.Error()}
		}
		answer, err := handler(ctx, question)
		if err != nil {
			return nil, err
		}
		sent, err := json.Marshal(answer)
		if m.MaxAnswerBytes > 0 && len(sent) > m.MaxAnswerBytes {
			return nil, &Error{op.Refused, fmt.Sprintf("the answer has %d bytes; the most is %d", len(sent), m.MaxAnswerBytes)}
		}
		return sent, err
	}
}

// decode takes no bytes for the zero value, which is how protocol 1 sends a None.
func decode[T any](payload []byte) (value T, err error) {
	if len(payload) > 0 {
		err = json.Unmarshal(payload, &value)
	}
	return value, err
}
