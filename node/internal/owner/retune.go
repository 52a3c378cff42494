package owner

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// A sync can give a hundred thousand buckets another rule in one entry. To move them all at once would
// hold up the checks, and the commits behind their records. So the owner only notes which they are, and
// moves each later, as of the time of the sync: just before the next op on it, or else ahead of the next
// sweep. The result is the same, since nothing has looked at the bucket in between.

// retuneStep is how many buckets are moved between two pauses, and so about the most records that a
// sync adds to one round of commits.
const (
	retuneStep  = 250
	retunePause = 6 * time.Millisecond
)

// A retuning is a change of rule that a bucket has yet to have.
type retuning struct {
	at       bucket.Instant
	override *bucket.Override
}

// noteSyncs notes the buckets that the syncs since the last view have given another rule.
//
// A new owner goes through all that the view remembers, since the last owner may not have got to them.
// It cannot tell what has happened to those overrides since, so it moves their buckets as of now.
func (o *Owner) noteSyncs(p *partition, v *state.View) {
	for key, at := range v.Synced(p.id, p.followed) {
		p.now = max(p.now, v.At)
		if p.followed == 0 {
			at = p.now
		}
		o.retune(p, key, v)
		if p.retunings == nil {
			p.retunings = map[bucket.Key]retuning{}
		}
		p.retunings[key] = retuning{at, v.Override(key, at)}
		p.wake(key)
	}
	p.followed = v.Index
}

// retune makes the change of rule that a bucket is due, if any, and reports whether that needs a record.
func (o *Owner) retune(p *partition, key bucket.Key, v *state.View) bool {
	due, ok := p.retunings[key]
	if !ok {
		return false
	}
	delete(p.retunings, key)
	l := v.Policies.Known(key.Limit)
	if l == nil || !v.Decides(key.Limit) {
		return false
	}
	var at place
	b, rule := &p.spare, l.Rules[0].Counting(due.override)
	if rule == nil || !p.find(key, rule, nil, b, &at) {
		return false // A bucket that is full has the rule of its next check.
	}
	before := termsOf(b)
	p.shard.Advance(b, l.Rules[0].Unvaried(b, due.override, true), due.at)
	if termsOf(b) == before {
		return false
	}
	o.store(&at, b, true)
	return true
}

// terms are what a bucket has of its rule.
type terms struct {
	rate  bucket.Rate
	under bucket.Mark
	ends  bucket.Instant
}

func termsOf(b *bucket.Bucket) terms {
	t := terms{rate: b.Rate, under: b.Under}
	if b.Past != nil {
		t.ends = b.Past.OverrideEnds
	}
	return t
}

// RetuneAll makes every change of rule that is due, a partition at a time.
func (o *Owner) RetuneAll(ctx context.Context) {
	moved := 0
	for i := range o.partitions {
		moved += o.retunePartition(&o.partitions[i])
		if moved >= retuneStep {
			moved = 0
			if !clock.Sleep(ctx, retunePause) {
				return
			}
		}
	}
}

func (o *Owner) retunePartition(p *partition) (moved int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Phase != promise.Serving {
		return 0
	}
	v := o.View()
	for key := range p.retunings {
		if o.retune(p, key, v) {
			moved++
		}
	}
	p.retunings = nil
	return moved
}
