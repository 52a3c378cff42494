package link

import (
	"context"
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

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

func TestAfterAnyFinalRefusalEachCheckIsSentAlone(t *testing.T) {
	for _, code := range []codes.Code{codes.InvalidArgument, codes.FailedPrecondition} {
		s := idle(t)
		if err := errors.Join(add(t.Context(), s, 0), add(t.Context(), s, 0)); err != nil {
			t.Fatal(err)
		}
		s.next()
		if err := s.deliver(&varcov1.CheckStreamResponse{Id: 1, Error: &varcov1.StreamError{Code: uint32(code)}}); err != nil {
			t.Fatal(err)
		}
		s.next()
		s.next()
		if len(s.inFlight) != 2 {
			t.Errorf("after %v, two checks went out in %d messages", code, len(s.inFlight))
		}
	}
}

func TestANodeThatIsCutOffDoesNotBringBackAnOldPolicysHeaders(t *testing.T) {
	s := idle(t)
	for _, beat := range []struct {
		stale      bool
		told, want string
	}{{true, "x-old", "x-old"}, {false, "x-new", "x-new"}, {true, "x-old", "x-new"}} {
		s.hear(&varcov1.CheckStreamResponse{Stale: beat.stale, IdentifyHeaders: []string{beat.told}})
		if got := *s.pool.headers.Load(); !slices.Equal(got, []string{beat.want}) {
			t.Errorf("after %+v the headers are %q", beat, got)
		}
	}
}
