// Package bucket says what a limit is and decides checks against it.
//
// It is pure: time is an argument, and nothing here has a clock, a socket or a
// goroutine. Arithmetic is exact, in integers, and rounds against the caller.
// No type is safe for concurrent writes; a Limit and its Rules never change
// once they are in use.
//
// A policy turns a [Check] into one [Draw] for each [Limit] that it meets. Each
// draw names a [Bucket]. [Judge] gives every draw a [Verdict], [Apply] takes
// the units, and [Decision.Combine] makes one answer of the verdicts. [Book]
// does all of that for one process; a node does it for a cluster.
package bucket
