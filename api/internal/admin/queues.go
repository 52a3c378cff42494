package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

// addQueues says how many checks wait, and lists the longest queues. Each has one owner, so none is told twice.
func addQueues(ctx context.Context, response *varcov1.TrafficResponse, members []node.MemberTraffic, r *varcov1.TrafficRequest) {
	caller := access.CallerOf(ctx)
	shown := func(limit string) bool { return caller.Covers(limit) && (r.Limit == "" || limit == r.Limit) }
	for _, m := range members {
		for limit, waiters := range m.Waiting {
			if shown(limit) {
				response.Waiting += int64(waiters)
			}
		}
		for _, q := range m.Queues {
			if shown(q.Limit) {
				response.Queues = append(response.Queues, &varcov1.Queue{
					Limit: q.Limit, Subject: q.Key.Subject.String(), Whose: q.Whose, Owner: m.Name,
					Waiters: int64(q.Waiters), Tenants: int64(q.Tenants), Units: int64(q.Units), Currency: string(q.Currency), LongestMs: call.Millis(q.Longest),
				})
			}
		}
	}
	slices.SortFunc(response.Queues, func(a, b *varcov1.Queue) int {
		return cmp.Or(cmp.Compare(b.Waiters, a.Waiters), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Subject, b.Subject))
	})
	response.Queues = response.Queues[:min(len(response.Queues), int(r.Subjects))]
}
