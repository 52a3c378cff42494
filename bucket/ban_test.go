package bucket

import (
	"testing"
	"time"
)

// banning returns a rule of ten units in ten seconds, with bans of a minute.
func banning(a Algorithm) *Rule {
	l := &Limit{Algorithm: a, Ban: &BanRule{For: time.Minute, Factor: Unscaled, Max: time.Minute}}
	l.Rules = []*Rule{{Limit: l, Rate: Rate{Count: 10, Period: 10 * time.Second}, Capacity: 10}}
	return l.Rules[0]
}

var banEpoch = At(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))

// offend makes a check of one unit as an owner would, and returns why it was denied.
func offend(b *Bucket, r *Rule, after time.Duration, losses ...Loss) Reason {
	cells := []Cell{{Draw: Draw{Rule: r, Need: 1, Cost: 1}, Bucket: *b}}
	cells[0].Bucket.Advance(r, banEpoch.Add(after))
	passed := Judge(cells)
	cells[0].StartBan(Offence{Losses: losses})
	Apply(cells, passed, &Act{})
	*b = cells[0].Bucket
	return cells[0].Verdict.Reason
}

func TestALossBeginsNoBan(t *testing.T) {
	for _, a := range []Algorithm{TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, SlidingLog} {
		r, loss := banning(a), Loss{At: banEpoch, Allowance: 4}
		var b Bucket
		b.Lose(r, loss.At, loss.Allowance)
		for i := range 50 {
			want := Fits
			if i >= 6 {
				want = Exhausted
			}
			if got := offend(&b, r, 0, loss); got != want {
				t.Fatalf("%v: check %d after a loss is %q, want %q", a, i+1, got, want)
			}
		}
		b.Charge(r, 4)
		if got := offend(&b, r, 0, loss); got != Banned {
			t.Errorf("%v: once its own use is the whole limit, a check is %q", a, got)
		}
	}
}

func TestABusyTokenBucketKeepsItsLossInMind(t *testing.T) {
	r := banning(TokenBucket)
	var b Bucket
	b.Advance(r, banEpoch)
	b.Charge(r, 6)
	b.Lose(r, banEpoch, 4)
	const minute = 60
	for second := range minute {
		if got := offend(&b, r, time.Duration(second+1)*time.Second); got != Fits {
			t.Fatalf("a check at the limit's own rate is %q", got)
		}
	}
	// Without the loss one more would pass now, and nobody would try it again.
	for i := range 50 {
		if got := offend(&b, r, minute*time.Second); got != Exhausted {
			t.Fatalf("try %d is %q", i+1, got)
		}
	}
	var merged Bucket
	merged.Merge(r, b)
	if got := offend(&merged, r, minute*time.Second); got != Exhausted {
		t.Errorf("after a merge of regions, a check is %q", got)
	}
	// Once the bucket has been full, all that it counts is the subject's own.
	for range 10 {
		offend(&b, r, 2*minute*time.Second)
	}
	if got := offend(&b, r, 2*minute*time.Second); got != Banned {
		t.Errorf("past a whole burst of its own, a check is %q", got)
	}
}

func TestTentativeHoldsBeginNoBan(t *testing.T) {
	for want, act := range map[Reason]Act{Exhausted: {Hold: HoldIDStep, TentativeUntil: banEpoch.Add(time.Second)}, Banned: {Pending: true}} {
		r := banning(TokenBucket)
		cells := []Cell{{Draw: Draw{Rule: r, Need: 10, Cost: 10}}}
		cells[0].Bucket.Advance(r, banEpoch)
		Apply(cells, Judge(cells), &act)
		if got := offend(&cells[0].Bucket, r, 0); got != want {
			t.Errorf("behind %+v a check is %q, want %q", act, got, want)
		}
	}
}

func TestABanSurvivesAMergeOfRegions(t *testing.T) {
	r := banning(FixedWindow)
	var banned, other Bucket
	for range 11 {
		offend(&banned, r, 0)
	}
	other.Merge(r, banned)
	if got := offend(&other, r, 30*time.Second); got != Banned {
		t.Errorf("a check is %q", got)
	}
}
