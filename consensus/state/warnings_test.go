package state

import (
	"bytes"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
)

// warned is a region with a clock, and warnings about a window that ends on its tenth day.
type warned struct {
	*Machine
	t   *testing.T
	now bucket.Instant
}

const warnedWindowEnd = bucket.Instant(10 * bucket.Day)

func newWarned(t *testing.T) *warned {
	r := &warned{Machine: NewMachine(), t: t, now: 1000}
	r.want("", Command{Found: &Founding{Region: "roma", Cluster: "c"}})
	r.want("", Command{Raise: &Raise{To: Level2}})
	r.want("", Command{Policy: &SetPolicy{Source: []byte(`limits: [{name: l, rate: 100/s}]`)}})
	return r
}

func (r *warned) want(refusal Refusal, c Command) {
	r.t.Helper()
	result, err := r.Apply(r.Applied()+1, c.Proposal().Entry(r.now))
	must(r.t, err)
	if result.Refusal != refusal {
		r.t.Fatalf("the refusal is %q, want %q", result.Refusal, refusal)
	}
}

func (r *warned) wantWaiting(n int) {
	r.t.Helper()
	if got := len(r.View().Warnings.Queue); got != n {
		r.t.Fatalf("%d warnings wait, want %d", got, n)
	}
}

func (r *warned) enlist(id MemberID, channels ...warning.Channel) {
	p := Process{ID: id, Incarnation: 1}
	r.want("", Command{Renew: &Renew{Process: p, Contact: Contact{Name: string(id)}, Sequence: 1, Intent: Serving, Seen: r.now}})
	r.want("", Command{Warn: &Warn{Courier: &Enlist{Process: p, Channels: channels}}})
}

func warningID(n int) warning.ID {
	return warning.NewID("", bucket.Key{Subject: bucket.Subject{Lo: uint64(n)}}, 0, warnedWindowEnd, 80)
}

// fires has the warnings from the first to before the second.
func fires(from, to int) Command {
	w := &Warn{}
	for n := from; n < to; n++ {
		w.Fire = append(w.Fire, warning.Event{ID: warningID(n), WindowStart: time.Unix(0, 0), WindowEnd: warnedWindowEnd.Time()})
	}
	return Command{Warn: w}
}

func delivers(channel warning.Channel, n int) Command {
	return Command{Warn: &Warn{Delivery: &Delivery{Channel: channel, Delivered: []warning.ID{warningID(n)}}}}
}

func TestAWarningFiresOnceAndWaitsForEveryChannel(t *testing.T) {
	r := newWarned(t)
	r.want("", fires(0, 1))
	r.enlist("a", warning.Kafka, warning.Webhook)
	r.want("", fires(0, 2))
	r.wantWaiting(2)
	before := r.View()
	r.want("", delivers(warning.Webhook, 0))
	r.want("", delivers(warning.Webhook, 0))
	r.wantWaiting(2)
	r.want("", delivers(warning.Kafka, 0))
	r.wantWaiting(1)
	r.want(Unchanged, fires(0, 2))
	if len(before.DueWarnings(warning.Webhook, r.now, 9)) != 2 {
		t.Error("a published view has changed")
	}

	r.want("", delivers(warning.Webhook, 1))
	r.want("", Command{Warn: &Warn{Courier: &Enlist{Process: Process{"a", 1}, Channels: []warning.Channel{warning.Webhook}}}})
	r.wantWaiting(0)
}

func TestAFullQueueHoldsWarningsBack(t *testing.T) {
	const batch = 500
	r := newWarned(t)
	r.enlist("a", warning.Webhook)
	for n := 0; n < MaxWaitingWarnings; n += batch {
		r.want("", fires(n, n+batch))
	}
	r.want(Full, fires(MaxWaitingWarnings, MaxWaitingWarnings+1))
	r.want("", delivers(warning.Webhook, 7))
	r.want("", fires(MaxWaitingWarnings-batch, MaxWaitingWarnings+1))
	r.wantWaiting(MaxWaitingWarnings)
	for n := range MaxWaitingWarnings + 100 {
		if has := r.View().Warnings.Marks.Has(warningID(n)); has != (n <= MaxWaitingWarnings) {
			t.Fatalf("warning %d is marked: %v", n, has)
		}
	}
}

func TestAWarningIsGivenUpAndForgottenButNeverFiresAgain(t *testing.T) {
	r := newWarned(t)
	r.want("", fires(0, 1))
	r.now = r.now.Add(warningPatience - time.Hour)
	r.want(Unchanged, fires(0, 1))
	r.wantWaiting(1)
	r.now = r.now.Add(time.Hour)
	r.want(Unchanged, fires(0, 1))
	r.wantWaiting(0)
	r.now = WarningLapses(0, warnedWindowEnd)
	r.want(Unchanged, fires(0, 1))
	r.want(Unchanged, fires(0, 1))
	if w := r.View().Warnings; w.Marks != nil || w.Fired != 1 || w.Expired != 1 {
		t.Errorf("the warnings are %+v", w)
	}
}

func TestAFailedRoundPassesTheTurnAndPausesOnlyRetries(t *testing.T) {
	r := newWarned(t)
	r.enlist("a", warning.Webhook)
	r.enlist("b")
	r.enlist("c", warning.Webhook)
	r.want("", fires(0, 2))
	var turns string
	for range 20 {
		turns += r.View().Courier(warning.Webhook).Name
		r.want("", Command{Warn: &Warn{Delivery: &Delivery{Channel: warning.Webhook, Failed: []warning.ID{warningID(0)}}}})
	}
	v := r.View()
	paused, resumed := v.DueWarnings(warning.Webhook, r.now.Add(lastRetry-1), 9), v.DueWarnings(warning.Webhook, r.now.Add(lastRetry), 9)
	if turns[:4] != "acac" || len(paused) != 1 || paused[0].Event.ID != warningID(1) || len(resumed) != 2 {
		t.Errorf("the turns were %s; %d are due in the pause, and %d after it", turns, len(paused), len(resumed))
	}
}

func TestARestoreTakesBackNoWarning(t *testing.T) {
	saver, r := newWarned(t), newWarned(t)
	saver.want("", fires(0, 2))
	backup, err := saver.Backup(nil)
	must(t, err)
	r.enlist("a", warning.Webhook)
	r.want("", fires(1, 3))
	r.want("", delivers(warning.Webhook, 1))
	r.want("", Command{Upload: &Upload{ID: "u", Data: encode(t, backup), Last: true}})
	r.want("", Command{Restore: &Restore{ID: "u"}})

	s, err := r.Snapshot()
	must(t, err)
	r.Machine = NewMachine()
	must(t, r.Restore(bytes.NewReader(encode(t, s))))
	r.want(Unchanged, fires(0, 3))
	r.want("", delivers(warning.Webhook, 0))
	r.wantWaiting(1)
	r.want("", delivers(warning.Webhook, 2))
	r.wantWaiting(0)
}
