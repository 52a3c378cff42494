package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func armsCommand() *cobra.Command {
	var window time.Duration
	cmd := &cobra.Command{
		Use:   "arms [LIMIT]",
		Short: "Compare the arms of an A/B test",
		Long: `Show the checks and denials of each variant of a limit, over the whole region. Without a
limit, show those that have a variant with a share.

The counts are since each node started, so the limit's own rule has what came before the test
too. With --for, they are of the same stretch of time.`,
		Example: `  varco arms
  varco arms api --for 10m`,
		Args: arguments(0, 1),
	}
	cmd.Flags().DurationVar(&window, "for", 0, "wait this long, and count only what comes meanwhile")
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		if window < 0 {
			return usageError(cmd, errors.New("--for must not be negative"))
		}
		limit := strings.Join(args, "")
		arms, revision, err := r.arms(ctx, limit)
		if err == nil && window > 0 && len(arms) > 0 {
			say(r.errOut, "counting for %s", span(window.Milliseconds()))
			time.Sleep(window)
			ctx, cancel := context.WithTimeout(cmd.Context(), r.timeout)
			defer cancel()
			arms, err = r.armsSince(ctx, limit, arms, revision)
		}
		if err != nil {
			return err
		}
		if r.output.json() {
			return printValue(r.out, map[string][]display.Arm{"arms": arms})
		}
		printArms(r.out, arms)
		return nil
	})
}

// arms returns the counts so far, and the revision of the policy that they are under.
func (r *remote) arms(ctx context.Context, limit string) (_ []display.Arm, revision uint64, _ error) {
	traffic, err := r.admin.Traffic(ctx, &varcov1.TrafficRequest{Limit: limit})
	if err != nil {
		return nil, 0, err
	}
	for _, n := range traffic.Nodes {
		if !n.Answered {
			say(r.errOut, "warning: %s did not answer, so its checks are missing", n.Name)
		}
	}
	p, revisions, err := r.wholeInForce(ctx)
	if err != nil {
		return nil, 0, err
	}
	if p == nil {
		return nil, 0, errors.New("the region has no policy yet: give one with 'varco policy apply FILE'")
	}
	arms, shared := []display.Arm{}, func(rule *bucket.Rule) bool { _, ok := p.Share(rule); return ok }
	for _, l := range p.Limits {
		if l.Name == limit || limit == "" && slices.ContainsFunc(l.Rules, shared) {
			for _, rule := range l.Rules {
				arms = append(arms, display.ArmOf(p, rule, traffic.Rules))
			}
		}
	}
	return arms, revisions, nil
}

func (r *remote) armsSince(ctx context.Context, limit string, before []display.Arm, revision uint64) ([]display.Arm, error) {
	arms, now, err := r.arms(ctx, limit)
	if err != nil {
		return nil, err
	}
	if now != revision || len(arms) != len(before) {
		return nil, errors.New("the policy changed meanwhile, so the arms cannot be compared; count again")
	}
	for i := range arms {
		a := &arms[i]
		a.Checks, a.Denied = a.Checks-before[i].Checks, a.Denied-before[i].Denied
		if a.Denied < 0 || a.Checks < a.Denied {
			return nil, errors.New("a node restarted or left meanwhile, and its counts with it; count again")
		}
	}
	return arms, nil
}

func printArms(w io.Writer, arms []display.Arm) {
	if len(arms) == 0 {
		say(w, "No variant has a share. Name a limit to compare its variants anyway.")
		return
	}
	var t table
	t.row("LIMIT", "ARM", "SHARE", "RATE", "CHECKS", "DENIED")
	for _, a := range arms {
		t.row(limitLabel(a.Limit, a.Shadow), cmp.Or(a.Variant, "(no variant)"), cmp.Or(a.Share, "-"), a.Rate, a.Checks, outOf(a.Denied, a.Checks))
	}
	t.print(w)
}
