// Package bucket says what a limit is and decides checks against it.
//
// It is pure: time is an argument, and nothing here has a clock, a socket or a
// goroutine. Arithmetic is exact, in integers, and rounds against the caller.
// No type is safe for concurrent writes. A Limit and its Rules may be read by any number
// of goroutines, and once in use change only through SetPace and KeepFormat1.
//
// A policy turns a [Check] into one [Draw] for each [Limit] that it meets. Each
// draw names a [Bucket]. [Judge] gives every draw a [Verdict], [Apply] takes
// the units, and [Decision.Combine] makes one answer of the verdicts. [Book]
// does all of that for one process; a node does it for a cluster.
//
// Start with decide.go and bucket.go. Each algorithm is a row in algorithm.go and a file
// named for it. rulechange.go says what happens when a subject's rule changes, loss.go when its
// owner is lost, and lease.go when that is out of reach.
package bucket
