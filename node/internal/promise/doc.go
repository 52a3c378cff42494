// Package promise has the rules that keep docs/promise.md. With package bucket, which does the
// arithmetic, it has the whole argument for that page's bound. Values go in and values come
// out: nothing here has a clock, a lock, a socket or a goroutine. The packages owner, lease,
// route and member have those, and ask this one what to do.
//
// # What is not promised
//
// An answer marked degraded may go past the limit, by a member's share. A crash may cost a
// subject units that it never used. A check whose answer was lost may have been counted.
//
// # What is taken from the log
//
// Package state keeps these, and numbers them among its own invariants:
//
//   - A partition has one owner at a time, and a record is accepted only from that owner.
//   - A partition leaves its owner either in a commit that carries all that was unlogged, or
//     with a loss, which charges every bucket in it one allowance.
//   - The leader ends a term only once it has seen no renewal for state.EndAfter.
//
// # The argument
//
// Only one node decides for a bucket at a time, because an owner has stopped before the leader
// may replace it ([Term], [Tenure]). What that owner admits is either in the log, or within one
// allowance ([Ledger]). So its successor, which starts from the log and is charged one allowance,
// never has more left than the truth. Answers from owners therefore never add up to more than
// the limit.
//
// A check that spans several owners takes its units from all or from none ([Vote]).
//
// When no owner answers, each member admits no more than its share of the limit, and of what
// it knows to be left ([Lease]).
//
// The files in testdata play each of these through, a step a line.
//
// # Where the page's details are
//
// The other paths are under node/internal.
//
//   - A term's length, and the loss when one ends: consensus/state/view.go and ownership.go.
//   - Settlements, grants, resets and charges with an ID always wait for a commit, and so never ask
//     the Ledger: owner/amend.go and owner/charge.go.
//   - The mark "degraded", when a lease starts empty, and its reports: lease/decide.go, guard.go
//     and report.go.
//   - When an owner is out of reach: peer/link.go and route/job.go. Remembered denials: route/denials.go.
//   - Clocks that disagree or step back: clock/agreement.go and forward.go.
//   - The bound on buckets: owner/room.go.
package promise
