// Package rights is what a token may do, and to which limits.
package rights

import (
	"fmt"
	"slices"
	"strings"
)

// Set is some of the seven rights. None of them implies another.
type Set uint8

// The rights. Their values are stored.
const (
	// Check is to spend units, and to end a reservation or a block.
	Check Set = 1 << iota
	// Refund is to give back units that no reservation or block holds.
	Refund
	// Read is to see what the region holds and does.
	Read
	// Support is to change one subject's bucket: grants, resets and overrides.
	Support
	// Policy is to change the policy, and how its rates adapt.
	Policy
	// Operate is to look after nodes, snapshots and upgrades.
	Operate
	// Tokens is to create, list and revoke named tokens.
	Tokens

	// All has every right.
	All = Tokens<<1 - 1
)

var names = []string{"check", "refund", "read", "support", "policy", "operate", "tokens"}

// Parse reads the names of rights, in any case.
func Parse(given ...string) (Set, error) {
	var s Set
	for _, name := range given {
		i := slices.Index(names, strings.ToLower(strings.TrimSpace(name)))
		if i < 0 {
			return 0, fmt.Errorf("%.40q is not a right: choose from %s", name, All)
		}
		s |= 1 << i
	}
	return s, nil
}

// Has reports whether s has every right of other.
func (s Set) Has(other Set) bool { return s&other == other }

// Names lists the rights of s.
func (s Set) Names() (list []string) {
	for i, name := range names {
		if s.Has(1 << i) {
			list = append(list, name)
		}
	}
	return list
}

func (s Set) String() string { return strings.Join(s.Names(), ", ") }
