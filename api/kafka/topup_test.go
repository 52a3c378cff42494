package kafka

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// spender is one real bucket on a clock of the test's, whose subject spends each grant at
// once: that is when its ID is forgotten soonest.
type spender struct {
	Node
	rule    *bucket.Rule
	bucket  bucket.Bucket
	now     time.Time
	granted int
}

func (s *spender) Now() time.Time { return s.now }

func (s *spender) Grant(_ context.Context, _ string, _ []bucket.Attribute, g node.Grant) (node.BucketInfo, bool, error) {
	c := bucket.Credit{ID: bucket.CreditNamed(g.ID), Left: g.Units, Expires: bucket.Never}
	if !g.Expires.IsZero() {
		c.Expires = bucket.At(g.Expires)
	}
	s.bucket.Advance(s.rule, bucket.At(s.now))
	changed, err := s.bucket.Grant(c)
	if changed {
		s.granted++
		s.bucket.Charge(s.rule, s.bucket.Available(s.rule))
	}
	return node.BucketInfo{}, changed, err
}

func TestNoOutageIsLongEnoughToGrantTwice(t *testing.T) {
	rule := must(policy.Parse([]byte(testPolicy))).Limits[0].Rules[0]
	sent := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, expires := range []string{"null", `"2030-03-01T00:00:00Z"`} {
		s := &spender{rule: rule, now: sent.Add(-3 * bucket.Day)}
		g := newGranter(new(logs).logger())
		g.node = s
		m := kgo.StringRecord(`{"id": "a", "units": 5, "expires_at": ` + expires + `}`)
		// It comes every six hours for three months, from a producer whose clock is ahead, as
		// itself and as that producer's retry.
		for range 4 * 90 {
			for _, m.Timestamp = range []time.Time{sent, sent.Add(bucket.Day)} {
				g.settle(context.Background(), m)
			}
			s.now = s.now.Add(6 * time.Hour)
		}
		if s.granted != 1 {
			t.Errorf("expiring %s, it was granted %d times", expires, s.granted)
		}
	}
}

func TestHowOldATopUpMayBe(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		age     time.Duration
		expires string
		want    outcome
	}{
		{28*bucket.Day - time.Second, "null", applied},
		{28 * bucket.Day, "null", expired},
		{300 * bucket.Day, `"2030-01-01T00:00:01Z"`, applied},
		{0, `"2030-01-01T00:00:00Z"`, expired},
		{-bucket.Day, "null", applied},
		{-bucket.Day - time.Second, "null", invalid},
	} {
		g := newGranter(new(logs).logger())
		g.node = &spender{rule: must(policy.Parse([]byte(testPolicy))).Limits[0].Rules[0], now: now}
		g.settle(t.Context(), &kgo.Record{Timestamp: now.Add(-c.age), Value: []byte(`{"id": "a", "units": 1, "expires_at": ` + c.expires + `}`)})
		if g.counts[c.want].Load() != 1 {
			t.Errorf("aged %v and expiring %s, it was not %s", c.age, c.expires, c.want)
		}
	}
}

func TestATopicOfSomethingElseDoesNotFillTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l logs
		g := newGranter(l.logger())
		for range skipsLoggedAtOnce + 500 {
			g.settle(t.Context(), kgo.StringRecord("<xml/>"))
		}
		time.Sleep(time.Second)
		g.settle(t.Context(), kgo.StringRecord("<xml/>"))
		if lines := strings.Count(l.String(), "\n"); lines != skipsLoggedAtOnce+1 || !strings.HasSuffix(l.String(), " not_logged=500\n") {
			t.Errorf("%d lines, ending %s", lines, l.String()[len(l.String())-100:])
		}
		if got := g.counts[invalid].Load(); got != skipsLoggedAtOnce+501 {
			t.Errorf("counted %d", got)
		}
	})
}

func TestAFailureThatComesAndGoesIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l logs
		flapping := failureLog{log: l.logger(), began: "began", over: "over"}
		for range 60 {
			flapping.note(errQueueFull)
			time.Sleep(time.Second)
			flapping.note(nil)
		}
		time.Sleep(recoveryTime)
		flapping.note(nil)
		flapping.note(nil)
		if text := l.String(); strings.Count(text, "\n") != 2 || !strings.HasSuffix(text, "msg=over\n") {
			t.Error(text)
		}
	})
}
