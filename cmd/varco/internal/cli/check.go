package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

const (
	exitDenied      = exitCode(1)
	exitCheckFailed = 2
)

func checkCommand() *cobra.Command {
	var use usage
	var wait time.Duration
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "check [NAME=VALUE...]",
		Short: "Decide one check",
		Long:  "Decide one check. Exit 0 if it is allowed, 1 if it is denied, and 2 on an error.",
		Example: `  varco check ip=203.0.113.7 method=POST path=/login
  varco check api_key=k1 --unit tokens=1200
  varco check tenant=acme --cost 0          # only asks
  varco check tenant=acme --wait 30s && ./job.sh`,
	}, func(ctx context.Context, r *remote, args []string) (err error) {
		if wait > bucket.MaxWait {
			return fmt.Errorf("--wait must be at most %s", span(bucket.MaxWait.Milliseconds()))
		}
		request := &varcov1.CheckRequest{Cost: new(int64(use.cost)), WaitMs: wait.Milliseconds()}
		request.Attributes, err = attributesOf(args)
		if err != nil {
			return err
		}
		request.Units, request.Rates, err = use.read()
		if err != nil {
			return err
		}
		// --timeout counts from the end of the wait.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.timeout+wait)
		defer cancel()
		d, err := varcov1.NewLimiterClient(r.conn).Check(ctx, request)
		if err != nil {
			return err
		}
		for _, unit := range d.UnknownUnits {
			warnOfUnit(r.errOut, unit)
		}
		if r.output.json() {
			err = printJSON(r.out, apijson.AppendDecision(nil, decisionOf(d)))
		} else {
			printDecision(r.out, d)
		}
		if err == nil && !d.Allowed {
			return exitDenied
		}
		return err
	})
	use.register(cmd)
	cmd.Flags().Var(duration{&wait}, "wait", "how long to wait for a turn instead of being denied, up to 5m")
	return cmd
}

func warnOfUnit(w io.Writer, unit string) { say(w, "warning: no limit counts the unit %q", unit) }

func printDecision(w io.Writer, d *varcov1.Decision) {
	line := "allowed"
	if !d.Allowed {
		line = fmt.Sprintf("denied (%d, %s): %s", d.Status, cmp.Or(d.Subreason, d.Reason), d.Detail)
	}
	switch {
	case d.RetryAfterMs > 0:
		line += " Retry in " + span(d.RetryAfterMs) + "."
	case d.DelayMs > 0:
		line += " after a delay of " + span(d.DelayMs)
	case len(d.Limits) == 0:
		line += ": it meets no limit ('varco policy explain' says why)"
	}
	say(w, "%s", line)
	if d.WaitedMs > 0 {
		say(w, "waited %s", span(d.WaitedMs))
	}
	if d.Degraded {
		say(w, "degraded: an owner is out of reach")
	}
	if len(d.Limits) == 0 {
		return
	}
	var t table
	t.row("LIMIT", "ALLOWED", "REMAINING", "FULL IN")
	for _, l := range d.Limits {
		var marks []string
		if l.Variant != "" {
			marks = append(marks, "variant "+l.Variant)
		}
		if l.Shadow {
			marks = append(marks, "shadow")
		}
		if l.Hidden {
			marks = append(marks, "hidden")
		}
		name := l.Name
		if len(marks) > 0 {
			name += " (" + strings.Join(marks, ", ") + ")"
		}
		if l.Unlimited {
			t.row(name, yesNo(l.Allowed), "unlimited", "-")
		} else {
			t.row(name, yesNo(l.Allowed), remainingText(l), span(l.ResetMs))
		}
	}
	fmt.Fprintln(w)
	t.print(w)
}

func remainingText(l *varcov1.Limit) string {
	if l.Currency == "" {
		return strings.TrimSpace(fmt.Sprint(l.Remaining, " of ", l.Limit, " ", l.Unit))
	}
	return fmt.Sprintf("%s of %s; this costs %s", amountIn(l.Currency, l.Remaining), amountIn(l.Currency, l.Limit), amountIn(l.Currency, l.Amount))
}

// decisionOf turns an answer back into what the HTTP API's own encoder takes.
func decisionOf(answer *varcov1.Decision) *bucket.Decision {
	millis := func(ms int64) time.Duration {
		if ms > math.MaxInt64/int64(time.Millisecond) {
			return math.MaxInt64
		}
		return time.Duration(ms) * time.Millisecond
	}
	d := &bucket.Decision{
		Allowed: answer.Allowed, Status: bucket.Status(answer.Status), Detail: answer.Detail,
		RetryAfter: millis(answer.RetryAfterMs), Delay: millis(answer.DelayMs), Waited: millis(answer.WaitedMs), Degraded: answer.Degraded,
		UnknownUnits: answer.UnknownUnits,
	}
	for reason := bucket.Fits; reason <= bucket.Banned; reason++ {
		if reason.String() == answer.Reason {
			d.Reason = reason
		}
	}
	for subreason := bucket.Blocked; subreason <= bucket.QueueFull; subreason++ {
		if subreason.String() == answer.Subreason {
			d.Subreason = subreason
		}
	}
	for _, l := range answer.Limits {
		limit := &bucket.Limit{Name: l.Name, Unit: l.Unit, Currency: bucket.Currency(l.Currency), Shadow: l.Shadow, Hidden: l.Hidden}
		d.Limits = append(d.Limits, bucket.Outcome{
			Rule:    &bucket.Rule{Limit: limit, Variant: l.Variant, Unlimited: l.Unlimited},
			Allowed: l.Allowed, Capacity: bucket.Units(l.Limit), Amount: bucket.Units(l.Amount),
			Standing: bucket.Standing{Remaining: bucket.Units(l.Remaining), Reset: millis(l.ResetMs)},
		})
	}
	return d
}
