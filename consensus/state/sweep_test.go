package state

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

// A sweep lets go of the lock between its steps, and a digest may be applied just then.
func TestAWholePageInTheMiddleOfASweep(t *testing.T) {
	const limit = 1
	m := NewMachine()
	shard, limits := m.Shard(0), []bucket.LimitID{limit}
	page := &Page{Whole: true, Losses: map[bucket.LimitID][]bucket.Loss{limit: {{At: 1, Allowance: 1}}}}
	shard.copyIn(page, []Record{{Key: bucket.Key{Limit: limit}}}, limits, 1)

	s := sweep{Shard: shard, machine: m}
	s.step(s.begin)
	shard.copyIn(page, nil, limits, 1)
	s.step(s.dropRecords)
	s.step(s.dropLosses)
	if len(shard.losses[limit]) != 1 {
		t.Error("the sweep dropped a loss that it had not looked at")
	}
}
