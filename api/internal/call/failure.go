package call

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// The mistakes that both decoders report.
var (
	ErrRepeated   = bucket.Invalid("", "is given twice")
	ErrOutOfRange = bucket.Invalid("", "is out of range: a number has at most 15 digits")
	// ErrTooManyEntries refuses a list or a map.
	ErrTooManyEntries = bucket.Invalid("", "may have at most %d entries", MaxEntries)
)

// maxShown is how much of a caller's text an error repeats.
const maxShown = 128

// Within places an InputError inside a field, or an Index, as it travels up
// through a decoder. Other errors, nil included, pass unchanged.
func Within(field string, err error) error {
	inner, ok := errors.AsType[*bucket.InputError](err)
	if !ok {
		return err
	}
	switch {
	case field == "":
		field = `""`
	case len(field) > maxShown:
		field = field[:maxShown] + "…"
	}
	// The clone outlives the request buffer that field may point into.
	field = strings.Clone(field)
	if inner.Field != "" && inner.Field[0] != '[' {
		field += "."
	}
	return &bucket.InputError{Field: field + inner.Field, Problem: inner.Problem}
}

// Failure is an error as a caller sees it.
type Failure struct {
	Code codes.Code
	// Reason tells apart the failures that share a code.
	Reason varcov1.ErrorReason
	// Detail is the whole sentence. Cause is that sentence without the field or the kind of
	// failure in front, for a program that says those in its own words.
	Detail, Cause string
	// Field is the one at fault, if the request was.
	Field string
	// Unchanged is set if the node knows that the call changed nothing, although Code leaves
	// that in doubt.
	Unchanged bool
	// RetryAfter is set for a call that was shed.
	RetryAfter time.Duration
}

// kinds gives a node's errors their codes. An error may be of several kinds, and the first counts.
var kinds = []struct {
	err    error
	code   codes.Code
	reason varcov1.ErrorReason
}{
	// This one is ErrUnavailable too, but clients and proxies retry that code by themselves.
	{node.ErrOutcomeUnknown, codes.Unknown, varcov1.ErrorReason_OUTCOME_UNKNOWN},
	{shed.ErrOverloaded, codes.Unavailable, varcov1.ErrorReason_OVERLOADED},
	{node.ErrNotReady, codes.Unavailable, varcov1.ErrorReason_NOT_READY},
	{node.ErrUnavailable, codes.Unavailable, varcov1.ErrorReason_UNAVAILABLE},
	{node.ErrNeedsForce, codes.FailedPrecondition, varcov1.ErrorReason_NEEDS_FORCE},
	{node.ErrNeedsUpgrade, codes.FailedPrecondition, varcov1.ErrorReason_NEEDS_UPGRADE},
	{node.ErrOtherRevision, codes.FailedPrecondition, varcov1.ErrorReason_OTHER_REVISION},
	{node.ErrNoPolicy, codes.NotFound, varcov1.ErrorReason_NO_POLICY},
	{node.ErrNotFound, codes.NotFound, varcov1.ErrorReason_NOT_FOUND},
}

// Describe tells what err means to the caller.
func Describe(err error) Failure {
	f := classify(err)
	// Protobuf refuses a string that is not UTF-8, and these may quote the caller's own bytes.
	for _, text := range []*string{&f.Detail, &f.Cause, &f.Field} {
		*text = strings.ToValidUTF8(*text, "\uFFFD")
	}
	return f
}

func classify(err error) Failure {
	f := Failure{Code: codes.Internal, Detail: err.Error(), Cause: err.Error(), Unchanged: errors.Is(err, node.ErrUnchanged)}
	if refusal, ok := errors.AsType[shed.Refusal](err); ok {
		f.RetryAfter = refusal.Delay()
	}
	if input, ok := errors.AsType[*bucket.InputError](err); ok {
		f.Code, f.Reason, f.Field, f.Cause = codes.InvalidArgument, varcov1.ErrorReason_INVALID_FIELD, input.Field, input.Problem
		return f
	}
	if _, ok := errors.AsType[policy.Problems](err); ok {
		f.Code, f.Reason, f.Field = codes.InvalidArgument, varcov1.ErrorReason_INVALID_POLICY, "source"
		return f
	}
	if typed, ok := errors.AsType[*node.Error](err); ok {
		// Whatever wraps the node's error keeps its own words around the cause.
		f.Cause = strings.Replace(f.Detail, typed.Error(), typed.Cause.Error(), 1)
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			f.Code, f.Reason = kind.code, kind.reason
			return f
		}
	}
	switch refusal, refused := errors.AsType[*access.Refusal](err); {
	case refused && refusal.Unknown:
		f.Code = codes.Unauthenticated
	case refused:
		f.Code = codes.PermissionDenied
	case errors.Is(err, context.DeadlineExceeded):
		f.Code, f.Detail = codes.DeadlineExceeded, "no answer in time: the request may still take effect"
	case errors.Is(err, context.Canceled):
		f.Code = codes.Canceled
	}
	return f
}
