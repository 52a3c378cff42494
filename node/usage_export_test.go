package node_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node"
)

// calendarClock is the machine's clock, from a noon on, and some days ahead.
type calendarClock struct {
	began time.Time
	days  atomic.Int64
}

func (c *calendarClock) Now() (time.Time, time.Duration) {
	elapsed := time.Since(c.began)
	return time.Date(2027, time.January, 1+int(c.days.Load()), 12, 0, 0, 0, time.UTC).Add(elapsed), elapsed
}

// BenchmarkExport has 100,000 subjects use something on each day of a month. It then exports that month
// in pages while they go on checking, and holds those checks against as many seconds without an export.
func BenchmarkExport(b *testing.B) {
	const subjects, days = 100_000, 31
	clock := &calendarClock{began: time.Now()}
	c := startCluster(b, "")
	n := c.start(node.Config{
		Name: "a", Bootstrap: []string{"a"}, PeerTimeout: patientTimeout, Clock: clock,
		Policy: []byte("limits: [{name: plan, per: tenant, rate: 100000/s, usage: {keep: 400d}}]"),
	})
	checks := make([]bucket.Check, subjects)
	for i := range checks {
		checks[i] = bucket.Check{Attributes: attrs("tenant", strconv.Itoa(i)), Cost: 1}
	}
	first := bucket.DateOf(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))
	for day := range bucket.Date(days) {
		clock.days.Store(int64(day))
		// The step may end the node's term, which takes some use with it.
		eventually(b, func() error {
			c.settle()
			if err := checkEach(b, n, checks); err != nil {
				return err
			}
			time.Sleep(usage.LogEvery + 100*time.Millisecond)
			if rows := exportRows(b, n, first+day, first+day); rows < subjects {
				return fmt.Errorf("day %d has %d rows", day+1, rows)
			}
			return nil
		})
	}

	for b.Loop() {
		var rows int
		began := time.Now()
		during := checkWhile(b, n, checks, func() { rows = exportRows(b, n, first, first+days-1) })
		took := time.Since(began)
		without := checkWhile(b, n, checks, func() { time.Sleep(took) })
		if rows != subjects*days {
			b.Errorf("the export has %d rows, want %d", rows, subjects*days)
		}
		b.ReportMetric(took.Seconds(), "export-s")
		b.ReportMetric(float64(len(during))/float64(len(without)), "checks-during/without")
		b.ReportMetric(during[len(during)*99/100].Seconds()*1000, "p99-ms-during")
		b.ReportMetric(without[len(without)*99/100].Seconds()*1000, "p99-ms-without")
		b.ReportMetric(during[len(during)-1].Seconds()*1000, "max-ms-during")
		b.ReportMetric(without[len(without)-1].Seconds()*1000, "max-ms-without")
	}
	b.ReportMetric(0, "ns/op")
}

func checkEach(b *testing.B, n *node.Node, checks []bucket.Check) error {
	var d bucket.Decision
	for i := range checks {
		if err := n.Check(b.Context(), &checks[i], &d); err != nil {
			return err
		}
		if d.Degraded {
			return errors.New("a check is degraded")
		}
	}
	return nil
}

// checkWhile makes a batch of checks every millisecond while f runs, and returns how long each check took, in order.
func checkWhile(b *testing.B, n *node.Node, checks []bucket.Check, f func()) (took []time.Duration) {
	ctx, stop := context.WithCancel(b.Context())
	var caller sync.WaitGroup
	caller.Go(func() {
		var d bucket.Decision
		for i := 0; ctx.Err() == nil; i++ {
			if i%20 == 0 {
				time.Sleep(time.Millisecond)
			}
			began := time.Now()
			if err := n.Check(b.Context(), &checks[i%len(checks)], &d); err != nil || !d.Allowed || d.Degraded {
				b.Errorf("%+v, %v", d, err)
				stop()
			}
			took = append(took, time.Since(began))
		}
	})
	f()
	stop()
	caller.Wait()
	slices.Sort(took)
	return took
}

func exportRows(b *testing.B, n *node.Node, from, until bucket.Date) (rows int) {
	q := node.UsageQuery{Query: usage.Query{Limit: "plan", From: from, Until: until, Size: 5000}}
	for {
		page, err := n.ExportUsage(b.Context(), q)
		if err != nil {
			b.Fatalf("after %d rows: %v", rows, err)
		}
		rows, q.Position = rows+len(page.Rows), page.Next
		if page.Next == nil {
			return rows
		}
	}
}
