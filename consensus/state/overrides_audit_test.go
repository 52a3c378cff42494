package state

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func TestTheTrailHasTheSubjectsOfASync(t *testing.T) {
	for name, note := range map[string]string{"up to a count": "", "up to a size": strings.Repeat("n", 256)} {
		s := newSyncing(t)
		gone := s.key(bucket.Partitions - 1)
		s.want("", Command{Override: OverrideOf(gone, &bucket.Override{Capacity: 9, Note: "contract"})})
		piece := &SyncPiece{SyncHead: SyncHead{ID: "a", Limit: s.limit, Prune: true, Force: true}, Rows: make([][]byte, bucket.Partitions)}
		for i := range uint64(1500) {
			subject := bucket.Subject{Hi: i, Lo: 2}
			piece.Rows[subject.Partition()] = AppendSyncRow(piece.Rows[subject.Partition()], SyncRow{subject, &bucket.Override{Capacity: 7, Note: note}})
		}
		s.want("", Command{Sync: piece, Audit: &AuditEntry{ID: 1, Action: ActionSync, Limit: "l"}})

		e := s.Trail()[LimitLane].Entries[0]
		if kept := len(e.Details) - 1; (kept == maxAuditedChanges) != (note == "") || e.Details[0].Subject != gone.Subject.String() {
			t.Errorf("%s: %d are kept, from %+v", name, kept, e.Details[0])
		}
		if got := e.About([]string{gone.Subject.String()}); got.Before != `capacity 9, note "contract"` || got.After != "" || got.Details != nil {
			t.Errorf("%s: the removal is %+v", name, got)
		}
		if got := e.About([]string{"another"}); len(got.Details) != 1 || !strings.Contains(got.Details[0].Text, "does not have the subjects of") {
			t.Errorf("%s: a subject that may have been left out has %+v", name, got)
		}
	}
}

func TestARestoreCountsNoExpiredOverride(t *testing.T) {
	s := newSyncing(t)
	s.want("", Command{Override: OverrideOf(s.key(1), &bucket.Override{Block: true, Expires: s.now.Add(time.Second)})})
	s.now = s.now.Add(time.Minute)
	s.want("", Command{Override: OverrideOf(s.key(2), &bucket.Override{Block: true})})
	var e AuditEntry
	describeChange(&e, &Command{Restore: &Restore{}}, s.View(), s.View())
	if want := "revision 1, 1 overrides"; e.Before != want || e.After != want {
		t.Errorf("got %q and %q", e.Before, e.After)
	}
}
