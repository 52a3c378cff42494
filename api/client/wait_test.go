package client_test

import (
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/client"
)

func TestAWaitOutlastsTheTimeoutAndItsNode(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits on real time")
	}
	t.Parallel()
	members, addrs := startCluster(t, 2)
	r, patient := request("viewer", "v"), connect(t, client.Config{Addrs: addrs})
	holder := must(patient.Reserve(t.Context(), r, time.Hour))

	const timeout = 200 * time.Millisecond
	hasty, answered := connect(t, client.Config{Addrs: addrs, Timeout: timeout}), make(chan client.Decision)
	r.Wait = time.Minute
	go func() {
		d, err := hasty.Reserve(t.Context(), r, 0)
		if err != nil {
			t.Error(err)
		}
		answered <- d
	}()
	waitsFor := func(longer time.Duration) bool {
		return slices.ContainsFunc(members, func(m *member) bool {
			queues := m.node.Traffic().Queues
			return len(queues) == 1 && queues[0].Longest > longer
		})
	}
	eventually(t, "it has waited past its timeout", func() bool { return waitsFor(2 * timeout) })

	// Whichever node it waits at stops, or else it was at the other all along.
	members[0].closeAPI()
	eventually(t, "it waits at the node that is left", func() bool { return waitsFor(0) })
	must(patient.Settle(t.Context(), holder.Reservation))
	if d := <-answered; !d.Allowed || d.Waited < 2*timeout {
		t.Errorf("got %+v", d)
	}
}
