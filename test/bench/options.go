package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/bench/internal/cluster"
)

// minBuckets leaves the crowded cluster of the fault table room for its own subjects.
const minBuckets = 10_000

type options struct {
	sections, systems []string
	rows              *regexp.Regexp
	list              bool

	rounds           int
	duration, warmUp time.Duration
	buckets, holds   int
	pause, rest      time.Duration
	recovery         time.Duration
	decisions        int64
	enduring         time.Duration

	dir, profiles string
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	var sectionNames []string
	for _, s := range sections {
		sectionNames = append(sectionNames, s.name)
	}
	systemNames := []string{string(cluster.Varco), string(cluster.Gubernator), string(cluster.Redis), string(cluster.Floor)}
	o.sections, o.systems, o.rows = sectionNames[:1], systemNames, regexp.MustCompile("")

	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Func("sections", "a `list` of "+strings.Join(sectionNames, ", ")+", or all (default speed)", oneOrMore(&o.sections, sectionNames))
	flags.Func("systems", "a `list` of varco, gubernator, redis and floor (default all)", oneOrMore(&o.systems, systemNames))
	flags.TextVar(o.rows, "rows", o.rows, "run only the rows whose names match this `regexp`")
	flags.BoolVar(&o.list, "list", false, "print the names of the chosen rows, and run nothing")
	flags.IntVar(&o.rounds, "rounds", 3, "speed: how often each row is run, and in regions twice as often")
	flags.DurationVar(&o.duration, "duration", 2*time.Second, "speed, regions and waiting: how long each run is measured")
	flags.DurationVar(&o.warmUp, "warm-up", 400*time.Millisecond, "speed and regions: the load before each run")
	flags.IntVar(&o.buckets, "buckets", 1_000_000, "memory: live buckets, and a tenth of those in the large rows")
	flags.DurationVar(&o.pause, "pause", 3*time.Second, "memory: how long after a cluster's last check its buckets are measured as in use")
	flags.DurationVar(&o.rest, "rest", 30*time.Second, "memory: how long after it Varco's are measured as at rest")
	flags.IntVar(&o.holds, "holds", bucket.MaxHolds, "written: the holds of a large bucket, and its charges with an id; waiting: the waiters asleep")
	flags.DurationVar(&o.recovery, "recovery", time.Minute, "faults: how long a cluster is given to recover")
	flags.Int64Var(&o.decisions, "decisions", 10_000_000, "soak: how many checks")
	flags.DurationVar(&o.enduring, "endurance", 10*time.Minute, "endurance: how long the faults go on")
	flags.StringVar(&o.dir, "dir", "/var/tmp", "a `directory` on a disk, for binaries and Varco's log")
	flags.StringVar(&o.profiles, "profiles", "", "a `directory` for CPU and heap profiles of each Varco node, from each row's last run")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.rounds < 1 || o.duration <= 0 || o.decisions < 1:
		return o, errors.New("-rounds, -duration and -decisions must be positive")
	case o.holds < 2*changes || o.holds > bucket.MaxHolds:
		return o, fmt.Errorf("-holds must be from %d to %d", 2*changes, bucket.MaxHolds)
	case o.buckets < minBuckets:
		return o, fmt.Errorf("-buckets must be at least %d", minBuckets)
	}
	return o, nil
}

// oneOrMore parses a list of known names, or "all".
func oneOrMore(into *[]string, known []string) func(string) error {
	return func(text string) error {
		if *into = strings.Split(text, ","); text == "all" {
			*into = known
		}
		for _, name := range *into {
			if !slices.Contains(known, name) {
				return fmt.Errorf("%q is none of %s", name, strings.Join(known, ", "))
			}
		}
		return nil
	}
}
