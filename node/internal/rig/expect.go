package rig

import (
	"errors"
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

// User returns the attributes that name a user.
func User(name string) []bucket.Attribute { return []bucket.Attribute{{Name: "user", Value: name}} }

// CheckOf returns a check of one unit for a user.
func CheckOf(user string) *bucket.Check { return &bucket.Check{Attributes: User(user), Cost: 1} }

// Must ends a test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails a test unless a value is the one wanted.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Is fails a test unless an error is of every kind given.
func Is(t testing.TB, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Errorf("got the error %v, want %q", err, kind)
		}
	}
}

// Invalid fails a test unless an error blames a field of the request.
func Invalid(t testing.TB, err error, field string) {
	t.Helper()
	if bad, ok := errors.AsType[*bucket.InputError](err); !ok || bad.Field != field {
		t.Errorf("got the error %v, want one about %q", err, field)
	}
}
