package link

import (
	"context"
	"errors"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
)

// idle returns a session whose sender the test plays.
func idle(t *testing.T) *Session { return newSession(&Pool{ctx: t.Context()}, "node") }

func add(ctx context.Context, s *Session, size int) error {
	return s.enqueue(&waiter{ctx: ctx, check: make([]byte, size), done: make(chan struct{})})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	for size, fit := range map[int]int{1: maxQueuedChecks, 1 << 20: maxQueuedBytes >> 20} {
		s := idle(t)
		for i := range fit + 1 {
			if err := add(t.Context(), s, size); errors.Is(err, errQueueFull) != (i == fit) {
				t.Fatalf("check %d of %d bytes: %v", i, size, err)
			}
		}
	}
}

func TestACheckThatNobodyWaitsForIsNotSent(t *testing.T) {
	s := idle(t)
	ctx, cancel := context.WithCancel(t.Context())
	if err := errors.Join(add(ctx, s, 0), add(t.Context(), s, 0), add(ctx, s, 0)); err != nil {
		t.Fatal(err)
	}
	cancel()
	message, _ := s.next()
	var sent varcov1.CheckStreamRequest
	if err := sent.UnmarshalVT(message); err != nil || len(sent.Checks) != 1 {
		t.Errorf("%d checks were sent: %v", len(sent.Checks), err)
	}
}

func TestChecksGatherWhileMessagesAreInFlight(t *testing.T) {
	s := idle(t)
	for i := range maxInFlight + 300 {
		if err := add(t.Context(), s, 0); err != nil {
			t.Fatal(err)
		}
		if _, sent := s.next(); sent != (i < maxInFlight) {
			t.Fatalf("check %d: sent is %v", i, sent)
		}
	}
	s.requestHeartbeat()
	if _, sent := s.next(); !sent {
		t.Error("a heartbeat had to wait")
	}
	if err := s.deliver(&varcov1.CheckStreamResponse{Id: 2}); !errors.Is(err, errMismatched) {
		t.Errorf("an answer without its decision: %v", err)
	}
	if err := s.deliver(&varcov1.CheckStreamResponse{Id: 1, Decisions: []*varcov1.Decision{{}}}); err != nil {
		t.Fatal(err)
	}
	s.next()
	if len(s.inFlight[s.lastID]) != maxMessageChecks {
		t.Errorf("the next message has %d checks", len(s.inFlight[s.lastID]))
	}
}
