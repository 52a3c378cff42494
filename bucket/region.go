package bucket

import "regexp"

// MaxRegions is how many regions may share a policy.
const MaxRegions = 8

// Region is the name of a group of nodes with a log of its own.
type Region string

var regionPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// Valid reports whether a region may have the name r.
func (r Region) Valid() bool { return regionPattern.MatchString(string(r)) }
