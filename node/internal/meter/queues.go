package meter

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
)

// maxQueues is how many queues a member tells of.
const maxQueues = 256

// Queue is the checks that wait for one bucket.
type Queue struct {
	Key bucket.Key
	// Limit is the name of its limit, and Whose its subject's attributes, with secrets masked.
	Limit, Whose string
	// Currency is set if its units are money.
	Currency bucket.Currency
	queue.Summary
}

// readQueues returns Traffic's Waiting and Queues.
func (m *Meter) readQueues() (waiting map[string]int, longest []Queue) {
	if m.Queues == nil {
		return nil, nil
	}
	all := m.Queues()
	waiting = map[string]int{}
	for _, q := range all {
		waiting[q.Limit] += q.Waiters
	}
	slices.SortFunc(all, func(a, b Queue) int { return cmp.Compare(b.Waiters, a.Waiters) })
	return waiting, all[:min(len(all), maxQueues)]
}
