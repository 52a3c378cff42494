package traffic

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
)

// callTimeout outlasts any pause of a process in a test.
const callTimeout = time.Minute

// Quota is a token bucket of so many a day, which gets no whole unit back within a test.
// It counts per the attribute of its own name.
type Quota struct {
	Name             string
	Count, Allowance int64
	OnPartition      history.OnPartition
}

// Policy returns the policy file of some quotas.
func Policy(quotas ...Quota) string {
	text := "version: 1\nlimits:\n"
	for _, q := range quotas {
		text += fmt.Sprintf("  - {name: %s, per: %[1]s, rate: %d/day, allowance: %d, on_partition: %s}\n", q.Name, q.Count, q.Allowance, q.OnPartition)
	}
	return text
}

// Limits describes some quotas to the history checker.
func Limits(quotas ...Quota) (limits []history.Limit) {
	for _, q := range quotas {
		limits = append(limits, history.Limit{
			Name: q.Name, Algorithm: history.TokenBucket, OnPartition: q.OnPartition, Period: 24 * time.Hour,
			Rules: []history.Rule{{Count: q.Count, Allowance: q.Allowance}},
		})
	}
	return limits
}

// Bucket is one subject's part of a quota.
type Bucket struct {
	Quota
	Subject string
}

func (b Bucket) String() string { return b.Name + "=" + b.Subject }

// Request returns a check of 1 on b.
func (b Bucket) Request() *varcov1.CheckRequest {
	return &varcov1.CheckRequest{Attributes: map[string]string{b.Name: b.Subject}}
}

func (r *Recorder) begin(on *Target, b Bucket) history.Op {
	return history.Op{Node: on.Name, Call: r.Now(), Draws: []history.Draw{{Limit: b.Name, Subject: b.Subject, Units: 1}}}
}

// Check makes and records a check of 1 on b, over the nth protocol.
func (r *Recorder) Check(on *Target, n int, b Bucket) history.Op {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	op := r.begin(on, b)
	d, err := on.Over(n).Check(ctx, b.Request())
	if err != nil && on.stopping.Load() {
		return op
	}
	return r.Decided(op, d, err)
}

// Spend makes and records a batch of n checks on b, and returns how many were allowed.
func (r *Recorder) Spend(t testing.TB, on *Target, b Bucket, n int64) (allowed int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
	defer cancel()
	op := r.begin(on, b)
	answer, err := on.GRPC.CheckBatch(ctx, &varcov1.CheckBatchRequest{Checks: slices.Repeat([]*varcov1.CheckRequest{b.Request()}, int(n))})
	if err != nil {
		t.Fatalf("a batch on %s failed: %v", on.Name, err)
	}
	for _, d := range answer.Decisions {
		op.Draws = slices.Clone(op.Draws)
		if r.Decided(op, d, nil).Answer == history.Allowed {
			allowed++
		}
	}
	return allowed
}

// Exhaust asks each bucket that has been checked for one more than it can have left, so
// that the history shows what was forgotten and what was lost. It returns all that each
// has admitted.
func (r *Recorder) Exhaust(t testing.TB, on *Target, quotas ...Quota) map[Bucket]int64 {
	t.Helper()
	admitted := map[Bucket]int64{}
	for _, op := range r.Ops() {
		d := op.Draws[0]
		b := Bucket{quotas[slices.IndexFunc(quotas, func(q Quota) bool { return q.Name == d.Limit })], d.Subject}
		if admitted[b] += 0; op.Answer == history.Allowed {
			admitted[b]++
		}
	}
	for b, so := range admitted {
		admitted[b] += r.Spend(t, on, b, max(b.Count-so, 0)+1)
	}
	return admitted
}
