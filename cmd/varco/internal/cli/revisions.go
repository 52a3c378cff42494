package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
)

// inForce returns the cluster's policy, which is nil if it has none.
func (r *remote) inForce(ctx context.Context) (p *policy.Policy, stale bool, err error) {
	current, err := r.admin.GetPolicy(ctx, &varcov1.GetPolicyRequest{})
	if refusedWith(err, codes.NotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	p, err = policy.Parse(current.Source)
	if err != nil {
		return nil, false, fmt.Errorf("this varco cannot read the cluster's policy, so use the nodes' own version: %w", err)
	}
	return p, current.Stale, nil
}

func printChanges(w io.Writer, changes []policy.Change) {
	for _, c := range changes {
		say(w, "%s", c)
		if c.Warning != "" {
			say(w, "    warning: %s", c.Warning)
		}
	}
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [OLD] FILE",
		Short: "Show what applying a file would change",
		Long:  "Compare a file with the policy in force, or with an older file. It warns where buckets would start afresh.",
		Example: `  varco policy diff policy.yaml
  varco policy diff old.yaml new.yaml    # needs no cluster`,
		Args: arguments(1, 2),
	}
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		after, err := loadPolicy(cmd, args[len(args)-1])
		if err != nil {
			return err
		}
		var diff struct {
			Changes []policy.Change `json:"changes"`
			Stale   bool            `json:"stale"`
		}
		var before *policy.Policy
		if len(args) == 2 {
			before, err = loadPolicy(cmd, args[0])
		} else {
			before, diff.Stale, err = r.inForce(ctx)
		}
		if err != nil {
			return err
		}
		if diff.Stale {
			r.warnStale()
		}
		diff.Changes = append([]policy.Change{}, policy.Diff(before, after)...)
		if r.output.json() {
			return printValue(r.out, diff)
		}
		printChanges(r.out, diff.Changes)
		if len(diff.Changes) == 0 {
			say(r.out, "No changes.")
		}
		return nil
	})
}

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Put a policy in force, in every region",
		Long: `Put a policy in force. Other regions take it at once, or when they are next heard from.

A limit whose home changes is handed over by its old home. If that region is gone for good,
--force starts from the new home's copies, and forgets what was used since they were made.`,
		Example: `  varco policy apply policy.yaml --note "Raise the VIP burst"
  varco policy apply policy.yaml --force --note "Roma is gone"`,
		Args: arguments(1, 1),
	}
	note := cmd.Flags().String("note", "", "`text` for 'policy history'")
	force := cmd.Flags().Bool("force", false, "move limits away from a region that is gone for good, starting from the copies")
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		after, err := loadPolicy(cmd, args[0])
		if err != nil {
			return err
		}
		before, _, err := r.inForce(ctx)
		if err != nil {
			return err
		}
		applied, err := r.admin.ApplyPolicy(ctx, &varcov1.ApplyPolicyRequest{Source: after.Source, Note: *note, Force: *force})
		if err != nil {
			return err
		}
		defer r.warnUnheard(applied.Regions)
		return r.print(applied, func(w io.Writer) {
			if applied.Changed {
				printChanges(w, policy.Diff(before, after))
				say(w, "Revision %d is in force.", applied.Revision.Number)
			} else {
				say(w, "Nothing changed: this is revision %d, in force already.", applied.Revision.Number)
			}
			printReach(w, applied.Regions, applied.Moves)
			printTakeovers(w, applied.Takeovers)
			if *force && len(applied.Takeovers) == 0 {
				say(w, "Nothing was forced: no limit is leaving a region that is silent.")
			}
		})
	})
}

// revisionArgument is 0 if there is none.
func revisionArgument(args []string) (uint64, error) {
	if len(args) == 0 {
		return 0, nil
	}
	number, err := strconv.ParseUint(args[0], 10, 64)
	if err != nil || number == 0 {
		return 0, errors.New("a revision is a number that 'varco policy history' lists")
	}
	return number, nil
}

func showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show [REVISION]",
		Short: "Print the policy in force, or an earlier one",
		Example: `  varco policy show > policy.yaml
  varco policy show 7
  varco policy show 7 --region roma    # one that was overruled`,
		Args: arguments(0, 1),
	}
	region := cmd.Flags().String("region", "", "the `name` of the region where REVISION was applied, to print one that was overruled")
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		number, err := revisionArgument(args)
		if err != nil {
			return err
		}
		p, err := r.admin.GetPolicy(ctx, &varcov1.GetPolicyRequest{Revision: number, Region: *region})
		if err != nil {
			return err
		}
		return r.print(p, func(w io.Writer) {
			text := string(p.Source)
			if isTerminal(os.Stdout) { // a copy in a file must be exact
				text = printableLines(text)
			}
			fmt.Fprint(w, text)
		})
	})
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func historyCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:     "history",
		Short:   "List the policy's revisions, newest first",
		Example: `  varco policy history`,
		Args:    arguments(0, 0),
	}, func(ctx context.Context, r *remote, _ []string) error {
		history, err := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{})
		if err != nil {
			return err
		}
		return r.print(history, func(w io.Writer) {
			if len(history.Revisions) == 0 {
				say(w, "No policy yet: give one with 'varco policy apply FILE'.")
				return
			}
			printHistory(w, history.Revisions)
		})
	})
}

func printHistory(w io.Writer, revisions []*varcov1.Revision) {
	var t table
	t.row("REVISION", "APPLIED", "REGION", "THROUGH", "NOTE")
	for _, revision := range revisions {
		number := fmt.Sprint(revision.Number)
		if revision.Overruled {
			number += " (overruled)"
		}
		t.row(number, moment(revision.AppliedAt), revision.Region, revision.By, revision.Note)
	}
	t.print(w)
	if i := slices.IndexFunc(revisions, (*varcov1.Revision).GetOverruled); i >= 0 {
		fmt.Fprintln(w)
		say(w, "An overruled revision lost to one that another region applied meanwhile. Print it with 'varco policy show %d --region %s'.",
			revisions[i].Number, revisions[i].Region)
	}
}

func rollbackCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Put the previous policy, or an earlier one, back in force",
		Long:  "Apply an earlier revision again, by default the one before. That makes a new revision, so a second rollback undoes the first.",
		Example: `  varco policy rollback
  varco policy rollback 7`,
		Args: arguments(0, 1),
	}, func(ctx context.Context, r *remote, args []string) error {
		number, err := revisionArgument(args)
		if err != nil {
			return err
		}
		back, err := r.admin.RollbackPolicy(ctx, &varcov1.RollbackPolicyRequest{Revision: number})
		if err != nil {
			return err
		}
		defer r.warnUnheard(back.Regions)
		return r.print(back, func(w io.Writer) {
			if back.Changed {
				say(w, "Rolled back: revision %d is in force.", back.Revision.Number)
			} else {
				say(w, "Nothing changed: that is the same as revision %d, in force already.", back.Revision.Number)
			}
			printReach(w, back.Regions, back.Moves)
		})
	})
}
