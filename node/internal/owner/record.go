package owner

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// addRecord puts the record of the bucket in a slot in a part. That of a large bucket may be a
// delta to its last, so after a round that fails, p.bases must forget each bucket that was in it.
func (o *Owner) addRecord(part *state.Part, p *partition, slot bucket.Slot) {
	key := p.table.Key(slot)
	p.table.Load(slot, &p.spare)
	p.spare.MarkLogged()
	record := state.Record{Key: key, Bucket: p.spare.PeekRecorded(), Folded: p.folded[key]}
	p.bases.Add(part, &record, o.View(), p.shard)
}

// trimBases drops the copies that deltas are made from, of the buckets that have left the table.
// The replica has those, or they would not have left.
func (o *Owner) trimBases(p *partition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bases.Trim(o.View(), func(key bucket.Key) bool {
		_, listed := p.table.Find(key)
		return listed
	})
}
