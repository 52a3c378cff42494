// Package kafka_test holds docs/kafka.md to a real broker and real nodes.
package kafka_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

const policy = `limits:
  - {name: plan, per: tenant, rate: 3/366d, status: 402}
`

// The broker is slow to start, so one run has every fault, while top-ups keep coming.
func TestTopUpsCountOnceThroughARestartAndRebalances(t *testing.T) {
	kafka := startBroker(t)
	operator := admin{t, kafka.client()}
	operator.createTopics()
	operator.allowNodes()
	shop := &billing{t: t, broker: kafka, sold: map[string][]int64{}}
	shop.transact("tenant-0", "withdrawn", 1_000_000, kgo.TryAbort)
	shop.transact("tenant-0", "paid", 2_000_000, kgo.TryCommit)
	stopSelling := shop.sell()

	t.Log("three nodes share the topic")
	region := proc.StartCluster(t, policy, kafka.nodeFlags()...)
	a := region.Node("a")
	group := a.AwaitLog(`msg="reading top-ups".* group=(\S+)\s`)[1]
	stories := map[string]story{"early": {denied: runOut(t, a, "early"), exhausted: 1}}
	operator.awaitMembers(group, 3)
	awaitGrants(t, region.Running()...)
	awaitEvents(t, kafka, stories)

	t.Log("the broker crashes, and comes back")
	kafka.Kill()
	a.AwaitLog("cannot read top-ups from Kafka")
	kafka.restart()
	awaitGrants(t, region.Running()...)
	stories["late"] = story{denied: runOut(t, a, "late"), exhausted: 1}

	t.Log("a node joins")
	region.Start("d")
	operator.awaitMembers(group, 4)
	awaitGrants(t, region.Running()...)

	t.Log("the leader is killed just after a grant, so likely before it commits the offset")
	victim := region.Leader()
	awaitEvents(t, kafka, stories)
	awaitGrants(t, victim)
	victim.Kill()
	operator.awaitMembers(group, 3)
	awaitGrants(t, region.Running()...)

	t.Log("the books are closed")
	stopSelling()
	operator.awaitCommits(group, shop.ends)
	shop.audit(region.Running()[0])
}

// awaitGrants waits until each node has applied another top-up.
func awaitGrants(t *testing.T, nodes ...*proc.Node) {
	t.Helper()
	seen := map[*proc.Node]int{}
	for _, n := range nodes {
		seen[n] = len(n.Log())
	}
	for _, n := range nodes {
		proc.Eventually(t, n.Name+" to apply a top-up", func() error {
			if !strings.Contains(n.Log()[seen[n]:], "top-up applied") {
				return errors.New("it has not")
			}
			return nil
		})
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), proc.Patience)
	t.Cleanup(cancel)
	return ctx
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
