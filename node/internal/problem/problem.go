// Package problem lists what is degraded on a node, for its status and its log.
package problem

import (
	"fmt"
	"log/slog"
	"slices"
)

// A Problem is something degraded.
type Problem struct {
	// Kind stays the same for as long as the problem lasts, such as "region milano".
	Kind string
	// Text is a sentence for an operator. Its figures may change from one look to the next.
	Text string
}

// List is the problems at one moment.
type List []Problem

// Add appends a problem, with a text that is formatted as by fmt.Sprintf.
func (l *List) Add(kind, format string, args ...any) {
	*l = append(*l, Problem{kind, fmt.Sprintf(format, args...)})
}

// Has reports whether the list has a problem of a kind.
func (l List) Has(kind string) bool {
	return slices.ContainsFunc(l, func(p Problem) bool { return p.Kind == kind })
}

// LogChanges logs the problems that have started since an earlier list, and those that have ended.
// So a node is quiet while nothing changes.
func (l List) LogChanges(earlier List, log *slog.Logger) {
	for _, p := range l {
		if !earlier.Has(p.Kind) {
			log.Warn(p.Text, "problem", p.Kind)
		}
	}
	for _, p := range earlier {
		if !l.Has(p.Kind) {
			log.Info("a problem has ended", "problem", p.Kind)
		}
	}
}
