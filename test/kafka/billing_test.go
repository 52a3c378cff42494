package kafka_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

const (
	// tenants shares no factor with partitions, so each one's top-ups are in all of them.
	tenants = 21
	// maxSales keeps a tenant under the 1,000 grants that a bucket remembers.
	maxSales  = 900 * tenants
	saleEvery = 50 * time.Millisecond
)

// billing sells top-ups, and keeps the books that the buckets must agree with.
type billing struct {
	t      *testing.T
	broker *broker
	// sold has the units of each tenant's top-ups.
	sold map[string][]int64
	// ends has the offset after each partition's last message.
	ends [partitions]int64
}

func (b *billing) producer(options ...kgo.Opt) *kgo.Client {
	return b.broker.client(append(options, kgo.DefaultProduceTopic(topUpsTopic), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

func topUp(tenant, id string, units int64, partition int) *kgo.Record {
	return &kgo.Record{
		Partition: int32(partition % partitions),
		Value:     fmt.Appendf(nil, `{"limit": "plan", "attributes": {"tenant": %q}, "units": %d, "id": %q}`, tenant, units, id),
	}
}

// transact sends a top-up in a transaction.
func (b *billing) transact(tenant, id string, units int64, end kgo.TransactionEndTry) {
	b.t.Helper()
	client := b.producer(kgo.TransactionalID(id))
	noError(b.t, client.BeginTransaction())
	noError(b.t, client.ProduceSync(patient(b.t), topUp(tenant, id, units, 0)).FirstErr())
	noError(b.t, client.EndTransaction(patient(b.t), end))
	if end == kgo.TryCommit {
		b.sold[tenant] = append(b.sold[tenant], units)
	}
}

// sell sends top-ups until stop, so that some are under way at each fault. Every fifth is also sent
// to the next partition, where another node may read it at the same moment.
func (b *billing) sell() (stop func()) {
	client := b.producer()
	// The client calls it for one message at a time.
	acknowledged := func(m *kgo.Record, err error) {
		if err != nil && b.t.Context().Err() == nil {
			b.t.Errorf("the broker did not take %s: %v", m.Value, err)
		}
		b.ends[m.Partition] = max(b.ends[m.Partition], m.Offset+1)
	}
	open, closeShop := context.WithCancel(b.t.Context())
	var selling sync.WaitGroup
	selling.Go(func() {
		for i := 0; i < maxSales && open.Err() == nil; i++ {
			tenant, id, units := fmt.Sprint("tenant-", i%tenants), fmt.Sprint("invoice-", i), int64(i+1)
			b.sold[tenant] = append(b.sold[tenant], units)
			client.Produce(b.t.Context(), topUp(tenant, id, units, i), acknowledged)
			if i%5 == 0 {
				client.Produce(b.t.Context(), topUp(tenant, id, units, i+1), acknowledged)
			}
			time.Sleep(saleEvery)
		}
	})
	b.t.Cleanup(selling.Wait)
	return func() {
		closeShop()
		selling.Wait()
		noError(b.t, client.Flush(patient(b.t)))
	}
}

// audit requires each tenant's bucket to have exactly what it was sold.
func (b *billing) audit(n *proc.Node) {
	b.t.Helper()
	for tenant, sold := range b.sold {
		var bucket *varcov1.Bucket
		proc.Eventually(b.t, "the bucket of "+tenant, func() (err error) {
			bucket, err = n.Admin.GetBucket(patient(b.t), &varcov1.BucketRequest{Limit: "plan", Attributes: map[string]string{"tenant": tenant}})
			if bucket.GetStale() {
				return fmt.Errorf("its owner, %s, is out of reach", bucket.Owner)
			}
			return err
		})
		var want, got int64
		for _, units := range sold {
			want += units
		}
		for _, credit := range bucket.Credits {
			got += credit.Remaining
		}
		if got != want || len(bucket.Credits) != len(sold) {
			b.t.Errorf("%s has %d units in %d grants, and was sold %d in %d", tenant, got, len(bucket.Credits), want, len(sold))
		}
	}
}
