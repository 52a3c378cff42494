package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

const (
	floodBatch      = 1000
	fewConnections  = 20
	manyConnections = 2000
	// A flood lasts floodTimes the -duration, so that refused callers come back within it.
	floodTimes = 4
	// standingEvery is less than an election takes, so no change of leader goes unseen.
	standingEvery = 100 * time.Millisecond

	// mostPeak is 512 MB, in MiB.
	mostPeak = 488

	peak metric = "MiB at the peak"
	// upsets is one more than the terms lost, the leaders lost and the degraded answers, since a
	// figure of zero counts as not measured.
	upsets metric = "1 + lost or degraded"
)

var floodWays = []cluster.Way{cluster.OverHTTP, cluster.OverUnary, cluster.OverStream}

type overloadRow struct {
	row
	way         cluster.Way
	connections int
	impatient   bool
}

func newOverloadRow(way cluster.Way, connections int, impatient bool) overloadRow {
	work := fmt.Sprintf("flood-%s-%d", way, connections)
	if impatient {
		work += "-impatient"
	}
	return overloadRow{newRow(cluster.Spec{System: cluster.Varco, Size: 3, Limit: ordinary}, work), way, connections, impatient}
}

func (b *bench) overloadRows() (rows []overloadRow) {
	for _, way := range floodWays {
		rows = append(rows, newOverloadRow(way, fewConnections, false), newOverloadRow(way, manyConnections, false), newOverloadRow(way, manyConnections, true))
	}
	return chosen(&b.options, rows)
}

func overloadTargets() (all []target) {
	for _, way := range floodWays {
		work := fmt.Sprint("Batches on 2,000 connections, ", way)
		few, many, impatient := newOverloadRow(way, fewConnections, false), newOverloadRow(way, manyConnections, false), newOverloadRow(way, manyConnections, true)
		for _, r := range []struct{ work, name string }{{work, many.name}, {work + ", impatient", impatient.name}} {
			all = append(all,
				target{r.work, throughput, r.name, atLeast, 0.8, few.name},
				target{r.work, peak, r.name, atMost, mostPeak, ""},
				target{r.work, upsets, r.name, atMost, 1, ""})
		}
	}
	return all
}

func (b *bench) overload(ctx context.Context) {
	t := table{
		title: "Overload",
		about: fmt.Sprintf("Batches of %d checks to one of three nodes for %v, one at a time on each connection. A caller that is refused "+
			"waits out `Retry-After`, unless it is `impatient`. The peak is the largest node's resident memory.", floodBatch, floodTimes*b.duration),
		columns: []string{"Row", "Decisions/s", "Refusals/s", "Peak, MiB", "Terms lost", "Leaders lost", "Degraded"},
	}
	for _, r := range b.overloadRows() {
		b.say("%s", r.name)
		b.on(ctx, r.row, func(ctx context.Context, c *cluster.Cluster) error { return b.runOverload(ctx, c, r, &t) })
		if b.figures[r.name] == nil && ctx.Err() == nil {
			t.add(append([]string{r.name, "**failed**"}, make([]string, len(t.columns)-2)...)...)
		}
	}
	t.print(b.out)
	b.printTargets(overloadTargets(), "Under overload, no term or leader may be lost, and no answer degraded.")
}

func (b *bench) runOverload(ctx context.Context, c *cluster.Cluster, r overloadRow, t *table) (err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	flood, callers := &load.Flood{Impatient: r.impatient, Over: running.Done()}, make([]load.Caller, r.connections)
	for i := range callers {
		if callers[i], err = c.DialFlood(ctx, c.Nodes[0], r.way, flood); err != nil {
			return err
		}
	}

	// Answers are counted over a stretch, since at the start and the end not every caller is in the flood.
	var tasks sync.WaitGroup
	var result *load.Result
	var seen standing
	over := make(chan struct{})
	tasks.Go(func() {
		defer close(over)
		result = load.Run(ctx, callers, load.Plan{PerCall: floodBatch, Subjects: speedSubjects, Duration: floodTimes * (b.warmUp + b.duration)})
	})
	tasks.Go(func() { seen = watchStanding(ctx, c, over) })
	var decisions, refusals float64
	time.Sleep(floodTimes * b.warmUp)
	profiling := b.profiled(ctx, c, r.name, func() {
		began, decided, refused := time.Now(), flood.Decided.Load(), flood.Refused.Load()
		time.Sleep(floodTimes * b.duration)
		seconds := time.Since(began).Seconds()
		decisions, refusals = float64(flood.Decided.Load()-decided)/seconds, float64(flood.Refused.Load()-refused)/seconds
	})
	stop()
	tasks.Wait()

	// A degraded answer is a result here, even a lease's denial. Any other surprise is a failure.
	answers := result.Tally
	answers.Denied, answers.Degraded = max(answers.Denied-answers.Degraded, 0), 0
	usage, err := c.Usage()
	if err := errors.Join(err, profiling, seen.err, ctx.Err(), answers.AllAllowed(c.Limit.Burst)); err != nil {
		return err
	}
	b.figures[r.name] = []sample{{throughput: decisions, peak: usage.Peak.MiB(), upsets: float64(1 + seen.termsLost + seen.leadersLost + result.Degraded)}}
	t.add(r.name, figure(decisions), figure(refusals), figure(usage.Peak.MiB()), count(seen.termsLost), count(seen.leadersLost), count(result.Degraded))
	b.say("  %s %s, %s %s", figure(decisions), throughput, figure(usage.Peak.MiB()), peak)
	return nil
}

// standing is what a region lost while it was watched.
type standing struct {
	termsLost, leadersLost int64
	err                    error
}

// watchStanding asks a node that gets no load, a last time after over is closed.
func watchStanding(ctx context.Context, c *cluster.Cluster, over <-chan struct{}) (s standing) {
	var before string
	for last := false; ; {
		var leader string
		leader, s.termsLost, s.err = c.Standing(ctx, c.Nodes[1])
		if before != "" && leader != before {
			s.leadersLost++
		}
		before = leader
		if last || s.err != nil {
			return s
		}
		select {
		case <-time.After(standingEvery):
		case <-over:
			last = true
		}
	}
}
