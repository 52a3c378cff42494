// Package fail has the errors of a node's methods. A caller tells them apart with errors.Is and
// errors.As, and never by their text.
package fail

import (
	"errors"
	"fmt"
)

// The kinds of failure. Package node exports them under these names, and says what each means.
var (
	ErrNotReady      = errors.New("this node is not ready")
	ErrUnavailable   = errors.New("unavailable")
	ErrNotFound      = errors.New("not found")
	ErrNeedsForce    = errors.New("nothing was restored")
	ErrNeedsUpgrade  = errors.New("the upgrade is not finished")
	ErrOtherRevision = errors.New("another revision is in force")
)

// Errors that come beside a kind.
var (
	ErrUnchanged = errors.New("nothing changed")
	ErrNoPolicy  = errors.New("the region has no policy yet")
)

// Error is a failure of some kind, with its cause.
type Error struct {
	// Kind is one of the kinds of failure, such as ErrNotReady.
	Kind error
	// Cause is a sentence for a person, without the kind.
	Cause error
}

func (e *Error) Error() string   { return e.Kind.Error() + ": " + e.Cause.Error() }
func (e *Error) Unwrap() []error { return []error{e.Kind, e.Cause} }

// NotReady returns an ErrNotReady. It and the next five format their cause as fmt.Errorf does.
func NotReady(format string, args ...any) error {
	return &Error{ErrNotReady, fmt.Errorf(format, args...)}
}

// Unavailable returns an ErrUnavailable.
func Unavailable(format string, args ...any) error {
	return &Error{ErrUnavailable, fmt.Errorf(format, args...)}
}

// NotFound returns an ErrNotFound.
func NotFound(format string, args ...any) error {
	return &Error{ErrNotFound, fmt.Errorf(format, args...)}
}

// NeedsForce returns an ErrNeedsForce.
func NeedsForce(format string, args ...any) error {
	return &Error{ErrNeedsForce, fmt.Errorf(format, args...)}
}

// NeedsUpgrade returns an ErrNeedsUpgrade.
func NeedsUpgrade(format string, args ...any) error {
	return &Error{ErrNeedsUpgrade, fmt.Errorf(format, args...)}
}

// OtherRevision returns an ErrOtherRevision.
func OtherRevision(format string, args ...any) error {
	return &Error{ErrOtherRevision, fmt.Errorf(format, args...)}
}

// NoPolicy returns the ErrNotFound of a region that has yet to be given a policy.
func NoPolicy() error { return &Error{ErrNotFound, ErrNoPolicy} }

// Unchanged adds ErrUnchanged to an error, and nothing to its text.
func Unchanged(err error) error { return unchanged{err} }

type unchanged struct{ error }

func (u unchanged) Unwrap() []error { return []error{u.error, ErrUnchanged} }
