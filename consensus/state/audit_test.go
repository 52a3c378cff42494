package state_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// auditedRegion is at level 2, and belongs to a cluster.
func auditedRegion(t *testing.T, cluster string) *region {
	r := newRegion(t)
	r.accepts(state.Command{Found: &state.Founding{Region: "milano", Cluster: cluster}})
	r.accepts(state.Command{Raise: &state.Raise{To: state.Level2, Bearers: []state.Process{r.process("a"), r.process("b")}}})
	return r
}

func auditEntry(action state.Action, limit, note string) *state.AuditEntry {
	return &state.AuditEntry{ID: state.NewAuditID(), Action: action, Limit: limit, Note: note}
}

// commitAudit is a commit from a, in an epoch, with some entries.
func (r *region) commitAudit(epoch state.Epoch, entries ...*state.AuditEntry) state.Proposal {
	part := state.Part{Partition: partition, Epoch: epoch}
	for _, e := range entries {
		part.Audit = state.AppendAudit(part.Audit, e)
	}
	r.sequence++
	return state.Proposal(state.NewCommit(r.process("a"), r.sequence).Add(&part))
}

func (r *region) epoch() state.Epoch { return r.View().Owners[partition].Epoch }

func notesOf(t state.Trail) string {
	var notes []string
	for e := range t.Before(state.AuditPosition{At: bucket.Never}) {
		notes = append(notes, e.Note+map[bool]string{true: "*"}[e.Restored])
	}
	return strings.Join(notes, " ")
}

func (r *region) restoreBackupOf(source *region) {
	r.t.Helper()
	backup, err := source.Backup(nil)
	var file bytes.Buffer
	if err != nil || backup.Write(&file) != nil {
		r.t.Fatal("no backup", err)
	}
	r.accepts(state.Command{Upload: &state.Upload{ID: "u", Data: file.Bytes(), Last: true}})
	r.accepts(state.Command{Restore: &state.Restore{ID: "u"}, Audit: auditEntry("snapshot restore", "", "restore")})
}

func TestAnEntryIsKeptOnlyWithItsChange(t *testing.T) {
	r := auditedRegion(t, "one")
	key := bucket.Key{Limit: r.View().Policies.Current.Limits[0].ID, Subject: subject}
	set := func(o *bucket.Override, note string) state.Command {
		return state.Command{Override: state.OverrideOf(key, o), Audit: auditEntry("override set", "daily", note)}
	}
	r.refuses(set(nil, "refused"), state.NotFound)
	r.accepts(set(&bucket.Override{Capacity: 5}, "first"))
	r.accepts(set(&bucket.Override{Capacity: 5}, "repeated"))
	r.accepts(set(&bucket.Override{Capacity: 6}, "second"))

	refund := auditEntry(state.ActionRefund, "daily", "refund")
	late := r.commitAudit(r.epoch(), auditEntry(state.ActionRefund, "daily", "overtaken"))
	r.append(r.commitAudit(r.epoch(), refund))
	r.append(late)
	r.append(r.commitAudit(r.epoch(), refund))
	r.append(r.commitAudit(r.epoch()-1, auditEntry(state.ActionRefund, "daily", "disowned")))

	equal(t, "the trail", notesOf(r.Trail()), "refund second first")
	second := r.Trail()[state.LimitLane].Entries[1]
	equal(t, "the change", second.Before+" -> "+second.After, "capacity 5 -> capacity 6")
}

func TestLevel1TakesNoEntry(t *testing.T) {
	r := newRegion(t)
	e := auditEntry("snapshot save", "", "")
	for _, p := range []state.Proposal{state.Command{Audit: e}.Proposal(), r.commitAudit(r.epoch(), e)} {
		_, refusal := r.View().Admit(p, r.now)
		equal(t, "refusal", refusal, state.Early)
	}
	var file bytes.Buffer
	s, err := r.Snapshot()
	if err != nil || s.Write(&file) != nil || bytes.Contains(file.Bytes(), []byte(`"trail"`)) {
		t.Errorf("its snapshot has a trail, or failed: %v", err)
	}
}

func TestAFloodOfRefundsPushesOutOnlyRefunds(t *testing.T) {
	r := auditedRegion(t, "one")
	r.accepts(state.Command{Audit: auditEntry("snapshot save", "", "save")})
	r.append(r.commitAudit(r.epoch(), auditEntry(state.ActionGrant, "daily", "grant")))
	early := r.Trail()

	// A replica that starts from a snapshot in mid-flood must drop the same entries.
	follower := state.NewMachine()
	for round := range 12 {
		var flood []*state.AuditEntry
		for i := range 700 {
			flood = append(flood, auditEntry(state.ActionRefund, "daily", fmt.Sprint(round, i, strings.Repeat("x", 2000))))
		}
		r.append(r.commitAudit(r.epoch(), flood...))
		if round == 1 {
			var file bytes.Buffer
			s, err := r.Snapshot()
			if err != nil || s.Write(&file) != nil || follower.Restore(&file) != nil {
				t.Fatal("no snapshot", err)
			}
		}
	}
	for i := int(follower.Applied()); i < len(r.log); i++ {
		if _, err := follower.Apply(state.Index(i+1), r.log[i]); err != nil {
			t.Fatal(err)
		}
	}

	trail, size := r.Trail(), 0
	refunds := trail[state.RefundLane]
	for _, e := range refunds.Entries {
		size += e.Bytes()
	}
	if size > state.LaneBytes || size+refunds.Entries[0].Bytes() <= state.LaneBytes {
		t.Errorf("the refunds take %d bytes", size)
	}
	equal(t, "the newest that was dropped", refunds.DroppedUntil, refunds.Entries[0].At-1)
	equal(t, "the replicas agree", reflect.DeepEqual(follower.Trail(), trail), true)
	trail[state.RefundLane] = state.TrailLane{}
	equal(t, "the other lanes are as they were", reflect.DeepEqual(trail, early), true)
	equal(t, "what a reader was given", notesOf(early), "grant save")
}

func TestEntriesGoWithAge(t *testing.T) {
	r := auditedRegion(t, "one")
	r.accepts(state.Command{Audit: auditEntry("snapshot save", "", "old")})
	written := r.now
	r.now = r.now.Add(state.AuditAge)
	r.accepts(state.Command{Audit: auditEntry("snapshot save", "", "new")})
	equal(t, "on its last day", notesOf(r.Trail()), "new old")
	r.now = r.now.Add(time.Second)
	r.accepts(r.renewal("a", 1))
	equal(t, "after it", notesOf(r.Trail()), "new")
	equal(t, "dropped until", r.Trail()[state.RegionLane].DroppedUntil, written)
}

func TestARestoreKeepsTheTrailAndBringsAnotherClusters(t *testing.T) {
	old, young := auditedRegion(t, "one"), auditedRegion(t, "two")
	old.accepts(state.Command{Audit: auditEntry("snapshot save", "", "theirs")})
	young.now = young.now.Add(time.Hour)
	young.accepts(state.Command{Audit: auditEntry("snapshot save", "", "ours")})
	young.restoreBackupOf(old)
	equal(t, "in a new region", notesOf(young.Trail()), "restore ours theirs*")
	young.restoreBackupOf(old)
	equal(t, "twice", notesOf(young.Trail()), "restore restore ours theirs*")

	// A file that claims to be this cluster's own adds nothing.
	forged := auditedRegion(t, "one")
	forged.accepts(state.Command{Audit: auditEntry("snapshot save", "", "forged")})
	old.restoreBackupOf(forged)
	equal(t, "in its own", notesOf(old.Trail()), "restore theirs")
}

func TestAHugeEntryIsCut(t *testing.T) {
	r := auditedRegion(t, "one")
	e := auditEntry("policy apply", "", strings.Repeat("é", 5000))
	e.Details = slices.Repeat([]state.AuditDetail{{Text: strings.Repeat("x", 2000)}}, 400)
	r.accepts(state.Command{Audit: e})
	kept := r.Trail()[state.RegionLane].Entries[0]
	if kept.Bytes() > 260<<10 || !strings.HasSuffix(kept.Note, "é…") || kept.Details[len(kept.Details)-1].Text != "…" {
		t.Errorf("it has %d bytes, and the note %q", kept.Bytes(), kept.Note)
	}
}

func TestAFloodOfChangesToAPartPushesOutOnlyThose(t *testing.T) {
	r := auditedRegion(t, "one")
	r.accepts(state.Command{Audit: auditEntry("policy apply", "", "main")})
	token := auditEntry("token create", "", "token")
	token.Target = "desk"
	r.accepts(state.Command{Audit: token})
	for range 50 {
		e := auditEntry("policy apply", "", "part")
		e.Target, e.Details = "payments", slices.Repeat([]state.AuditDetail{{Text: strings.Repeat("x", 1000)}}, 200)
		r.accepts(state.Command{Audit: e})
	}
	if notes := notesOf(r.Trail()); !strings.HasSuffix(notes, "part token main") || strings.Count(notes, "part") == 50 {
		t.Errorf("the trail has %s", notes)
	}
}

func TestAFullLaneDropsABackupsEntriesBeforeItsOwn(t *testing.T) {
	large := func(note string) state.Command {
		e := auditEntry("policy apply", "", note)
		e.Details = slices.Repeat([]state.AuditDetail{{Text: strings.Repeat("x", 1000)}}, 200)
		return state.Command{Audit: e}
	}
	ours, theirs := auditedRegion(t, "one"), auditedRegion(t, "two")
	ours.accepts(large("ours"))
	ours.now, theirs.now = ours.now.Add(2*time.Hour), theirs.now.Add(time.Hour)
	for range 45 {
		theirs.accepts(large("theirs"))
	}
	ours.restoreBackupOf(theirs)
	given := ours.Trail()
	before := notesOf(given)
	ours.accepts(large("later"))
	equal(t, "the trail", notesOf(ours.Trail()), "later "+strings.Replace(before, "theirs* ", "", 1))
	equal(t, "what a reader was given", notesOf(given), before)
}
