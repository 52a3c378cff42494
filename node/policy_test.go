package node_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/node"
)

func TestNoLogWaitsForAPolicyToLoad(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts two regions")
	}
	const main = "parts: {pay: {match: {}, share: 50%}}\nlimits: [{name: plan, per: tenant, rate: 9/day}]\n"
	c := startCluster(t, "limits: [{name: plan, per: tenant, rate: 1/day}]", "a", "b", "c")
	c.start(node.Config{Name: "r", Region: "roma", Bootstrap: []string{"r"}, PeerTimeout: patientTimeout})
	everyNodeHas := func(limit string, rate int) {
		eventually(t, func() error {
			for name, n := range c.nodes {
				if p := n.Policy(); p == nil || p.Named(limit) == nil || int(p.Named(limit).Rules[0].Rate.Count) != rate || n.Status().Upgrade.Shared < 2 {
					return fmt.Errorf("%s lacks %s at %d, or level 2", name, limit, rate)
				}
			}
			return nil
		})
	}
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	everyNodeHas("plan", 1)
	// A node that joins reads the entries from before its time as it meets them.
	before := map[string]int{}
	for name, n := range c.nodes {
		before[name] = n.LoadedLate()
	}

	must(c.nodes["a"].ChangePolicy(t.Context(), node.PolicyChange{Source: []byte(main)}))
	everyNodeHas("plan", 9)
	for i, name := range []string{"a", "b", "c", "r"} {
		// With this padding, the head of the snapshot takes several pieces.
		source := fmt.Appendf(nil, "limits: [{name: q, rate: %d/day}] #%s", 1+i, bytes.Repeat([]byte("."), backup.FrameBytes/3))
		must(c.nodes[name].ChangePolicy(t.Context(), node.PolicyChange{Part: "pay", Source: source}))
		everyNodeHas("pay.q", 1+i)
	}
	must(c.nodes["b"].RollbackPart(t.Context(), "pay", 0))
	everyNodeHas("pay.q", 3)
	var file bytes.Buffer
	must(nil, c.nodes["a"].SaveSnapshot(t.Context(), &file, false))
	must(c.nodes["b"].RestoreSnapshot(t.Context(), &file, true))
	everyNodeHas("pay.q", 3)
	for name, n := range c.nodes {
		equal(t, "policies that "+name+" loaded while its log waited", n.LoadedLate()-before[name], 0)
	}
}
