package promise_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node/internal/promise"
)

func TestALeaseThatHasRunOutGivesItsOwnWait(t *testing.T) {
	for _, algorithm := range []string{"token_bucket", "fixed_window", "sliding_window", "sliding_log"} {
		t.Run(algorithm, func(t *testing.T) {
			source := "limits: [{name: l, rate: 5/minute, algorithm: " + algorithm + "}]"
			rule := must(policy.Parse([]byte(source))).Limits[0].Rules[0]
			share := bucket.Share{Members: 3}
			var lease promise.Lease
			check := func(now bucket.Instant) bucket.Verdict {
				known := bucket.Cell{Draw: bucket.Draw{Rule: rule, Need: 1, Cost: 1}}
				known.Bucket.Advance(rule, now)
				known.Judge()
				cells := []bucket.Cell{lease.Judge(&known, share, now, true)}
				if cells[0].Verdict.Reason == bucket.Fits {
					bucket.Apply(cells, true, new(bucket.Act))
					lease = promise.Lease{Used: true, Bucket: cells[0].Bucket, Share: share}
				}
				return cells[0].Verdict
			}
			start := bucket.At(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
			var denial bucket.Verdict
			for range 5 {
				denial = check(start)
			}
			if denial.Reason != bucket.Exhausted {
				t.Fatalf("a third of 5 gave %+v to the fifth check", denial)
			}
			if check(start.Add(denial.Retry-time.Millisecond)).Reason == bucket.Fits {
				t.Errorf("a check passed before the wait of %v was over", denial.Retry)
			}
			if check(start.Add(denial.Retry)).Reason != bucket.Fits {
				t.Errorf("a check was denied after the wait of %v", denial.Retry)
			}
		})
	}
}
