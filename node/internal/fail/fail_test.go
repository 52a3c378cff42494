package fail_test

import (
	"errors"
	"io"
	"testing"

	"github.com/varco-limiter/varco/node/internal/fail"
)

func TestAnErrorKeepsItsKindAndItsCauseApart(t *testing.T) {
	err := fail.Unchanged(fail.Unavailable("the disk: %w", io.ErrShortWrite))
	if got, want := err.Error(), "unavailable: the disk: short write"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, target := range []error{fail.ErrUnavailable, fail.ErrUnchanged, io.ErrShortWrite} {
		if !errors.Is(err, target) {
			t.Errorf("it is not %q", target)
		}
	}
	if errors.Is(err, fail.ErrNotFound) {
		t.Error("it is of another kind too")
	}
	if typed, ok := errors.AsType[*fail.Error](err); !ok || typed.Cause.Error() != "the disk: short write" {
		t.Errorf("its cause: %v", typed)
	}
}
