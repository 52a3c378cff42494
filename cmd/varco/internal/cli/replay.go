package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/replay"
)

type replayFlags struct {
	policy string
	geo    geoFlag
	output format
}

func replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay --policy POLICY FILE",
		Short: "Show what a policy would have done to recorded traffic",
		Long: `Decide recorded traffic on its own clock, with the code that a node uses. It needs no cluster.

FILE is a common or combined access log, or JSON Lines of checks that each have a
"time" in RFC 3339. Give - for standard input.`,
		Example: `  varco replay --policy policy.yaml access.log
  zcat access.log.gz | varco replay --policy policy.yaml --output jsonl -`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&f.policy, "policy", "", "the policy `file` (required)")
	f.geo.register(cmd)
	f.output.register(cmd, "jsonl")
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command, path string) error {
	switch {
	case f.policy == "":
		return usageError(cmd, errors.New("--policy is required"))
	case f.policy == "-" && path == "-":
		return errors.New("the policy and the traffic cannot both come from standard input")
	}
	p, err := loadPolicy(cmd, f.policy)
	if err != nil {
		return err
	}
	var options replay.Options
	if options.Enrich, err = f.geo.enricher(); err != nil {
		return err
	}
	w := cmd.OutOrStdout()
	if f.output.name == "jsonl" {
		options.Decided = decisionLines(w)
	}
	input, name, err := open(cmd, path)
	if err != nil {
		return fmt.Errorf("cannot read the traffic: %w", err)
	}
	defer input.Close()
	summary, err := replay.Run(input, p, options)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	warnOfInput(cmd.ErrOrStderr(), name, summary)
	switch f.output.name {
	case "json":
		return printValue(w, summary)
	case "text":
		printSummary(w, summary)
	}
	return nil
}

// decisionLines writes each decision as the HTTP API would, with its line and time.
func decisionLines(w io.Writer) func(*replay.Request, *bucket.Decision) error {
	var line []byte
	return func(r *replay.Request, d *bucket.Decision) error {
		line = apijson.AppendDecision(line[:0], d)
		line = fmt.Appendf(line[:len(line)-1], `,"line":%d,"time":"%s"}`+"\n", r.Line, r.Time.Format(time.RFC3339Nano))
		_, err := w.Write(line)
		return err
	}
}

// unsorted is more disorder than a server's own logging causes.
const unsorted = 10 * time.Minute

func warnOfInput(w io.Writer, name string, s *replay.Summary) {
	for _, skip := range s.Skips {
		say(w, "%s:%d: skipped: %s", name, skip.Line, skip.Reason)
	}
	if more := s.Skipped - len(s.Skips); more > 0 {
		say(w, "%s: skipped %s", name, plural(more, "more line"))
	}
	if s.Lateness > unsorted {
		say(w, "%s: warning: %s came out of order, by up to %s, and counted as made later: sort the file by time",
			name, plural(s.Late, "request"), span(s.Lateness.Milliseconds()))
	}
}

func printSummary(w io.Writer, s *replay.Summary) {
	share := func(n, of int) string { return fmt.Sprintf("%d (%.1f%%)", n, 100*float64(n)/float64(max(of, 1))) }
	limit := func(name string, shadow bool) string {
		if shadow {
			return name + " (shadow)"
		}
		return name
	}
	var totals table
	totals.row("Requests", fmt.Sprintf("%d, from %s to %s", s.Requests, s.From.Format(time.RFC3339), s.Until.Format(time.RFC3339)))
	totals.row("Allowed", share(s.Allowed, s.Requests))
	totals.row("Denied", share(s.Denied, s.Requests))
	if s.Unmatched > 0 {
		totals.row("Met no limit", share(s.Unmatched, s.Requests))
	}
	if s.Garbled > 0 {
		totals.row("Garbled", fmt.Sprint(s.Garbled, ", counted by ip alone"))
	}
	if s.Skipped > 0 {
		totals.row("Skipped", plural(s.Skipped, "line"))
	}
	totals.print(w)

	var limits table
	limits.row("LIMIT", "MET", "DENIED")
	for _, l := range s.Limits {
		limits.row(limit(l.Name, l.Shadow), l.Met, share(l.Denied, l.Met))
	}
	fmt.Fprintln(w)
	limits.print(w)

	if len(s.MostDenied) == 0 {
		return
	}
	var subjects table
	subjects.row("MOST DENIED", "LIMIT", "TIMES")
	for _, d := range s.MostDenied {
		subjects.row(d.Subject, limit(d.Limit, d.Shadow), d.Denied)
	}
	fmt.Fprintln(w)
	subjects.print(w)
	if s.Approximate {
		say(w, "So many subjects were denied that these counts may be low.")
	}
}
