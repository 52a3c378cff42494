package client_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/client"
)

func TestALateSettlementSaysSo(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	c, ctx := connect(t, client.Config{Addrs: addrs}), t.Context()
	model := request("model", "m")
	model.Units = []client.Amount{{Unit: "tokens", Count: 40}}
	const ttl = time.Second
	held := must(c.Reserve(ctx, model, ttl)).Reservation
	time.Sleep(ttl) // It has then run out.
	if a := must(c.Settle(ctx, held, client.Amount{Unit: "tokens", Count: 1})); !a.Expired || a.Changed {
		t.Errorf("got %+v", a)
	}
}
