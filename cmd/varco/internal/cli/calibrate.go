package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/calibrate"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/cmd/varco/internal/report"
)

type calibrateFlags struct {
	goal                      calibrate.Goal
	per, match, except        []string
	percentile, horizon, rate string
	burst                     whole
	input                     inputFlags
	html                      htmlFlag
	output                    format
}

func calibrateCommand() *cobra.Command {
	var f calibrateFlags
	cmd := &cobra.Command{
		Use:   "calibrate FILE...",
		Short: "Find the tightest limit that fits recorded traffic",
		Long: `Find, by simulation, the tightest rate and burst that leave a share of the subjects never
denied, and a schedule if demand has peaks. It needs no cluster.

The policy goes to standard output, ready to apply. What it would have done, and other
pairs of rate and burst that would do, go to standard error.

` + trafficHelp,
		Example: `  varco calibrate access.log --per ip --percentile 99 > policy.yaml
  varco calibrate access.log* --match method=POST --match path=/login --html report.html
  varco calibrate calls.csv --per api_key --unit tokens --column units.tokens=input+output`,
		Args: arguments(1, many),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.per, "per", nil, "whom to count, as in a policy: an `attribute`, tenant,user or 'user|ip'; '' for all together (default ip, if there is one)")
	flags.StringVar(&f.percentile, "percentile", "99", "the `percent` of subjects that must never be denied")
	flags.StringVar(&f.horizon, "horizon", span(calibrate.DefaultHorizon.Milliseconds()), "let a subject take the least within this `time`; a longer one gives a slower rate and a larger burst")
	flags.StringVar(&f.rate, "rate", "", "take this `rate`, and find its burst")
	flags.Var(&f.burst, "burst", "take this burst, and find its rate")
	flags.StringArrayVar(&f.match, "match", nil, "limit only requests with this `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&f.except, "except", nil, "leave out requests with this `NAME=VALUE`; may be repeated")
	flags.StringSliceVar(&f.goal.TrustedProxies, "trusted-proxies", nil, "the `networks` that may say whom they forward for, as in a policy (default loopback)")
	flags.StringVar(&f.goal.Paths, "paths", "", "the `style` of matching paths, as in a policy: exact, or loose to take /LOGIN and /login/ for /login (default exact)")
	flags.StringVar(&f.goal.Unit, "unit", "", "limit this `unit`, such as tokens, in place of requests")
	flags.StringVar(&f.goal.Name, "name", "calibrated", "the limit's `name`")
	flags.BoolVar(&f.goal.Shadow, "shadow", false, "make it a shadow limit, which counts and never denies")
	flags.BoolVar(&f.goal.Flat, "no-schedule", false, "propose no schedule")
	f.input.register(cmd, "the schedule, and of times that are written without one")
	f.html.register(cmd)
	f.output.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("horizon", "rate", "burst")
	return cmd
}

// settle fills in the goal from the flags that need reading.
func (f *calibrateFlags) settle(cmd *cobra.Command) (err error) {
	g := &f.goal
	g.Reveal = f.input.reveal
	g.Zone = policy.Zone(f.input.zone)
	if cmd.Flags().Changed("per") {
		g.Per = []string{}
	}
	for _, entry := range f.per {
		g.Per = append(g.Per, strings.TrimSpace(entry))
	}
	g.Percentile, err = calibrate.ParsePercentile(f.percentile)
	if err != nil {
		return fmt.Errorf("--percentile %w", err)
	}
	g.Horizon, err = policy.ParseDuration(f.horizon)
	if err != nil {
		return fmt.Errorf("--horizon: %w", err)
	}
	if cmd.Flags().Changed("rate") {
		g.Rate, err = policy.ParseRate(f.rate)
		if err != nil {
			return fmt.Errorf("--rate: %w", err)
		}
	}
	g.Burst = bucket.Units(f.burst)
	switch {
	case g.Horizon <= 0:
		return errors.New("--horizon must be above zero")
	case cmd.Flags().Changed("burst") && g.Burst < 1:
		return errors.New("--burst must be at least 1")
	}
	g.Match, err = conditions(f.match)
	if err != nil {
		return err
	}
	g.Except, err = conditions(f.except)
	return err
}

// conditions reads NAME=VALUE arguments, in which a name may repeat.
func conditions(args []string) (list []bucket.Attribute, _ error) {
	for _, arg := range args {
		pair, err := pairs([]string{arg}, "path=/login")
		if err != nil {
			return nil, err
		}
		for name, value := range pair {
			list = append(list, bucket.Attribute{Name: name, Value: value})
		}
	}
	return list, nil
}

func (f *calibrateFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.settle(cmd); err != nil {
		return err
	}
	selector, err := f.goal.Policy()
	if err != nil {
		return err
	}
	for _, warning := range selector.Warnings {
		say(cmd.ErrOrStderr(), "warning: %s", warning.Text)
	}
	in, err := f.input.open(cmd, paths, selector)
	if err != nil {
		return err
	}
	defer in.close()
	if err := f.html.check(); err != nil {
		return err
	}
	scratch, err := os.CreateTemp("", "varco-calibrate-")
	if err != nil {
		return fmt.Errorf("cannot make a scratch file; set TMPDIR: %w", err)
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	if os.Remove(scratch.Name()) != nil {
		defer os.Remove(scratch.Name())
	}
	defer scratch.Close()
	passes := 0
	result, err := calibrate.Run(in.Reader, f.goal, scratch, func() {
		passes++
		in.progress.show("Simulating: pass %d", passes)
	})
	if err != nil {
		return err
	}
	in.progress.clear()
	warnOfInput(cmd.ErrOrStderr(), &result.Stats, "--trusted-proxies")
	if f.output.json() {
		err = printValue(cmd.OutOrStdout(), result)
	} else {
		printCalibration(cmd.ErrOrStderr(), result)
		fmt.Fprint(cmd.OutOrStdout(), result.Policy)
	}
	return errors.Join(err, f.html.write(func(w io.Writer) error { return report.Calibration(w, result) }))
}

// maxShown is how many subjects a terminal gets. JSON and HTML have more.
const maxShown = 10

func printCalibration(w io.Writer, r *calibrate.Result) {
	var totals table
	inputRows(&totals, &r.Stats)
	if r.Met < r.Requests {
		totals.row("Met the limit", outOf(r.Met, r.Requests))
	}
	totals.row("Subjects", r.Subjects)
	totals.row("Limit", fmt.Sprintf("%v with a burst of %d", r.Rate, r.Burst))
	totals.row("Denied", fmt.Sprintf("%s of the requests, from %s of the subjects", outOf(r.Denied, r.Met), outOf(r.SubjectsDenied, r.Subjects)))
	totals.row("Schedule", r.Peaks.Finding)
	if flat := r.Unscheduled; flat != nil {
		totals.row("", fmt.Sprintf("With --no-schedule: %v with a burst of %d, which denies %s.", flat.Rate, flat.Burst, plural(flat.Denied, "request")))
	}
	totals.print(w)

	var fits table
	fits.row("  RATE", "BURST", "MOST IN "+span(r.Horizon.Milliseconds()), "DENIED", "SUBJECTS DENIED")
	for _, fit := range r.TradeOff {
		mark := "  "
		if fit == r.Fit {
			mark = "> "
		}
		fits.row(mark+fit.Rate.String(), fit.Burst, fit.Most, outOf(fit.Denied, r.Met), fit.SubjectsDenied)
	}
	fmt.Fprintln(w)
	fits.print(w)

	if len(r.MostDenied) > 0 {
		var subjects table
		subjects.row("MOST DENIED", "REQUESTS", "DENIED", "NEEDS A BURST OF")
		for _, d := range r.MostDenied[:min(len(r.MostDenied), maxShown)] {
			subjects.row(d.Subject, d.Requests, d.Denied, d.Needs)
		}
		fmt.Fprintln(w)
		subjects.print(w)
	}
	if more := r.SubjectsDenied - maxShown; more > 0 {
		say(w, "and %d more", more)
	}
	fmt.Fprintln(w)
	for _, warning := range r.Warnings {
		say(w, "warning: %s", warning)
	}
}
