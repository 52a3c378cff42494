package state_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// perPart is how many records a busy owner has for each partition in one commit.
const perPart = 16

// busyRegion is a region at the newest level, in which one member owns every partition.
type busyRegion struct {
	*region
	index state.Index
	// each is how many subjects a partition has.
	each int
}

func newBusyRegion(t testing.TB, buckets int) *busyRegion {
	r := newRegion(t)
	r.accepts(state.Command{Raise: &state.Raise{To: state.NewestLevel, Bearers: []state.Process{r.process("a"), r.process("b")}}})
	claim := &state.Claim{Process: r.process("a")}
	for p := range bucket.Partition(bucket.Partitions) {
		claim.Partitions = append(claim.Partitions, p)
	}
	r.accepts(state.Command{Claim: claim})
	busy := &busyRegion{region: r, index: r.Applied(), each: (buckets/bucket.Partitions/perPart + 1) * perPart}
	for first := 0; first < busy.each; first += perPart {
		busy.apply(busy.commitOf(func(i int) int { return first + i }).Entry(r.now))
	}
	equal(t, "records", r.Records(), busy.each*bucket.Partitions)
	return busy
}

// commitOf returns a commit with perPart records for each partition, of the subjects that pick numbers.
func (r *busyRegion) commitOf(pick func(i int) int) state.Proposal {
	r.sequence++
	commit := state.NewCommit(r.process("a"), r.sequence)
	record := state.Record{Key: r.key(), Bucket: r.used(2)}
	record.Bucket.Rest = int64(bucket.Day / 3)
	for p := range bucket.Partition(bucket.Partitions) {
		part := state.Part{Partition: p, Epoch: r.View().Owners[p].Epoch}
		for i := range perPart {
			hash := uint64(pick(i)+1) * 0x9e3779b97f4a7c15
			record.Key.Subject = bucket.Subject{Hi: hash>>9*bucket.Partitions + uint64(p), Lo: hash}
			part.Records = state.AppendRecord(part.Records, &record)
		}
		commit = commit.Add(&part)
	}
	return state.Proposal(commit)
}

func (r *busyRegion) randomCommit() state.Proposal {
	return r.commitOf(func(int) int { return rand.IntN(r.each) })
}

func (r *busyRegion) apply(entry []byte) {
	r.index++
	if result, err := r.Apply(r.index, entry); err != nil || result.Refusal != "" || result.Disowned != nil {
		r.t.Fatalf("%+v, %v", result, err)
	}
}

func reportPerRecord(b *testing.B) {
	records := float64(b.N * perPart * bucket.Partitions)
	b.ReportMetric(float64(b.Elapsed())/records, "ns/record")
	b.ReportMetric(records/b.Elapsed().Seconds(), "records/s")
}

// BenchmarkApply is what a record costs every replica, on subjects at random.
func BenchmarkApply(b *testing.B) {
	for _, buckets := range []int{10_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprintf("buckets=%d", buckets), func(b *testing.B) {
			r := newBusyRegion(b, buckets)
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				entry := r.randomCommit().Entry(r.now)
				b.StartTimer()
				r.apply(entry)
			}
			reportPerRecord(b)
		})
	}
}

// BenchmarkAdmit is what it costs the leader on top.
func BenchmarkAdmit(b *testing.B) {
	r := newBusyRegion(b, 10_000)
	commit := r.randomCommit()
	for b.Loop() {
		if _, refusal := r.View().Admit(commit, r.now); refusal != "" {
			b.Fatal(refusal)
		}
	}
	reportPerRecord(b)
}

func TestApplyingPlainRecordsAllocatesNothingForEach(t *testing.T) {
	r := newBusyRegion(t, 10_000)
	entries := [][]byte{r.randomCommit().Entry(r.now), r.randomCommit().Entry(r.now)}
	allocations := testing.AllocsPerRun(1, func() {
		r.apply(entries[0])
		entries = entries[1:]
	})
	if allocations > 2 {
		t.Errorf("%v allocations for %d records", allocations, perPart*bucket.Partitions)
	}
}
