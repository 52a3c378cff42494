package state_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

const homed = `regions: [roma, milano]
limits: [{name: daily, rate: 100/day, allowance: 10}, {name: plan, rate: 9/day, home: milano}]`

// lived returns a region with a little of everything, and a proposal of each kind that it
// would accept next.
func lived(t *testing.T) (*region, []state.Proposal) {
	r := newRegion(t)
	r.accepts(state.Command{Found: &state.Founding{Region: "roma", Cluster: "ours"}})
	r.policy(homed)
	r.append(r.commit(30, nil))
	override := state.OverrideOf(r.key(), &bucket.Override{Rate: bucket.Rate{Count: 5, Period: time.Hour}})
	r.accepts(state.Command{Override: override})
	usage := &state.Usage{Key: r.key(), Used: r.used(20), Amendments: []bucket.Amendment{{}}}
	r.append(state.Proposal(state.NewReport(r.process("b"), 1).Add(usage)))

	plan := r.View().Policies.Current.Limits[1].ID
	record := state.AppendRecord(nil, &state.Record{Key: bucket.Key{Limit: plan, Subject: subject}, Bucket: r.used(3)})
	next := []state.Proposal{r.commit(40, nil), state.Proposal(state.NewReport(r.process("b"), 2).Add(usage))}
	for _, c := range []state.Command{
		r.renewal("c", 1), r.end("a"), {Override: override},
		{Claim: &state.Claim{Process: r.process("b"), Partitions: []bucket.Partition{1, 270}}},
		{Depart: &state.Depart{ID: "a", How: state.Draining}},
		{Forget: &state.Forget{ID: "b", Ban: true}},
		{Policy: &state.SetPolicy{Source: []byte(daily), Over: r.View().Policies.Number}},
		{Adopt: &state.Adopt{Revisions: r.View().Policies.History}},
		{Retire: &state.Retire{Region: "napoli"}},
		{Import: &state.Import{Digest: state.Digest{
			Region: "milano", Cluster: "theirs", Policy: r.View().Policies.Stamp(),
			Custody: map[bucket.LimitID]state.Custody{plan: {Holder: "roma", From: "milano", Generation: 2}},
			Round:   state.Round{Limits: []bucket.LimitID{plan}, Since: 1}, Released: []bucket.LimitID{plan},
			Pages: []state.Page{{Partition: partition, Records: record, Whole: true, Overrides: []*state.SetOverride{override}}},
		}}},
	} {
		next = append(next, c.Proposal())
	}
	return r, next
}

// goesOn uses a machine as a node would, and expects a snapshot that can be read back.
func goesOn(t *testing.T, m *state.Machine, next []state.Proposal) {
	v := m.View()
	m.Sweep(partition, v.At)
	m.Digest(v.Query("milano"), v.At)
	for _, p := range next {
		if _, err := m.Apply(m.Applied()+1, p.Entry(v.At)); err != nil {
			t.Fatal(err)
		}
	}
	s, err := m.Snapshot()
	if err == nil {
		err = state.NewMachine().Restore(bytes.NewReader(write(t, s)))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// FuzzProposal changes one stretch of a sound proposal. Whatever a leader then lets into
// the log must not stop the replicas, which would meet it again at every start.
func FuzzProposal(f *testing.F) {
	for kind := range uint8(12) {
		f.Add(kind, uint16(0), uint16(0), []byte{})
		f.Add(kind, uint16(20), uint16(1), []byte("null"))
	}
	f.Fuzz(func(t *testing.T, kind uint8, at, drop uint16, insert []byte) {
		r, next := lived(t)
		if p := state.Proposal(splice(next[int(kind)%len(next)], at, drop, insert)); p.Readable() {
			r.append(p)
			goesOn(t, r.Machine, next)
		}
	})
}

// FuzzSnapshot does the same to a snapshot's head, or to the block of one partition.
func FuzzSnapshot(f *testing.F) {
	f.Add(true, uint16(0), uint16(0), []byte{})
	f.Add(false, uint16(30), uint16(1), []byte{0xff})
	for _, field := range []string{"view", "committed", "revisions", "overrides"} {
		for _, value := range []string{"null", "[null]", "[{}]", `{"homed":{"1":null}}`, `{"tuned":{"1":null}}`} {
			f.Add(true, uint16(0xffff), uint16(0), []byte(`,"`+field+`":`+value))
		}
	}
	f.Fuzz(func(t *testing.T, inHead bool, at, drop uint16, insert []byte) {
		r, next := lived(t)
		file, start := write(t, r.snapshot()), len("varco snapshot\n")+1
		end := func() int { return start + 8 + int(binary.BigEndian.Uint64(file[start:])) }
		for i := 0; !inHead && i <= partition; i++ {
			start = end()
		}
		block := splice(file[start+8:end()], at, drop, insert)
		file = slices.Concat(file[:start], binary.BigEndian.AppendUint64(nil, uint64(len(block))), block, file[end():])
		if m := state.NewMachine(); m.Restore(bytes.NewReader(file)) == nil {
			goesOn(t, m, next)
		}
	})
}

// splice puts insert in place of some bytes. A place past the end is just before the
// last, which in JSON is where a field can be added.
func splice(b []byte, at, drop uint16, insert []byte) []byte {
	from := min(int(at), len(b)-1)
	return slices.Concat(b[:from], insert, b[min(from+int(drop), len(b)):])
}
