package client_test

import (
	"errors"
	"testing"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/node"
)

func TestABurstBeforeTheUpgradeIsRefusedAndIsNoOutage(t *testing.T) {
	_, addrs := startCluster(t, 1, func(cfg *node.Config) { cfg.HoldUpgrade = true })
	c := connect(t, client.Config{Addrs: addrs, WhenUnanswered: client.Allow})
	r := request("endpoint", "e")
	r.Rates = []client.Rate{{Limit: "hook", Rate: "1/day burst 5"}}
	if d, err := c.Check(t.Context(), r); !errors.Is(err, client.ErrNeedsUpgrade) {
		t.Errorf("got %+v, %v", d, err)
	}
}
