package rpc_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

var repeat = rpc.Method[int, string]{Kind: op.Traffic, MaxAnswerBytes: 10}

func peers() rig.Peers {
	server := rpc.Server{}
	repeat.Handle(server, func(_ context.Context, times int) (string, error) {
		switch times {
		case -1:
			return "", errors.New("the disk is full")
		case -2:
			return "", &rpc.Error{Outcome: op.Moving}
		}
		return strings.Repeat("x", times), nil
	})
	return rig.Peers{"b": server}
}

func TestACallEndsWithAnAnswerOrAnOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		to      state.MemberID
		times   int
		answer  string
		outcome op.Outcome
	}{
		"answered":           {"b", 3, "xxx", op.Done},
		"an answer too long": {"b", 20, "", op.Refused},
		"a handler's error":  {"b", -1, "", op.Uncommitted},
		"a chosen outcome":   {"b", -2, "", op.Moving},
		"out of reach":       {"c", 3, "", op.NoOwner},
	} {
		answer, err := repeat.Call(t.Context(), peers().Client(), c.to, c.times)
		outcome := op.Done
		if failure, failed := errors.AsType[*rpc.Error](err); failed {
			outcome = failure.Outcome
		} else {
			rig.Must(t, err)
		}
		rig.Equal(t, name, answer, c.answer)
		rig.Equal(t, name, outcome, c.outcome)
	}
}

func TestAnEmptyQuestionIsTheZeroValue(t *testing.T) {
	answer, err := peers().Client().Send(t.Context(), "b", repeat.Kind, 0, nil)
	rig.Must(t, err)
	rig.Equal(t, "answer", string(answer), `""`)
}

func TestAQuestionOfAnotherTypeIsRefused(t *testing.T) {
	_, err := peers().Client().Send(t.Context(), "b", repeat.Kind, 0, []byte(`"three"`))
	if failure, failed := errors.AsType[*rpc.Error](err); !failed || failure.Outcome != op.Refused || failure.Reason == "" {
		t.Errorf("got %v", err)
	}
}
