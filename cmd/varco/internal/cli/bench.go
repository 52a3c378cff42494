package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/cmd/varco/internal/load"
)

// maxBenchWorkers is as many calls as a node serves at once on one connection.
const maxBenchWorkers = 4096

// benchFlags is a plan as it was typed.
type benchFlags struct {
	addrs, per                                  []string
	mode, distribution                          string
	workers, batch, subjects, count, rate, cost whole
	units                                       []string
	duration, timeout                           time.Duration
	output                                      format
	access                                      accessFlags
}

func benchCommand() *cobra.Command {
	f := benchFlags{workers: 64, batch: 100, subjects: 10_000, cost: 1, duration: 10 * time.Second, timeout: 5 * time.Second}
	cmd := &cobra.Command{
		Use:   "bench [NAME=VALUE...]",
		Short: "Put load on a running cluster",
		Long: `Put load on a running cluster. The checks are real, and use up its limits.

Every check has the attributes given, and one that names its subject (--per).
With neither, the checks meet the api limit of 'varco dev'.`,
		Example: `  varco bench
  varco bench --mode batch --per api_key --unit tokens=100 --count 1000000
  varco bench --mode http --rate 5000 --per ip method=POST path=/login`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.addrs, "addr", nil, "the nodes' gRPC ports, or with --mode http their HTTP ports, as `HOST[:PORT],...` (default as for other commands)")
	flags.StringVar(&f.mode, "mode", string(load.Unary), "how to send checks: "+choices(load.Modes))
	flags.StringSliceVar(&f.per, "per", []string{"user"}, "the `ATTRIBUTE` that names the subject; may be repeated")
	flags.Var(&f.subjects, "subjects", "how many subjects there are")
	flags.StringVar(&f.distribution, "distribution", string(load.Uniform), "how checks are spread over them: "+choices(load.Distributions))
	flags.Var(&f.cost, "cost", "each check's cost")
	flags.StringSliceVar(&f.units, "unit", nil, "each check's amount of a unit, as `NAME=N`; may be repeated")
	flags.Var(duration{&f.duration}, "duration", "how long to run")
	flags.Var(&f.count, "count", "run for this many checks, in place of the default duration")
	flags.Var(&f.rate, "rate", "checks a second, in all; 0 is full speed")
	flags.Var(&f.workers, "concurrency", "how many calls are in flight at most")
	flags.Var(&f.batch, "batch", "checks in each call, with --mode batch or stream")
	flags.Var(duration{&f.timeout}, "timeout", "how long to wait for each answer")
	f.output.register(cmd)
	f.access.register(flags)
	return cmd
}

func choices[T ~string](all []T) string {
	names := make([]string, len(all))
	for i, name := range all {
		names[i] = string(name)
	}
	return strings.Join(names, ", ")
}

func choose[T ~string](flag, text string, all []T) (T, error) {
	if name := T(strings.ToLower(text)); slices.Contains(all, name) {
		return name, nil
	}
	return "", fmt.Errorf("--%s %s: must be one of %s", flag, text, choices(all))
}

func within(flag string, n whole, least, most int64) error {
	if int64(n) < least || int64(n) > most {
		return fmt.Errorf("--%s %d: must be from %d to %d", flag, n, least, most)
	}
	return nil
}

func (f *benchFlags) plan(given func(flag string) bool, args []string) (p load.Plan, err error) {
	p = load.Plan{
		Workers: int(f.workers), Batch: int(f.batch), Duration: f.duration, Count: int64(f.count), Rate: int64(f.rate), Timeout: f.timeout,
	}
	p.Mode, err = choose("mode", f.mode, load.Modes)
	if err != nil {
		return p, err
	}
	p.Traffic, err = f.traffic(given, args)
	if err != nil {
		return p, err
	}
	if !p.Mode.Batches() {
		p.Batch = 1
		if given("batch") && f.batch != 1 {
			return p, fmt.Errorf("--batch needs --mode batch or stream: %s sends one check in each call", p.Mode)
		}
	}
	if given("count") {
		if err := within("count", f.count, 1, int64(bucket.MaxUnits)); err != nil {
			return p, err
		}
		if !given("duration") {
			p.Duration = 0
		}
	}
	p.Access, err = f.access.read()
	if err != nil {
		return p, err
	}
	p.Addrs, err = f.targets(given, p.Mode)
	if err != nil {
		return p, err
	}
	return p, cmp.Or(
		within("concurrency", f.workers, 1, maxBenchWorkers),
		within("batch", f.batch, 1, bucket.MaxBatch),
		within("rate", f.rate, 0, 1e9),
	)
}

func (f *benchFlags) traffic(given func(flag string) bool, args []string) (t load.Traffic, err error) {
	t = load.Traffic{Per: f.per, Cost: int64(f.cost), Subjects: uint64(f.subjects)}
	t.Distribution, err = choose("distribution", f.distribution, load.Distributions)
	if err != nil {
		return t, err
	}
	if t.Distribution == load.Hot {
		t.Subjects = 1
	}
	if len(args) == 0 && !given("per") {
		args = []string{"path=/api/bench"}
	}
	t.Attributes, err = attributesOf(args)
	if err != nil {
		return t, err
	}
	for _, name := range t.Per {
		if _, fixed := t.Attributes[name]; fixed {
			return t, fmt.Errorf("%s names the subject, so it cannot also have a fixed value: choose another attribute with --per, or one subject with --distribution hot", name)
		}
	}
	t.Units, _, err = (&usage{units: f.units}).read()
	if err != nil {
		return t, err
	}
	return t, cmp.Or(within("subjects", f.subjects, 1, load.MaxSubjects), within("cost", f.cost, 1, int64(bucket.MaxUnits)))
}

func (f *benchFlags) targets(given func(flag string) bool, mode load.Mode) (addrs []string, err error) {
	typed := f.addrs
	if !given("addr") {
		typed = []string{defaultAddr()}
	}
	for _, text := range typed {
		text = strings.TrimSpace(text)
		addr, err := hostPort(text)
		if err != nil {
			return nil, err
		}
		if _, _, noPort := net.SplitHostPort(text); mode == load.HTTP && (noPort != nil || !given("addr")) {
			host, _, _ := net.SplitHostPort(addr) // hostPort has joined them
			addr = net.JoinHostPort(host, cmp.Or(os.Getenv("VARCO_HTTP_PORT"), strconv.Itoa(defaultHTTPPort)))
		}
		addrs = append(addrs, addr)
	}
	if len(addrs) == 0 {
		return nil, errors.New("--addr is empty: give a node's HOST[:PORT]")
	}
	return addrs, nil
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	p, err := f.plan(cmd.Flags().Changed, args)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var progress func(load.Counts, time.Duration)
	if stderr, ok := cmd.ErrOrStderr().(*os.File); ok && isTerminal(stderr) {
		progress = progressLine(stderr, &p)
	}
	report, err := load.Run(ctx, p, progress)
	if progress != nil {
		fmt.Fprint(cmd.ErrOrStderr(), clearLine)
	}
	if err != nil {
		return err
	}
	if report.Decided() == 0 && report.Failure != nil {
		return fmt.Errorf("no check was answered: %w", report.Failure)
	}
	warnings := benchWarnings(&p, &report)
	if f.output.json() {
		err = printValue(cmd.OutOrStdout(), benchResultOf(&p, &report, warnings))
	} else {
		printBench(cmd.OutOrStdout(), &p, &report)
	}
	flush(cmd)
	for _, warning := range warnings {
		say(cmd.ErrOrStderr(), "warning: %s", warning)
	}
	return err
}
