package kafka_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/varco-limiter/varco/test/internal/proc"
)

const (
	topUpsTopic, eventsTopic = "top-ups", "varco-events"
	// partitions gives each of four nodes some.
	partitions = 8
)

// admin does and sees what Kafka's operator would.
type admin struct {
	t      *testing.T
	client *kgo.Client
}

func (a admin) createTopics() {
	a.t.Helper()
	request := kmsg.NewPtrCreateTopicsRequest()
	for _, name := range []string{topUpsTopic, eventsTopic} {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1})
	}
	response, err := request.RequestWith(patient(a.t), a.client)
	noError(a.t, err)
	for _, topic := range response.Topics {
		noError(a.t, kerr.ErrorForCode(topic.ErrorCode))
	}
}

// allowNodes gives them the rights that docs/kafka.md asks for, and no more.
func (a admin) allowNodes() {
	a.t.Helper()
	allow := func(op kmsg.ACLOperation, kind kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, name string) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			Principal: "User:" + user, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow,
			Operation: op, ResourceType: kind, ResourcePatternType: pattern, ResourceName: name,
		}
	}
	request := kmsg.NewPtrCreateACLsRequest()
	request.Creations = []kmsg.CreateACLsRequestCreation{
		allow(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, topUpsTopic),
		allow(kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, eventsTopic),
		allow(kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, kmsg.ACLResourcePatternTypePrefixed, "varco."),
	}
	response, err := request.RequestWith(patient(a.t), a.client)
	noError(a.t, err)
	for _, result := range response.Results {
		noError(a.t, kerr.ErrorForCode(result.ErrorCode))
	}
}

// awaitMembers waits until a group has ended its rebalance with so many.
func (a admin) awaitMembers(group string, want int) {
	a.t.Helper()
	proc.Eventually(a.t, fmt.Sprintf("a stable group of %d", want), func() error {
		request := kmsg.NewPtrDescribeGroupsRequest()
		request.Groups = []string{group}
		response, err := request.RequestWith(patient(a.t), a.client)
		if err != nil {
			return err
		}
		if g := response.Groups[0]; g.State != "Stable" || len(g.Members) != want {
			return fmt.Errorf("it is %q, with %d members and error code %d", g.State, len(g.Members), g.ErrorCode)
		}
		return nil
	})
}

// awaitCommits waits until a group has committed these offsets of the top-ups.
func (a admin) awaitCommits(group string, want [partitions]int64) {
	a.t.Helper()
	proc.Eventually(a.t, "the group to commit every top-up", func() error {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group = group
		response, err := request.RequestWith(patient(a.t), a.client)
		if err != nil {
			return err
		}
		var got [partitions]int64
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				got[p.Partition] = p.Offset
			}
		}
		if got != want {
			return errors.Join(fmt.Errorf("it is at %v of %v", got, want), kerr.ErrorForCode(response.ErrorCode))
		}
		return nil
	})
}
