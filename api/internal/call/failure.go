package call

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// The mistakes that both decoders report.
var (
	ErrRepeated   = bucket.Invalid("", "is given twice")
	ErrOutOfRange = bucket.Invalid("", "is out of range: a number has at most 15 digits")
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
	Code   codes.Code
	Detail string
	// Field is the one at fault, if the request was.
	Field string
}

// Describe tells what err means to the caller.
func Describe(err error) Failure {
	f := Failure{Code: codes.Internal, Detail: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	if input, ok := errors.AsType[*bucket.InputError](err); ok {
		f.Code, f.Field = codes.InvalidArgument, strings.ToValidUTF8(input.Field, "\uFFFD")
		return f
	}
	if _, ok := errors.AsType[policy.Problems](err); ok {
		f.Code, f.Field = codes.InvalidArgument, "source"
		return f
	}
	switch refusal, refused := errors.AsType[*access.Refusal](err); {
	case refused && refusal.Unknown:
		f.Code = codes.Unauthenticated
	case refused:
		f.Code = codes.PermissionDenied
	case errors.Is(err, node.ErrOutcomeUnknown):
		// It is ErrUnavailable too, but clients and proxies retry that code by themselves.
		f.Code = codes.Unknown
	case errors.Is(err, node.ErrNotReady), errors.Is(err, node.ErrUnavailable):
		f.Code = codes.Unavailable
	case errors.Is(err, node.ErrNeedsForce), errors.Is(err, node.ErrNeedsUpgrade):
		f.Code = codes.FailedPrecondition
	case errors.Is(err, node.ErrNotFound):
		f.Code = codes.NotFound
	case errors.Is(err, context.DeadlineExceeded):
		f.Code, f.Detail = codes.DeadlineExceeded, "no answer in time: the request may still take effect"
	case errors.Is(err, context.Canceled):
		f.Code = codes.Canceled
	}
	return f
}
