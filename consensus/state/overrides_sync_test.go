package state

import (
	"bytes"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// syncing is a replica that is given the pieces of syncs by hand.
type syncing struct {
	*Machine
	t     *testing.T
	limit bucket.LimitID
	now   bucket.Instant
}

func newSyncing(t *testing.T) *syncing {
	m := NewMachine()
	apply(t, m, Command{Raise: &Raise{To: NewestLevel}})
	apply(t, m, Command{Policy: &SetPolicy{Source: []byte(`limits: [{name: l, per: user, rate: 100/s}]`)}})
	return &syncing{m, t, m.View().Policies.Current.Limits[0].ID, 1000}
}

func (s *syncing) want(refusal Refusal, c Command) {
	s.t.Helper()
	result, err := s.Apply(s.Applied()+1, c.Proposal().Entry(s.now))
	must(s.t, err)
	if result.Refusal != refusal {
		s.t.Fatalf("refused as %q, want %q", result.Refusal, refusal)
	}
}

func (s *syncing) key(p uint64) bucket.Key {
	return bucket.Key{Limit: s.limit, Subject: bucket.Subject{Hi: p, Lo: 1}}
}

// piece gives the one subject of each of some partitions a burst.
func (s *syncing) piece(id UploadID, from, to bucket.Partition, burst bucket.Units) Command {
	piece := &SyncPiece{SyncHead: SyncHead{ID: id, Limit: s.limit, Prune: true}, First: from}
	for p := from; p < to; p++ {
		piece.Rows = append(piece.Rows, AppendSyncRow(nil, SyncRow{s.key(uint64(p)).Subject, &bucket.Override{Capacity: burst}}))
	}
	return Command{Sync: piece}
}

func TestOnlyTheLastPieceOfASyncChangesAnything(t *testing.T) {
	s := newSyncing(t)
	s.want(Stale, s.piece("a", 100, 200, 7))
	s.want("", s.piece("a", 0, 100, 7))
	s.want("", s.piece("a", 0, 100, 7))
	s.want(Stale, s.piece("a", 200, bucket.Partitions, 7))
	if n := s.View().overrides.count; n != 0 {
		t.Fatalf("%d overrides before the last piece", n)
	}
	s.want("", s.piece("a", 100, bucket.Partitions, 7))

	// Sent again after another change, the last piece gets the same answer and undoes nothing.
	s.want("", Command{Override: OverrideOf(s.key(200), &bucket.Override{Capacity: 9})})
	s.want("", s.piece("a", 100, bucket.Partitions, 7))
	if got, o := s.View().SyncCounts("a"), s.View().Override(s.key(200), s.now); got != (SyncCounts{Added: bucket.Partitions}) || o.Capacity != 9 {
		t.Errorf("got %v, and %+v", got, o)
	}
}

func TestAReplicaFromASnapshotInTheMiddleOfASyncEndsTheSame(t *testing.T) {
	s := newSyncing(t)
	stray := bucket.Key{Limit: s.limit, Subject: bucket.Subject{Hi: 5, Lo: 2}}
	s.want("", s.piece("before", 0, bucket.Partitions, 3))
	s.want("", s.piece("a", 0, 100, 7))
	snapshot, err := s.Snapshot()
	must(t, err)
	joined := &syncing{NewMachine(), t, s.limit, s.now}
	must(t, joined.Restore(bytes.NewReader(encode(t, snapshot))))

	for _, replica := range []*syncing{s, joined} {
		// Both come after their partitions were prepared.
		replica.want("", Command{Override: OverrideOf(s.key(4), &bucket.Override{Block: true})})
		replica.want("", Command{Override: OverrideOf(stray, &bucket.Override{Capacity: 1})})
		replica.want("", s.piece("a", 100, bucket.Partitions, 7))
		v := replica.View()
		if got := v.SyncCounts("a"); got != (SyncCounts{Changed: 271, Removed: 1, Had: 272}) || v.overrides.count != 271 {
			t.Errorf("got %+v, and %d overrides", got, v.overrides.count)
		}
		if o := v.Override(s.key(4), s.now); !o.Equal(&bucket.Override{Block: true, Beneath: &bucket.Override{Capacity: 7}}) {
			t.Errorf("the subject that was blocked meanwhile has %+v", o)
		}
		if moved := maps.Collect(v.Synced(5, replica.Applied()-1)); len(moved) != 2 {
			t.Errorf("the buckets to move in partition 5 are %v", moved)
		}
	}
	if a, b := s.View().overrides, joined.View().overrides; !reflect.DeepEqual(a.of, b.of) || !reflect.DeepEqual(a.syncs, b.syncs) {
		t.Error("the replicas differ")
	}
}

func TestSyncsThatStopAreDroppedAndThoseThatEndAreBounded(t *testing.T) {
	s := newSyncing(t)
	for i := range MaxOpenSyncs {
		s.want("", s.piece(UploadID(rune('a'+i)), 0, 1, 7))
	}
	s.want(Busy, s.piece("more", 0, 1, 7))
	s.now = s.now.Add(syncPatience + time.Second)
	for i := range 2 * maxEndedSyncs {
		s.want("", s.piece(UploadID(rune('A'+i))+"!", 0, bucket.Partitions, 7))
	}
	s.want(Stale, s.piece("a", 1, bucket.Partitions, 7))
	if n := len(s.View().overrides.syncs); n != maxEndedSyncs {
		t.Errorf("%d syncs are kept", n)
	}
}

func TestARegionAtTheFirstLevelGetsNoLayers(t *testing.T) {
	s := newSyncing(t)
	s.want("", Command{Override: OverrideOf(s.key(0), &bucket.Override{Capacity: 9})})
	s.want("", Command{Override: OverrideOf(s.key(0), &bucket.Override{Block: true})})
	for _, reader := range []Level{Level1, Level2} {
		d := Digest{Pages: []Page{s.shards[0].page(s.View(), &Round{Limits: []bucket.LimitID{s.limit}}, digestBytes, reader)}}
		if needs, err := d.needs(); max(needs, Level1) != reader || err != nil || !d.Pages[0].Overrides[0].Override.Block {
			t.Errorf("a digest for level %d needs level %d: %v", reader, needs, err)
		}
	}
	if _, refusal := NewMachine().View().Admit(s.piece("a", 0, 1, 7).Proposal(), s.now); refusal != Early {
		t.Errorf("a sync at level 1 is refused as %q", refusal)
	}
}
