// Package bucket says what a limit is and decides checks against it.
//
// It is pure: time is an argument, and nothing here has a clock, a socket or a goroutine. No type is safe
// for concurrent writes. A Limit and its Rules may be read by any number of goroutines, and once in use
// change only through SetPace and KeepFormat1.
//
// A policy turns a [Check] into one [Draw] for each [Limit] that it meets. Each draw names a [Bucket],
// which [Bucket.Advance] brings up to the time of the check. [Judge] gives every draw a [Verdict], [Apply]
// takes the units, and [Decision.Combine] makes one answer of the verdicts. [Book] does all of that for
// one process; a node does it for a cluster.
//
// The promise (docs/promise.md) rests on these invariants. Read their files in this order:
//
//  1. A draw fits only if its units are within the capacity or the credit, after what is counted
//     and what is held. See [Cell.Judge] in decide.go, and [Bucket.Available] in bucket.go.
//  2. Without a refund or a reset, units come back only as the algorithm says. That is worked out
//     in integers, and rounded against the caller. See algorithm.go, and the file of each algorithm.
//  3. A bucket's time never runs backwards, so no stretch of time refills twice. See [Bucket.Advance].
//  4. Held units are unavailable at once, and are charged unless they are given back. See hold.go.
//  5. A bucket that has been charged for a lost owner has no more left than that owner's had. See loss.go.
//  6. A lease has at most 1/N of the rate, the capacity and what is left. See lease.go.
//  7. A change of rule forgets nothing that was used. See rulechange.go, then periods.go for windows,
//     excess.go for token buckets, and policychange.go for a new policy.
//  8. A bucket is dropped only when [Bucket.Full] says that a new one would answer the same.
//
// "Block" has two meanings. An override's block shuts a subject out (override.go). A hot bucket's block is a
// batch of units that another node spends (block.go). A ban is neither: a limit imposes it by itself (ban.go).
package bucket
