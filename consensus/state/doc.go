// Package state is what a region agrees on: its members, policy, overrides, the
// owner of each partition, and the records and losses of the buckets.
//
// A [Machine] applies the log's entries in order. It has no clock, socket or
// goroutine; the only time it knows is the one that the leader stamped on each
// entry. It keeps these invariants:
//
//  1. A partition has at most one owner, which is a live member, and its epoch
//     rises with every change of owner.
//  2. A record is accepted only from the owner, in its current epoch, and in the
//     order that it was sent.
//  3. A partition leaves its owner by a release, which carries everything that was
//     unlogged, or else with a loss.
//  4. A loss is charged to exactly the records of its epoch or earlier, and to
//     every bucket that has no record.
//  5. A report is removed by the very record that includes it, or once the holder of
//     its limit has taken it.
//  6. A limit with a home is decided by the one region that has its [Custody]. Another
//     begins only once it has every record of the last, or when an operator says that
//     the last is gone.
//  7. A record that comes as a delta is accepted only while every replica has the one before
//     it. See [Bases].
//
// The state is made of features, each in a file of its own: feature.go has the table. The buckets
// are apart, in a [Shard] for each partition.
//
// Regions follow each other by asking for a [Digest] again and again. What one brings goes
// through the asker's own log, so no region ever waits for another.
//
// Replicas drop refilled records and spent losses each in their own time. That
// changes no answer, so they stay equal in meaning though not in bytes.
package state
