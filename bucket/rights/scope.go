package rights

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

// The size of a Scope. It keeps all of a region's tokens small enough to send to another at once.
const (
	maxPatterns   = 32
	maxScopeBytes = 512
)

// Scope is the limits that a token is confined to, as patterns of their names. In a pattern, *
// stands for any text, and all else for itself. The empty Scope is not confined.
type Scope []string

// These are the characters of a limit's name, and the star.
var validPattern = regexp.MustCompile(fmt.Sprintf(`^[A-Za-z0-9_.:*-]{1,%d}$`, bucket.MaxNameBytes))

// ParseScope checks patterns, and puts them in order.
func ParseScope(patterns []string) (Scope, error) {
	if len(patterns) > maxPatterns || len(strings.Join(patterns, "")) > maxScopeBytes {
		return nil, fmt.Errorf("may have at most %d patterns, with %d bytes in all: use * to cover several limits", maxPatterns, maxScopeBytes)
	}
	var s Scope
	for _, pattern := range patterns {
		pattern = strings.TrimSpace(pattern)
		if !validPattern.MatchString(pattern) {
			return nil, fmt.Errorf("%.40q is not a pattern: give a limit's name, with * for any text, such as plan*", pattern)
		}
		s = append(s, pattern)
	}
	slices.Sort(s)
	return slices.Compact(s), nil
}

// Confined reports whether s has patterns.
func (s Scope) Confined() bool { return len(s) > 0 }

// Covers reports whether a limit's name is within s. Given a pattern, it reports whether every
// name that the pattern matches is: only a star of s can match one of the pattern's.
func (s Scope) Covers(limit string) bool {
	for _, pattern := range s {
		if matched, _ := path.Match(pattern, limit); matched { // A valid pattern has no error.
			return true
		}
	}
	return !s.Confined()
}

// Includes reports whether s covers whatever other does.
func (s Scope) Includes(other Scope) bool {
	if !other.Confined() {
		return !s.Confined()
	}
	return !slices.ContainsFunc(other, func(pattern string) bool { return !s.Covers(pattern) })
}

func (s Scope) String() string { return strings.Join(s, ", ") }
