// Package usage keeps what each subject used, by day and by billing window. It is for Varco's own
// packages, and is pure: time is an argument.
//
// Usage is never read from a bucket's level, which a lost owner raises and a refill lowers. It is a
// sum of [Entry] values. Whoever admits a check notes it in its [Tabs]; those go through the log as
// entries; and each replica adds them to the [Book] of their partition.
//
// A bill errs only toward the customer, so a book keeps these invariants:
//
//  1. Held units are used only once a settlement says so. A hold settles once, by whichever copy of
//     its settlement comes first. One that runs out is Unconfirmed.
//  2. A check that an owner may or may not have counted is taken off, unless the log shows that it
//     was not counted. Whoever admits it in the end counts it again.
//  3. A day that is final never changes. What comes for it later goes into the day of its arrival.
//  4. Every day is in exactly one billing window, and a window's days are dropped together.
//  5. A book changes only with an entry of the log, and by that entry's time, so all replicas agree.
package usage
