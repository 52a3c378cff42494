package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

const (
	sampleEvery    = 250 * time.Millisecond
	footprintLines = 10
	// flat is the most that stats.Growth may be. Steady growth from nothing gives 1.5.
	flat = 1.15
)

// footprint is the largest node's size over time, in MiB.
type footprint struct {
	at           []time.Duration
	memory, disk []float64
}

func (f *footprint) sample(c *cluster.Cluster, at time.Duration) error {
	usage, err := c.Usage()
	disk, diskErr := c.Disk()
	f.at, f.memory, f.disk = append(f.at, at), append(f.memory, usage.Resident.MiB()), append(f.disk, disk.MiB())
	return errors.Join(err, diskErr)
}

// watch samples until it is stopped, and once more then.
func (f *footprint) watch(c *cluster.Cluster, stop <-chan struct{}) error {
	for start := time.Now(); ; {
		select {
		case <-stop:
			return f.sample(c, time.Since(start))
		case <-time.After(sampleEvery):
			if err := f.sample(c, time.Since(start)); err != nil {
				return err
			}
		}
	}
}

// print prints the sizes as a table, under what is said about the run.
func (f *footprint) print(to io.Writer, title, about string) {
	t := table{
		title: title,
		about: fmt.Sprintf("%s\n\nEach line has the largest node's peak since the line before. From the middle third of the run to the last, "+
			"the peak of memory was %s, and that of the log and snapshots %s.", about, trend(f.memory), trend(f.disk)),
		columns: []string{"Until, s", "Memory, MiB", "Log and snapshots, MiB"},
	}
	for line, from := 1, 0; line <= footprintLines; line++ {
		if to := line * len(f.at) / footprintLines; to > from {
			t.add(figure(f.at[to-1].Seconds()), figure(slices.Max(f.memory[from:to])), figure(slices.Max(f.disk[from:to])))
			from = to
		}
	}
	t.print(to)
}

func trend(samples []float64) string {
	switch growth := stats.Growth(samples); {
	case math.IsNaN(growth):
		return string(notMeasured)
	case growth <= flat:
		return fmt.Sprintf("flat (%.2f×)", growth)
	default:
		return fmt.Sprintf("**growing** (%.2f×)", growth)
	}
}
