package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func adaptiveCommand() *cobra.Command {
	return group("adaptive", "Watch or freeze the limits that move with demand", adaptiveStatusCommand(), freezeCommand(), resumeCommand())
}

func adaptiveStatusCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "status [LIMIT]",
		Short: "Show adaptive limits' demand, forecasts and changes of rate",
		Example: `  varco adaptive status
  varco adaptive status api    # with every change that is kept`,
		Args: arguments(0, 1),
	}, func(ctx context.Context, r *remote, args []string) error {
		list, err := r.admin.ListAdaptive(ctx, &varcov1.ListAdaptiveRequest{Limit: strings.Join(args, "")})
		if err != nil {
			return err
		}
		return r.print(list, func(w io.Writer) {
			if len(list.Limits) == 0 {
				say(w, "No limit is adaptive.")
			}
			for i, l := range list.Limits {
				if i > 0 {
					fmt.Fprintln(w)
				}
				if len(args) == 0 {
					l.Changes = l.Changes[:min(len(l.Changes), listedChanges)]
				}
				printAdaptive(w, l)
			}
		})
	})
}

// listedChanges is how many of a limit's changes are printed beside other limits'.
const listedChanges = 5

func freezeCommand() *cobra.Command {
	var atPolicy bool
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "freeze LIMIT",
		Short: "Hold an adaptive limit's rate still",
		Long:  "Hold an adaptive limit's rate where it is, until 'varco adaptive resume'. Its demand is still learnt.",
		Example: `  varco adaptive freeze api
  varco adaptive freeze api --at-policy-rate`,
		Args: arguments(1, 1),
	}, func(ctx context.Context, r *remote, args []string) error {
		done, err := r.admin.FreezeAdaptive(ctx, &varcov1.FreezeAdaptiveRequest{Limit: args[0], AtPolicyRate: atPolicy})
		if err != nil {
			return err
		}
		return r.print(done, func(w io.Writer) {
			sayChanged(w, done, "Froze %s at %s.", "Nothing changed: %s is frozen at %s already.")
		})
	})
	cmd.Flags().BoolVar(&atPolicy, "at-policy-rate", false, "go back to the policy's rate, and hold that")
	return cmd
}

func resumeCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:     "resume LIMIT",
		Short:   "Let a frozen limit's rate move again",
		Example: `  varco adaptive resume api`,
		Args:    arguments(1, 1),
	}, func(ctx context.Context, r *remote, args []string) error {
		done, err := r.admin.ResumeAdaptive(ctx, &varcov1.ResumeAdaptiveRequest{Limit: args[0]})
		if err != nil {
			return err
		}
		return r.print(done, func(w io.Writer) {
			sayChanged(w, done, "Resumed %s from %s.", "Nothing changed: %s, at %s, is not frozen.")
		})
	})
}

func sayChanged(w io.Writer, done *varcov1.AdaptiveChanged, changed, unchanged string) {
	if !done.Changed {
		changed = unchanged
	}
	var rates []string
	for _, r := range done.Limit.Rules {
		rates = append(rates, r.Rate)
	}
	say(w, changed, done.Limit.Limit, strings.Join(rates, " and "))
}

var adaptiveStates = map[string]string{
	"learning": "learning: the rate stays until there is enough to go by",
	"watching": "watching: changes are reported and not made",
	"frozen":   "frozen: 'varco adaptive resume' lets it move",
}

func printAdaptive(w io.Writer, l *varcov1.AdaptiveLimit) {
	var t table
	t.row("Limit", l.Limit)
	if l.Home != "" {
		t.row("State", "it moves at its home: ask a node of the region "+l.Home)
	} else {
		t.row("State", cmp.Or(adaptiveStates[l.State], l.State))
	}
	for _, r := range l.Rules {
		label := "Rate"
		if l.State == "watching" {
			label = "Would-be rate"
		}
		if r.Variant != "" {
			label += " of " + r.Variant
		}
		t.row(label, fmt.Sprintf("%s (the policy has %s, from %s to %s)", r.Rate, r.PolicyRate, r.Min, r.Max))
	}
	about := bucket.Currency(l.Currency).Estimate
	if d := l.Demand; d != nil {
		t.row("Demand", fmt.Sprintf("%s in the %s to %s, and usually %s", about(d.Units), span(l.EveryMs), moment(d.EndedAt), about(d.UsualUnits)))
		t.row("Subjects", fmt.Sprintf("%.0f, of which %.0f ran out", d.Subjects, d.SubjectsDenied))
	}
	if f := l.Forecast; f != nil {
		t.row("Forecast", fmt.Sprintf("%s (%.3g%%: %s to %s)", about(f.Expected), 100*l.Confidence, about(f.Low), about(f.High)))
	}
	t.print(w)
	if len(l.Changes) == 0 {
		return
	}
	var changes table
	changes.row("FROM", "SCALE", "CAUSE", "REASON")
	for _, c := range l.Changes {
		changes.row(moment(c.At), fmt.Sprintf("x%g", c.Scale), watchedLabel(c.Cause, c.Watched), c.Reason)
	}
	fmt.Fprintln(w)
	changes.print(w)
}

// rateRows explains what scales a bucket's rate.
func rateRows(t *table, b *varcov1.Bucket) {
	if b.RateInForce != "" {
		t.row("In force", b.RateInForce)
	}
	r := b.Reputation
	if r == nil {
		return
	}
	if !r.Known {
		t.row("Reputation", "x1, as it has no history")
		return
	}
	t.row("Reputation", fmt.Sprintf("x%g, on a scale from x%g to x%g", r.Scale, r.Min, r.Max))
	t.row("  Earned", fmt.Sprintf("%.0f%% by time without a denial", 100*r.Earned))
	t.row("  Lost", fmt.Sprintf("%.0f%% by hammering; both halve in %s", 100*r.Lost, span(r.HalfLifeMs)))
	t.row("  Last denied", moment(r.LastDeniedAt))
	if r.CalmAt != nil {
		t.row("  Hammering", "still adds up until "+moment(r.CalmAt))
	}
}
