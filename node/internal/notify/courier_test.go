package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/rig"
)

// inbox is a receiver. Its answer, if set, says whether it takes a warning.
type inbox struct {
	mu       sync.Mutex
	answer   func(context.Context, *warning.Event) error
	attempts int
	taken    []warning.Event
}

func (in *inbox) Send(ctx context.Context, e *warning.Event) error {
	in.mu.Lock()
	answer := in.answer
	in.attempts++
	in.mu.Unlock()
	if answer != nil {
		if err := answer(ctx, e); err != nil {
			return err
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.taken = append(in.taken, *e)
	return nil
}

func (in *inbox) answers(answer func(context.Context, *warning.Event) error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.answer = answer
}

func (in *inbox) read() (attempts int, taken []warning.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.attempts, slices.Clone(in.taken)
}

func (in *inbox) wantTaken(t *testing.T, want int) {
	t.Helper()
	if _, taken := in.read(); len(taken) != want {
		t.Fatalf("the receiver has taken %d warnings, want %d", len(taken), want)
	}
}

func down(context.Context, *warning.Event) error { return errors.New("it is down") }

func serve(n *rig.Node) (hook, kafka *inbox) {
	hook, kafka = new(inbox), new(inbox)
	s := &Service{Replica: n.Replica, Receivers: map[warning.Channel]warning.Receiver{warning.Webhook: hook, warning.Kafka: kafka}}
	n.Go(s.Run)
	time.Sleep(2 * pollEvery)
	return hook, kafka
}

// queue fires one threshold for so many subjects.
func queue(n *rig.Node, subjects int, percent bucket.Percent) {
	w := &state.Warn{}
	for i := range uint64(subjects) {
		id := warning.NewID("", bucket.Key{Subject: bucket.Subject{Lo: i}}, 0, 0, percent)
		w.Fire = append(w.Fire, warning.Event{ID: id, Subject: fmt.Sprint(i), Percent: percent, WindowStart: time.Now(), WindowEnd: time.Now()})
	}
	n.Do(state.Command{Warn: w})
}

func wantProblem(t *testing.T, n *rig.Node, want string) {
	t.Helper()
	all := StatusOf(n.Replica.View(), n.Replica.Time()).Problems()
	if (len(all) == 0) != (want == "") || !strings.Contains(fmt.Sprint(all), want) {
		t.Errorf("the problems are %v, want %q", all, want)
	}
}

func TestWarningsWaitForAChannelAndThenGoOutInOrder(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		queue(n, 100, 80)
		queue(n, 100, 100)
		time.Sleep(overdue)
		wantProblem(t, n, "no node has --webhook-url")
		hook, kafka := serve(n)
		time.Sleep(time.Second)
		hook.wantTaken(t, 200)
		kafka.wantTaken(t, 200)
		wantProblem(t, n, "")
		_, taken := hook.read()
		last := map[string]bucket.Percent{}
		for _, e := range taken {
			if e.Percent <= last[e.Subject] {
				t.Errorf("%s got %s after %s", e.Subject, e.Percent, last[e.Subject])
			}
			last[e.Subject] = e.Percent
		}
	})
}

func TestAReceiverThatIsDownIsSparedAndHoldsUpNoOther(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		hook, kafka := serve(n)
		hook.answers(down)
		queue(n, 200, 80)
		time.Sleep(overdue + time.Second)
		kafka.wantTaken(t, 200)
		wantProblem(t, n, "200 waiting; the last failure was from self: it is down")
		before, _ := hook.read()
		time.Sleep(5 * time.Minute)
		if after, _ := hook.read(); after-before != lanes {
			t.Errorf("it was tried %d times in five minutes, want one round of %d", after-before, lanes)
		}
		hook.answers(nil)
		time.Sleep(5 * time.Minute)
		hook.wantTaken(t, 200)
		kafka.wantTaken(t, 200)
		wantProblem(t, n, "")
	})
}

func TestAWarningThatHangsItsReceiverHoldsUpNoOtherForLong(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		hook, _ := serve(n)
		hook.answers(func(ctx context.Context, e *warning.Event) error {
			if e.Subject == "0" && e.Percent == 80 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		queue(n, 20, 80)
		time.Sleep(2*SendTimeout + time.Second)
		hook.wantTaken(t, 19)
		queue(n, 20, 100)
		time.Sleep(2*SendTimeout + time.Second)
		hook.wantTaken(t, 39)
	})
}

func TestAnOutageOfTheLogRepeatsNoDelivery(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		hook, _ := serve(n)
		hook.answers(func(context.Context, *warning.Event) error {
			n.Log.Fail(rig.NoLeader)
			return nil
		})
		queue(n, 1, 80)
		time.Sleep(2 * overdue)
		wantProblem(t, n, "1 waiting")
		hook.answers(nil)
		n.Reconnect()
		time.Sleep(time.Minute)
		hook.wantTaken(t, 1)
		wantProblem(t, n, "")
	})
}
