package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/cmd/varco/internal/screen"
)

const (
	leastInterval = 200 * time.Millisecond
	// subjectDigits is enough of a hash to tell two masked keys apart.
	subjectDigits = 8
)

type topFlags struct {
	request  varcov1.TrafficRequest
	interval time.Duration
	once     bool
}

func topCommand() *cobra.Command {
	f := topFlags{interval: time.Second}
	cmd := remoteCommand(5*time.Second, &cobra.Command{
		Use:   "top [LIMIT]",
		Short: "Watch the region's rates, denials and heaviest subjects",
		Long: `Watch the region's rates, denials and heaviest subjects. Press q to leave.

Rates are over the last five to ten seconds, and a subject's is an estimate. An attribute
is masked unless its name says that it is no secret, as ip, user and tenant do.

Where the output is no terminal, or is JSON, it prints once.`,
		Example: `  varco top
  varco top login --once --subjects 50`,
		Args: arguments(0, 1),
	}, f.run)
	cmd.Flags().Int32Var(&f.request.Subjects, "subjects", 20, "the `number` of subjects to list, up to 256")
	cmd.Flags().Var(duration{&f.interval}, "interval", "the time between two looks")
	cmd.Flags().BoolVar(&f.once, "once", false, "print once, and exit")
	return cmd
}

func (f *topFlags) run(ctx context.Context, r *remote, args []string) error {
	if f.interval < leastInterval {
		return fmt.Errorf("--interval must be at least %v", leastInterval)
	}
	if len(args) > 0 {
		f.request.Limit = args[0]
	}
	traffic, err := r.admin.Traffic(ctx, &f.request)
	if err != nil {
		return err
	}
	if f.once || r.output.json() || !screen.IsTerminal(os.Stdout) {
		return r.print(traffic, func(w io.Writer) { printTraffic(w, traffic, "", 0) })
	}
	// From here on --timeout applies to each refresh, and not to the whole command.
	ctx, stop := untilSignal(context.WithoutCancel(ctx), syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
	defer stop()
	return screen.Show(ctx, os.Stdin, os.Stdout, f.interval, func(ctx context.Context) screen.Page {
		ctx, cancel := context.WithTimeout(ctx, r.timeout)
		defer cancel()
		fresh, err := r.admin.Traffic(ctx, &f.request)
		note := time.Now().Format(time.TimeOnly) + "  q quits"
		switch {
		case err == nil:
			traffic = fresh
		case errors.As(err, new(refusal)):
			note = "STALE: " + err.Error()
		default:
			note = "STALE: no answer from " + r.addr
			r.conn.ResetConnectBackoff()
		}
		shown := traffic
		return func(w io.Writer, height int) { printTraffic(w, shown, note, height) }
	})
}

// printTraffic prints three tables, or four with fair limits, within a height unless that is zero.
func printTraffic(w io.Writer, t *varcov1.TrafficResponse, note string, height int) {
	var checks, denied float64
	nodes := [][]any{{"NODE", "CHECKS/S", "DENIED/S", "FORWARDED/S", "DEGRADED/S", "FAILED/S"}}
	var unheard []string
	for _, n := range t.Nodes {
		checks, denied = checks+n.CheckRate, denied+n.DeniedRate
		if n.Answered {
			nodes = append(nodes, []any{n.Name, display.Rate(n.CheckRate), display.Rate(n.DeniedRate), display.Rate(n.ForwardedRate), display.Rate(n.DegradedRate), display.Rate(n.FailedRate)})
		} else {
			unheard = append(unheard, n.Name)
		}
	}
	rules := [][]any{{"LIMIT", "VARIANT", "CHECKS/S", "DENIED/S", "DENIED", "WOULD DENY/S"}}
	for _, r := range slices.SortedStableFunc(slices.Values(t.Rules), func(a, b *varcov1.RuleTraffic) int { return cmp.Compare(b.CheckRate, a.CheckRate) }) {
		rules = append(rules, []any{r.Limit, cmp.Or(r.Variant, "-"), display.Rate(r.CheckRate), display.Rate(r.DeniedRate), display.Share(r.DeniedRate, r.CheckRate), display.Rate(r.ShadowDeniedRate)})
	}
	tables := [][][]any{nodes, rules, heavyRows("SUBJECT", t.Subjects)}
	if len(t.Tenants) > 0 {
		tables = append(tables, heavyRows("TENANT", t.Tenants))
	}

	say(w, "%s", strings.TrimSpace(fmt.Sprintf("Region %s: %s checks/s, %s denied  %s", t.Region, display.Rate(checks), display.Share(denied, checks), note)))
	room := height - 1
	var units []string
	for _, u := range t.UnknownUnits {
		units = append(units, fmt.Sprintf("%q (%d)", u.Unit, u.Checks))
	}
	for _, notice := range []struct {
		title string
		names []string
	}{
		{"Not counted, for want of an answer", unheard},
		{"Waiting", queueLengths(t)},
		{"Bans in force", banCounts(t.Bans)},
		{"Met by no check since they were applied", t.UnmetLimits},
		{"Units that no limit counts", units},
	} {
		if len(notice.names) > 0 {
			say(w, "%s: %s", notice.title, strings.Join(notice.names, ", "))
			room--
		}
	}
	// Each table gets what it needs of an equal part of what is left, and the rules what the later ones do not need.
	for i, rows := range tables {
		if height > 0 {
			wanted := room / (len(tables) - i)
			if i == 1 {
				wanted = max(wanted, room-len(slices.Concat(tables[2:]...))-len(tables[2:]))
			}
			rows = abridge(rows, wanted-1)
			room -= len(rows) + 1
		}
		if len(rows) > 1 {
			fmt.Fprintln(w)
			printColumns(w, rows)
		}
	}
}

// queueLengths describes the longest queues, and sums up the rest.
func queueLengths(t *varcov1.TrafficResponse) (all []string) {
	const shown = 3
	rest := t.Waiting
	for _, q := range t.Queues[:min(len(t.Queues), shown)] {
		name := q.Limit
		if q.Whose != "" && q.Whose != "everyone" { // A limit without per has one queue, which needs no name.
			name += " of " + q.Whose
		}
		all = append(all, fmt.Sprintf("%d for %s (up to %s)", q.Waiters, name, span(q.LongestMs)))
		rest -= q.Waiters
	}
	if rest > 0 {
		all = append(all, fmt.Sprintf("%d in other queues", rest))
	}
	return all
}

// heavyRows has whose they are in the last column, because that may be long and have characters of any width.
func heavyRows(heading string, heaviest []*varcov1.SubjectTraffic) [][]any {
	rows := [][]any{{"LIMIT", "HASH", "CHECKS/S", "DENIED/S", heading}}
	for _, s := range heaviest {
		rows = append(rows, []any{s.Limit, s.Subject[:min(len(s.Subject), subjectDigits)], display.Rate(s.CheckRate), display.Rate(s.DeniedRate), cmp.Or(s.Whose, "?")})
	}
	return rows
}

// abridge keeps a table with its heading to some lines, and says what it has left out.
func abridge(rows [][]any, lines int) [][]any {
	lines = max(lines, 3)
	if len(rows) <= lines {
		return rows
	}
	return append(rows[:lines-1:lines-1], []any{fmt.Sprintf("(%d more)", len(rows)-lines+1)})
}

// printColumns aligns the figures on the right, so that they do not jump about as they change.
func printColumns(w io.Writer, rows [][]any) {
	var t table
	for _, row := range rows {
		for i, cell := range row {
			if heading := rows[0][i].(string); strings.HasSuffix(heading, "/S") || heading == "DENIED" {
				row[i] = fmt.Sprintf("%*s", len(heading), cell)
			}
		}
		t.row(row...)
	}
	t.print(w)
}
