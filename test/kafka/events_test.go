package kafka_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

// runOut has a node deny a tenant's plan several times, and returns how many.
func runOut(t *testing.T, n *proc.Node, tenant string) (denied int) {
	t.Helper()
	byOwner := 0
	proc.Eventually(t, "the plan of "+tenant+" to run out", func() error {
		d, err := n.Limiter.Check(patient(t), &varcov1.CheckRequest{Attributes: map[string]string{"tenant": tenant}})
		noError(t, err)
		if !d.Allowed {
			denied++
		}
		// A lease's denial says nothing of the plan.
		if !d.Allowed && !d.Degraded {
			byOwner++
		}
		if byOwner < 5 {
			return fmt.Errorf("the last answer was %v", d)
		}
		return nil
	})
	return denied
}

// A story is what the events say of one tenant.
type story struct{ denied, exhausted int }

// awaitEvents reads the topic from its start, until it tells these stories.
func awaitEvents(t *testing.T, b *broker, want map[string]story) {
	t.Helper()
	client, ctx, got := b.client(kgo.ConsumeTopics(eventsTopic)), patient(t), map[string]story{}
	for fmt.Sprint(got) != fmt.Sprint(want) {
		if ctx.Err() != nil {
			t.Fatalf("the events say %+v, want %+v", got, want)
		}
		for _, m := range client.PollFetches(ctx).Records() {
			var e struct {
				Type, Limit, Subject    string
				Attributes              struct{ Tenant string }
				Status, Count, Capacity int
			}
			noError(t, json.Unmarshal(m.Value, &e))
			s := got[e.Attributes.Tenant]
			switch {
			case e.Limit != "plan" || e.Subject != string(m.Key):
				t.Errorf("an event has the key %q and the value %s", m.Key, m.Value)
			case e.Type == "denied" && e.Status == 402:
				s.denied += e.Count
			case e.Type == "exhausted" && e.Capacity == 3:
				s.exhausted++
			default:
				t.Errorf("an unexpected event: %s", m.Value)
			}
			got[e.Attributes.Tenant] = s
		}
	}
}
