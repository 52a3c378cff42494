// Bench measures Varco beside Gubernator, Redis and servers that do nothing, and
// prints Markdown. It needs Linux, Go and redis-server, and stays on loopback.
//
//	cd test/bench
//	go run .                    # the speed table and its targets
//	go run . -sections all      # also the other sections, which -help lists
//	go run . -rows '^varco3/' -rounds 1 -profiles /tmp/profiles
//
// It exits 1 if a server fails or gives a wrong answer. A missed target is a result,
// not a failure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// bench is one invocation.
type bench struct {
	options
	workshop      *cluster.Workshop
	out, progress io.Writer
	figures       figures
	failures      []error
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	b := &bench{out: out, progress: progress, figures: figures{}}
	if b.options, err = parseOptions(args, progress); err != nil {
		return err
	}
	if b.workshop, err = cluster.NewWorkshop(ctx, b.dir); err != nil {
		return err
	}
	defer b.workshop.Close()
	b.workshop.Profiling = b.profiles != ""

	rows := b.chosenRows()
	if len(rows) == 0 {
		return errors.New("-sections, -systems and -rows leave nothing to run: -list shows the rows")
	}
	if b.list {
		for _, r := range rows {
			fmt.Fprintln(out, r.name)
		}
		return nil
	}
	// Building comes first, so that a server that is missing wastes no measurement.
	b.say("building")
	for _, r := range rows {
		if _, err := b.workshop.Binary(ctx, r.spec.System); err != nil {
			return err
		}
	}

	fmt.Fprintf(out, "%d × %s, shared by the servers and the load; %s.\n", runtime.NumCPU(), processor(), runtime.Version())
	for _, s := range sections {
		if slices.Contains(b.sections, s.name) {
			s.run(b, ctx)
		}
	}
	if slices.Contains(b.sections, "speed") || slices.Contains(b.sections, "memory") {
		b.printTargets(targets, "Gubernator's figure is the better of its two, with batching on and off.")
	}
	return errors.Join(append(b.failures, ctx.Err())...)
}

// A section is a table, and a row is a line of it.
type section struct {
	name string
	rows func(*bench) []row
	run  func(*bench, context.Context)
}

var sections = []section{
	{"speed", func(b *bench) []row { return plain(b.speedRows()) }, (*bench).speed},
	{"memory", func(b *bench) []row { return plain(b.memoryRows()) }, (*bench).memory},
	{"written", func(b *bench) []row { return plain(b.writtenRows()) }, (*bench).written},
	{"overrides", (*bench).overrideRows, (*bench).overrides},
	{"fair", func(b *bench) []row { return plain(b.fairRows()) }, (*bench).fair},
	{"faults", func(b *bench) []row { return plain(b.faultRows()) }, (*bench).faults},
	{"soak", (*bench).soakRows, (*bench).soak},
	{"endurance", (*bench).enduranceRows, (*bench).endurance},
	{"overload", func(b *bench) []row { return plain(b.overloadRows()) }, (*bench).overload},
	{"regions", (*bench).regionRows, (*bench).regions},
	{"waiting", (*bench).waitingRows, (*bench).waiting},
	{"console", (*bench).consoleRows, (*bench).console},
}

// row is what the rows of every section have. Its name begins with the system and
// its number of nodes.
type row struct {
	name string
	spec cluster.Spec
}

func newRow(spec cluster.Spec, work string) row {
	name := fmt.Sprintf("%s%d/%s", spec.System, spec.Size, work)
	if spec.NoBatching {
		name += unbatched
	}
	return row{name: name, spec: spec}
}

// unbatched ends the name of a row for Gubernator with its batching off.
const unbatched = "/unbatched"

func (r row) base() row { return r }

type anyRow interface{ base() row }

func plain[R anyRow](rows []R) (bases []row) {
	for _, r := range rows {
		bases = append(bases, r.base())
	}
	return bases
}

// chosen keeps the rows that the flags ask for.
func chosen[R anyRow](o *options, rows []R) []R {
	return slices.DeleteFunc(rows, func(r R) bool {
		return !slices.Contains(o.systems, string(r.base().spec.System)) || !o.rows.MatchString(r.base().name)
	})
}

func (b *bench) chosenRows() (rows []row) {
	for _, s := range sections {
		if slices.Contains(b.sections, s.name) {
			rows = append(rows, s.rows(b)...)
		}
	}
	return rows
}

// on gives work a fresh cluster. A failure is kept for the end, and spoils no other row.
func (b *bench) on(ctx context.Context, r row, work func(context.Context, *cluster.Cluster) error) {
	const patience = 30 * time.Minute
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := b.workshop.Start(ctx, r.spec)
	if err == nil {
		defer c.Close()
		err = work(ctx, c)
	}
	b.note(r, err)
}

func (b *bench) note(r row, err error) {
	if err != nil {
		b.say("%s FAILED: %v", r.name, err)
		b.failures = append(b.failures, fmt.Errorf("%s: %w", r.name, err))
	}
}

// profiled runs work, under the profiler if the flags ask for it.
func (b *bench) profiled(ctx context.Context, c *cluster.Cluster, name string, work func()) error {
	if b.profiles == "" || c.System != cluster.Varco {
		work()
		return nil
	}
	if err := os.MkdirAll(b.profiles, 0o755); err != nil {
		return err
	}
	return c.Profile(ctx, filepath.Join(b.profiles, strings.ReplaceAll(name, "/", "-")), work)
}

func (b *bench) say(format string, args ...any) { fmt.Fprintf(b.progress, format+"\n", args...) }

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, name, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(name)
		}
	}
	return runtime.GOARCH
}
