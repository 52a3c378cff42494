package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
	"github.com/varco-limiter/varco/cmd/varco/internal/report"
)

type replayFlags struct {
	policies []string
	input    inputFlags
	html     htmlFlag
	output   format
}

func replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay --policy POLICY [--policy OTHER] FILE...",
		Short: "Show what a policy would have done to recorded traffic, or compare two",
		Long: `Decide recorded traffic on its own clock, with the code that a node uses. It needs no cluster.
With two policies, show what the second would have decided otherwise, and for whom.
A request with a "duration_ms" is a reservation: it holds its slots and units for that long.

` + trafficHelp,
		Example: `  varco replay --policy policy.yaml access.log access.log.*.gz
  varco replay --policy old.yaml --policy new.yaml --html report.html access.log
  varco replay --policy llm.yaml --column units.tokens=input+output calls.csv`,
		Args: arguments(1, many),
		RunE: f.run,
	}
	cmd.Flags().StringArrayVar(&f.policies, "policy", nil, "the policy `file` (required); give it twice to compare")
	partsFlag(cmd)
	f.input.register(cmd, "times that are written without one")
	cmd.Flags().BoolVar(&f.input.durations, "durations", false, "read how long each request lasted from access logs whose format says")
	f.html.register(cmd)
	f.output.register(cmd, "jsonl")
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command, paths []string) error {
	switch {
	case len(f.policies) == 0:
		return usageError(cmd, errors.New("--policy is required"))
	case len(f.policies) > 2:
		return usageError(cmd, errors.New("--policy may be given once, or twice to compare"))
	case slices.Contains(f.policies, "-") && slices.Contains(paths, "-"), slices.Equal(f.policies, []string{"-", "-"}):
		return errors.New("only one of the policies and the traffic can come from standard input")
	}
	if err := f.html.check(); err != nil {
		return err
	}
	var policies []*policy.Policy
	for _, path := range f.policies {
		p, err := loadPolicy(cmd, path)
		if err != nil {
			return err
		}
		policies = append(policies, p)
	}
	in, err := f.input.open(cmd, paths, policies...)
	if err != nil {
		return err
	}
	defer in.close()
	options := replay.Options{Reveal: f.input.reveal}
	if f.output.name == "jsonl" {
		options.Decided = decisionLines(cmd.OutOrStdout(), len(policies), len(paths) > 1)
		if !f.input.showProgress {
			in.progress.w = nil // it would be drawn over the decisions
		}
	}
	if len(policies) == 2 {
		c, err := replay.Compare(in.Reader, policies[0], policies[1], options)
		if err != nil {
			return err
		}
		return errors.Join(
			f.print(cmd, in, policies, &c.Stats, c, func(w io.Writer) { printComparison(w, c, f.policies) }),
			f.html.write(func(w io.Writer) error { return report.Comparison(w, c, [2]string(f.policies)) }))
	}
	s, err := replay.Run(in.Reader, policies[0], options)
	if err != nil {
		return err
	}
	return errors.Join(
		f.print(cmd, in, policies, &s.Stats, s, func(w io.Writer) { printSummary(w, s) }),
		f.html.write(func(w io.Writer) error { return report.Replay(w, s, f.policies[0]) }))
}

func (f *replayFlags) print(cmd *cobra.Command, in *input, policies []*policy.Policy, stats *traffic.Stats, result any, text func(io.Writer)) error {
	in.progress.clear()
	warnOfInput(cmd.ErrOrStderr(), stats, "the policy's identify.trusted_proxies")
	f.warnOfDurations(cmd.ErrOrStderr(), stats, policies)
	switch f.output.name {
	case "json":
		return printValue(cmd.OutOrStdout(), result)
	case "text":
		text(cmd.OutOrStdout())
	}
	return nil
}

// decisionLines writes a line for each request: its decision as the HTTP API
// would give it, or a list of two, with its place and time.
func decisionLines(w io.Writer, policies int, withFile bool) func(*traffic.Request, *bucket.Decision) error {
	var line []byte
	return func(r *traffic.Request, d *bucket.Decision) error {
		switch {
		case policies == 1:
			line = apijson.AppendDecision(line, d)
			line = line[:len(line)-1]
		case len(line) == 0:
			line = apijson.AppendDecision(append(line, `{"decisions":[`...), d)
			return nil
		default:
			line = append(apijson.AppendDecision(append(line, ','), d), ']')
		}
		if withFile {
			name, _ := json.Marshal(r.File) // a string cannot fail
			line = append(append(line, `,"file":`...), name...)
		}
		line = fmt.Appendf(line, `,"line":%d,"time":"%s"}`+"\n", r.Line, r.Time.Format(time.RFC3339Nano))
		_, err := w.Write(line)
		line = line[:0]
		return err
	}
}

// warnOfDurations keeps a concurrency limit that no request could fill from passing for one that is large enough.
func (f *replayFlags) warnOfDurations(w io.Writer, stats *traffic.Stats, policies []*policy.Policy) {
	if stats.WithDuration > 0 {
		return
	}
	remedy := "give --durations for an access log, or name a column with --column duration_ms=COLUMN"
	if f.input.durations {
		remedy = "name a column with --column duration_ms=COLUMN"
		say(w, "warning: --durations found no request time in any line")
	}
	var unfilled []string
	for _, p := range policies {
		for _, l := range p.Limits {
			if l.Algorithm == bucket.Concurrency && !slices.Contains(unfilled, l.Name) {
				unfilled = append(unfilled, l.Name)
				say(w, "warning: no line says how long its request lasted, so %s never fills: %s", l.Name, remedy)
			}
		}
	}
}

// durationRow says how many requests were replayed as reservations.
func durationRow(t *table, s *traffic.Stats) {
	if s.WithDuration > 0 {
		t.row("With a duration", outOf(s.WithDuration, s.Requests))
	}
}

func printSummary(w io.Writer, s *replay.Summary) {
	var totals table
	inputRows(&totals, &s.Stats)
	durationRow(&totals, &s.Stats)
	totals.row("Allowed", outOf(s.Allowed, s.Requests))
	if s.Waited > 0 {
		totals.row("  after a wait", fmt.Sprintf("%s, of %s on average and %s at most", outOf(s.Waited, s.Requests), span(s.TotalWaitMs/int64(s.Waited)), span(s.LongestWaitMs)))
	}
	totals.row("Denied", outOf(s.Denied, s.Requests))
	if s.Unmatched > 0 {
		totals.row("Met no limit", outOf(s.Unmatched, s.Requests))
	}
	for _, l := range s.Limits {
		if l.Bans > 0 {
			totals.row("Bans by "+l.Name, l.Bans)
		}
	}
	totals.print(w)
	printLimits(w, "LIMIT", s.Limits)
	printMoves(w, s.Limits)
	printTenants(w, s.Tenants)
	if len(s.MostDenied) == 0 {
		return
	}
	var subjects table
	subjects.row("MOST DENIED", "LIMIT", "REQUESTS", "DENIED")
	for _, d := range s.MostDenied {
		subjects.row(d.Subject, limitLabel(d.Limit, d.Shadow), d.Requests, d.Denied)
	}
	fmt.Fprintln(w)
	subjects.print(w)
}

func printTenants(w io.Writer, tenants []replay.Tenant) {
	if len(tenants) == 0 {
		return
	}
	var t table
	t.row("TENANT", "LIMIT", "REQUESTS", "DENIED", "PART OF ALL TAKEN")
	for _, tenant := range tenants {
		t.row(tenant.Name, tenant.Limit, tenant.Requests, outOf(tenant.Denied, tenant.Requests), fmt.Sprintf("%.1f%%", 100*tenant.Part))
	}
	fmt.Fprintln(w)
	t.print(w)
}

func limitLabel(name string, shadow bool) string {
	if shadow {
		return name + " (shadow)"
	}
	return name
}

func printLimits(w io.Writer, heading string, limits []replay.LimitSummary) {
	var t table
	t.row(heading, "MET", "DENIED", "SUBJECTS", "SUBJECTS DENIED")
	row := func(name string, c replay.Counts) {
		t.row(name, c.Met, outOf(c.Denied, c.Met), c.Subjects, outOf(c.SubjectsDenied, c.Subjects))
	}
	for _, l := range limits {
		row(limitLabel(l.Name, l.Shadow), l.Counts)
		for _, v := range l.Variants {
			row("  "+cmp.Or(v.Name, "(no variant)"), v.Counts)
		}
	}
	fmt.Fprintln(w)
	t.print(w)
}

func printComparison(w io.Writer, c *replay.Comparison, names []string) {
	var read table
	inputRows(&read, &c.Stats)
	durationRow(&read, &c.Stats)
	read.row("Newly denied", outOf(c.NewlyDenied, c.Requests))
	read.row("Newly allowed", outOf(c.NewlyAllowed, c.Requests))
	read.row("Subjects affected", c.SubjectsAffected)
	read.print(w)

	var totals table
	totals.row("POLICY", "ALLOWED", "DENIED", "MET NO LIMIT")
	for i, o := range c.Policies {
		totals.row(names[i], outOf(o.Allowed, c.Requests), outOf(o.Denied, c.Requests), o.Unmatched)
	}
	fmt.Fprintln(w)
	totals.print(w)
	for i, o := range c.Policies {
		printLimits(w, "LIMIT OF "+names[i], o.Limits)
		printMoves(w, o.Limits)
		printTenants(w, o.Tenants)
	}
	if len(c.MostAffected) == 0 {
		return
	}
	var subjects table
	subjects.row("MOST AFFECTED", "NEWLY DENIED", "NEWLY ALLOWED")
	for _, s := range c.MostAffected {
		subjects.row(s.Subject, s.NewlyDenied, s.NewlyAllowed)
	}
	fmt.Fprintln(w)
	subjects.print(w)
}
