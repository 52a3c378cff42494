package owner

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// A room is an owner's part of MaxBuckets.
//
// No other node knows of a bucket before it is logged, and then every node has it. So owners
// that each filled up to MaxBuckets would together pass it many times over. Instead each keeps
// the buckets of its own partitions, logged or not, to those partitions' share.
type room struct {
	// owned is how many partitions the owner has, and logged how many records are in those.
	// A check reads only these.
	owned, logged atomic.Int64

	// mu is taken before any partition's lock.
	mu sync.Mutex
	// unapplied has the commits that the replica may not show yet, oldest first.
	unapplied []firstRecords
	// recounted says that a count may have included records of a round in flight.
	recounted bool
}

// firstRecords is how many buckets got their first record, by an entry of the log.
type firstRecords struct {
	by    state.Index
	count int64
}

// share returns how many buckets some partitions may have. It is a twentieth over, since subjects
// never spread quite evenly, and one owner would be full while the region is not.
func share(maxBuckets int, partitions int64) float64 {
	return float64(maxBuckets) * min(1, 1.05*float64(partitions)/bucket.Partitions)
}

// reached reports whether the log has some number of buckets, or this owner its share of them.
func (o *Owner) reached(buckets int) bool {
	own := o.room.logged.Load() + o.unrecorded.Load()
	return o.Machine.Records() >= buckets || float64(own) >= share(buckets, o.room.owned.Load())
}

// Recount finds how much room the owner has, after records were dropped or partitions moved.
func (o *Owner) Recount() {
	o.room.mu.Lock()
	defer o.room.mu.Unlock()
	o.recount()
	o.room.recounted = true
}

func (o *Owner) recount() {
	r, v := &o.room, o.View()
	applied := max(o.Machine.Applied(), v.Index)
	r.unapplied = slices.DeleteFunc(r.unapplied, func(f firstRecords) bool { return f.by <= applied })
	var owned, logged int64
	for _, f := range r.unapplied {
		logged += f.count
	}
	for p := range o.partitions {
		if v.Owners[p].Owner == o.Self.ID {
			owned++
			logged += int64(o.partitions[p].shard.Len())
		}
	}
	r.logged.Store(logged)
	r.owned.Store(owned)
}

// markLogged notes that the log has a bucket. It keeps its place in the room.
func (o *Owner) markLogged(p *partition, ledger *promise.Ledger) {
	if !ledger.Recorded {
		o.room.logged.Add(1)
	}
	o.markRecorded(p, ledger)
	p.duplicates++
}

// accountInRoom calls account, and counts the buckets that got their first record in the round.
func (o *Owner) accountInRoom(r *round, ok bool) {
	o.room.mu.Lock()
	defer o.room.mu.Unlock()
	before := o.room.logged.Load()
	o.account(r, ok)
	count := o.room.logged.Load() - before
	if count > 0 {
		o.room.unapplied = append(o.room.unapplied, firstRecords{state.Index(o.committer.index.Load()), count})
	}
	if o.room.recounted {
		o.recount()
		o.room.recounted = len(o.committer.inFlight) > 0
	}
}
