package state_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
)

// admit commits one more unit, with the reports that wait, as an owner would.
func (r *region) admit() {
	r.append(r.commit(0, func(_ *state.Part, record *state.Record) {
		r.Shard(partition).Estimate(r.key(), r.rule(), r.now, &record.Bucket)
		record.Bucket.Charge(r.rule(), 1)
		for _, report := range r.Shard(partition).Reports(r.View().Decides)[r.key()] {
			record.Folded = report.ID
		}
	}))
}

// restart leaves r with only what a snapshot has.
func (r *region) restart() {
	file := write(r.t, r.snapshot())
	r.Machine = state.NewMachine()
	if err := r.Restore(bytes.NewReader(file)); err != nil {
		r.t.Fatal(err)
	}
}

// Regions move a limit about, each by its own policies, and hear of each other in any order.
func TestMovesInAnyOrderCountEachUnitOnce(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			milano, roma, napoli := threeRegions(t, "roma")
			all, random, left := []*region{milano, roma, napoli}, rand.New(rand.NewPCG(seed, 0)), milano.left()
			deciders := func() (those []*region) {
				for _, r := range all {
					if r.decides() {
						those = append(those, r)
					}
				}
				return those
			}
			for step := range 250 {
				r, other := all[random.IntN(3)], all[random.IntN(3)]
				switch n := random.IntN(40); {
				case n < 2:
					r.policy(amongThree(string(other.View().Region)) + fmt.Sprint(" #", step))
				case n < 3:
					r.restart()
				case n < 7:
					r.lease(1)
					left--
				case n < 13 && r.decides():
					r.admit()
					left--
				case n < 18:
					r.turn()
				case r != other:
					r.hear(other)
				}
				if len(deciders()) > 1 {
					t.Fatalf("two regions decide after step %d", step)
				}
			}
			meet(all...)
			if len(deciders()) != 1 {
				t.Fatalf("%d regions decide", len(deciders()))
			}
			home := deciders()[0]
			home.admit()
			meet(all...)
			for _, r := range all {
				equal(t, "the home", r.rule().Limit.Home, home.View().Region)
				equal(t, "left", r.left(), left-1)
				equal(t, "reports that wait", r.Reported(), 0)
				for _, other := range all {
					equal(t, "there is news", other != r && other.News(r.View().Query(other.View().Region)) == nil, false)
				}
			}
		})
	}
}
