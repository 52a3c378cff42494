// Package policyfile reads a policy from a file, and names the file in what is
// wrong with it.
package policyfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy"
)

// ReadBytes is how much of a file to read: enough for Parse to refuse a long one.
const ReadBytes = policy.MaxSourceBytes + 1

// Error is a file's mistakes.
type Error struct {
	Name     string
	Problems policy.Problems
}

func (e *Error) Error() string {
	lines := []string{e.Name + " is not a valid policy:"}
	for _, p := range e.Problems {
		lines = append(lines, Place(e.Name, p)+": "+p.Text)
	}
	return strings.Join(lines, "\n")
}

// Place returns where p is, as editors understand it: policy.yaml:12.
func Place(name string, p policy.Problem) string {
	if p.Line == 0 {
		return name
	}
	return fmt.Sprintf("%s:%d", name, p.Line)
}

// Parse compiles the content of the named file. Its error is an *Error.
func Parse(name string, source []byte) (*policy.Policy, error) { return ParsePart("", name, source) }

// ParsePart is Parse for the file of a part, or with no part for a main policy.
func ParsePart(part, name string, source []byte) (p *policy.Policy, err error) {
	if part == "" {
		p, err = policy.Parse(source)
	} else {
		p, err = policy.ParsePart(part, source)
	}
	if problems, ok := errors.AsType[policy.Problems](err); ok {
		return nil, &Error{Name: name, Problems: problems}
	}
	return p, err
}

// File is a main policy or a part, with the name of its file.
type File struct {
	Name string
	*policy.Policy
}

// Compose returns a main policy with some parts in force. Its error is an *Error, of the first part that does not fit.
func (main File) Compose(parts []File) (*policy.Policy, error) {
	var policies []*policy.Policy
	for _, part := range parts {
		policies = append(policies, part.Policy)
	}
	whole, conflicts := main.With(policies...)
	for _, part := range parts {
		var problems policy.Problems
		for _, c := range conflicts {
			if c.Part == part.Part {
				problems = append(problems, c.Problem)
			}
		}
		if problems != nil {
			return nil, &Error{Name: part.Name, Problems: problems}
		}
	}
	return whole, nil
}
