package state_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

func (r *region) backup(logged ...state.MemberID) []byte {
	r.t.Helper()
	did := map[state.MemberID]bool{}
	for _, id := range logged {
		did[id] = true
	}
	s, err := r.Backup(did)
	if err != nil {
		r.t.Fatal(err)
	}
	return write(r.t, s)
}

// upload sends a file in pieces that end in the middle of blocks, and returns the last answer.
func (r *region) upload(id state.UploadID, file []byte) (refusal state.Refusal) {
	pieces := append(slices.Collect(slices.Chunk(file, 1001)), nil)
	for i, data := range pieces {
		refusal = r.append(state.Command{Upload: &state.Upload{ID: id, Piece: i, Data: data, Last: data == nil}}.Proposal()).Refusal
	}
	return refusal
}

func restoring(id state.UploadID) state.Command {
	return state.Command{Restore: &state.Restore{ID: id}}
}

func (r *region) restore(file []byte) {
	r.t.Helper()
	equal(r.t, "the upload's refusal", r.upload("u", file), "")
	r.accepts(restoring("u"))
}

// aged is a region whose log is longer, and whose epochs are higher, than a new one's.
func aged(t *testing.T) *region {
	r := newRegion(t)
	for range 50 {
		r.append(r.commit(0, func(p *state.Part, _ *state.Record) { p.Release, p.Heir = true, "a" }))
	}
	return r
}

func TestABackupIsChargedForTheOwnersThatDidNotLog(t *testing.T) {
	old := aged(t)
	old.append(old.commit(30, nil))
	for want, logged := range map[bucket.Units][]state.MemberID{70: {"a"}, 60: {"b"}} {
		r := newRegion(t)
		r.restore(old.backup(logged...))
		equal(t, "left", r.left(), want)
		unseen := r.key()
		unseen.Subject.Lo++
		equal(t, "left of a bucket without a record", leftIn(r.Machine, unseen, r.rule(), r.now), want+30)
	}
	equal(t, "left in the region that was saved", old.left(), 70)
}

func TestABackupIsChargedAtTheOwnersCeiling(t *testing.T) {
	old, r := newRegion(t), newRegion(t)
	old.policy(`limits: [{name: daily, rate: 100/day, allowance: 2}]`)
	r.restore(old.backup())
	equal(t, "left", r.left(), 90)
}

func TestARestoredLossCountsOnce(t *testing.T) {
	old := aged(t)
	old.append(old.commit(30, nil))
	old.accepts(old.end("a"))
	r := newRegion(t)
	r.restore(old.backup())
	equal(t, "left", r.left(), 60)
	r.append(r.commit(45, nil))
	equal(t, "left by the new owner's record", r.left(), 55)
	r.accepts(r.end("a"))
	equal(t, "left after the next loss", r.left(), 45)
}

func TestWhatAnOwnerRememberedCannotUndoARestore(t *testing.T) {
	old, r := newRegion(t), aged(t)
	old.append(old.commit(90, nil))
	before := r.View().Owners[partition]
	r.append(r.commit(1, nil))
	late := r.commit(2, nil)
	r.restore(old.backup("a"))

	equal(t, "disowned", len(r.append(late).Disowned), 1)
	equal(t, "left", r.left(), 10)
	equal(t, "owner", r.View().Owners[partition], state.Ownership{Owner: "a", Epoch: before.Epoch + 1})
}

func TestARestoredReportRemovesNoLaterOne(t *testing.T) {
	report := func(r *region, used bucket.Units) {
		r.append(state.Proposal(state.NewReport(r.process("b"), 1).Add(&state.Usage{Key: r.key(), Used: r.used(used)})))
	}
	old, r := aged(t), newRegion(t)
	report(old, 20)
	r.restore(old.backup("a"))
	equal(t, "left", r.left(), 80)

	restored := r.Shard(partition).Reports(r.View().Decides)[r.key()][0].ID
	report(r, 5)
	r.append(r.commit(20, func(_ *state.Part, record *state.Record) { record.Folded = restored }))
	equal(t, "left once the first is folded", r.left(), 75)
}

func TestARestoreTakesThePolicyAndLeavesTheCluster(t *testing.T) {
	const key = "the old key"
	old, r := newRegion(t), newRegion(t)
	old.accepts(state.Command{Found: &state.Founding{Cluster: "the-old-cluster", Key: []byte(key)}})
	old.append(old.commit(30, nil))
	old.accepts(state.Command{Override: state.OverrideOf(old.key(), &bucket.Override{Note: "kept"})})
	old.policy(`limits: [{name: other, rate: 1/s}]`)
	r.accepts(state.Command{Found: &state.Founding{Cluster: "new"}})
	r.accepts(r.renewal("c", 1))
	for _, source := range []string{daily + "#2", daily + "#3"} {
		r.policy(source)
	}

	file := old.backup("a")
	equal(t, "the file names the cluster", bytes.Contains(file, []byte("the-old-cluster")), false)
	equal(t, "the file has the key", bytes.Contains(file, []byte("dGhlIG9sZCBrZXk")), false)
	r.restore(file)
	v := r.View()
	equal(t, "cluster", v.Cluster, "new")
	equal(t, "members", len(v.Members), 3)
	equal(t, "restored", v.Restored, r.Applied())
	equal(t, "the revision that operators see", v.Policies.Stamp().Number, 2)
	equal(t, "the revision that members compare", v.Policies.Number, 4)

	r.wait(0)
	r.policy(daily)
	equal(t, "left of a limit that comes back", r.left(), 70)
	equal(t, "override", r.View().Override(r.key(), r.now).Note, "kept")
}

func TestAnUploadChangesNothingUnlessItIsRestored(t *testing.T) {
	file := newRegion(t).backup("a")
	newer := bytes.Clone(file)
	newer[len("varco snapshot\n")] = state.Format + 1
	piece := func(id state.UploadID, n int) state.Command {
		return state.Command{Upload: &state.Upload{ID: id, Piece: n, Data: file[n : n+1]}}
	}
	for name, script := range map[string]func(*region){
		"cut short":      func(r *region) { equal(t, "refusal", r.upload("u", file[:len(file)-1]), state.Unsound) },
		"too long":       func(r *region) { equal(t, "refusal", r.upload("u", append(file, 0)), state.Unsound) },
		"newer":          func(r *region) { equal(t, "refusal", r.upload("u", newer), state.Unreadable) },
		"unfinished":     func(r *region) { r.accepts(piece("u", 0)); r.refuses(restoring("u"), state.Stale) },
		"a piece missed": func(r *region) { r.accepts(piece("u", 0)); r.refuses(piece("u", 2), state.Stale) },
		"displaced": func(r *region) {
			r.upload("u", file)
			r.accepts(piece("other", 0))
			r.refuses(restoring("u"), state.Stale)
		},
		"abandoned": func(r *region) {
			r.upload("u", file)
			r.accepts(state.Command{Upload: &state.Upload{ID: "u", Abandon: true}})
			equal(t, "uploading", r.Uploading(), false)
		},
		"left standing": func(r *region) {
			r.upload("u", file)
			r.wait(state.UploadPatience + 1)
			r.refuses(restoring("u"), state.Stale)
			equal(t, "uploading", r.Uploading(), false)
		},
	} {
		r := newRegion(t)
		r.append(r.commit(30, nil))
		script(r)
		equal(t, name, r.left(), 70)
	}
}

func TestRepeatedPiecesAndRestoresCountOnce(t *testing.T) {
	file, r := newRegion(t).backup("a"), newRegion(t)
	r.upload("u", file)
	r.restore(file)
	r.append(r.commit(30, nil))
	r.refuses(restoring("u"), state.Stale)
	equal(t, "left", r.left(), 70)
}

func TestAReplicaThatCouldNotReadARestoreStops(t *testing.T) {
	r := newRegion(t)
	file := r.backup("a")
	r.upload("u", bytes.Replace(file, []byte(`"opened"`), []byte(`"future"`), 1))
	if _, err := r.Apply(r.Applied()+1, restoring("u").Proposal().Entry(r.now)); !errors.Is(err, state.ErrNewerFormat) {
		t.Error(err)
	}
}

func TestASnapshotFromBeforeARestoreReplaysIt(t *testing.T) {
	old, r := newRegion(t), newRegion(t)
	old.append(old.commit(30, nil))
	before, taken := r.snapshot(), len(r.log)
	early := write(t, before)
	r.upload("u", old.backup())
	if _, err := r.Snapshot(); !errors.Is(err, state.ErrUploading) {
		t.Errorf("a snapshot in the middle of an upload: %v", err)
	}
	equal(t, "outdated", before.Outdated(), false)
	r.accepts(restoring("u"))
	equal(t, "outdated", before.Outdated(), true)
	r.append(r.commit(50, nil))

	// Its shards were copied before the restore, or after it.
	for _, file := range [][]byte{early, write(t, before)} {
		replica := state.NewMachine()
		if err := replica.Restore(bytes.NewReader(file)); err != nil {
			t.Fatal(err)
		}
		for i := taken; i < len(r.log); i++ {
			if _, err := replica.Apply(state.Index(i+1), r.log[i]); err != nil {
				t.Fatal(err)
			}
		}
		equal(t, "left", leftIn(replica, r.key(), r.rule(), r.now), 50)
		equal(t, "owners", replica.View().Owners, r.View().Owners)
	}
}

// An entry that panics would stop every replica, at every start.
func FuzzRestore(f *testing.F) {
	f.Add(uint16(0), []byte{})
	f.Add(uint16(9000), []byte("null"))
	f.Fuzz(func(t *testing.T, fromEnd uint16, patch []byte) {
		r := newRegion(t)
		r.append(r.commit(30, nil))
		r.accepts(state.Command{Override: state.OverrideOf(r.key(), &bucket.Override{Note: "kept"})})
		file := r.backup()
		copy(file[len(file)-int(fromEnd)%len(file):], patch)
		if r.upload("u", file) == "" {
			r.accepts(restoring("u"))
		}
	})
}
