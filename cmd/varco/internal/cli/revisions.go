package cli

import (
	"cmp"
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
	"github.com/varco-limiter/varco/cmd/varco/internal/policyfile"
)

// current is what a cluster has in force of its main policy, or of a part.
type current struct {
	// Policy is nil, and revision zero, if it has none.
	*policy.Policy
	revision uint64
	stale    bool
}

// inForce returns the cluster's revision of a part, or with no name of its main policy.
func (r *remote) inForce(ctx context.Context, part string) (current, error) {
	got, err := r.admin.GetPolicy(ctx, &varcov1.GetPolicyRequest{Part: part})
	if refusedWith(err, codes.NotFound) {
		return current{}, nil
	}
	if err != nil {
		return current{}, err
	}
	p, err := policyfile.ParsePart(part, "it", got.Source)
	if err != nil {
		return current{}, fmt.Errorf("this varco cannot read the cluster's policy, so use the nodes' own version: %w", err)
	}
	return current{p, got.Revision.Number, got.Stale}, nil
}

// partOption follows a command that is suggested.
func partOption(part string) string {
	if part == "" {
		return ""
	}
	return " --part " + part
}

// ofPart follows the word "revision" and its number.
func ofPart(part *partName) string {
	if *part == "" {
		return ""
	}
	return " of part " + part.String()
}

func printChanges(w io.Writer, changes []policy.Change) {
	for _, c := range changes {
		say(w, "%s", c)
		if c.Warning != "" {
			say(w, "    warning: %s", c.Warning)
		}
	}
}

// exitDiffFailed is what diff --exit-code exits with on an error, since 1 means that something would change.
const exitDiffFailed = 2

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [OLD] FILE",
		Short: "Show what applying a file would change",
		Long:  "Compare a file with the policy in force, or with an older file. It warns where buckets would start afresh.",
		Example: `  varco policy diff policy.yaml
  varco policy diff --part payments payments.yaml --exit-code
  varco policy diff old.yaml new.yaml    # needs no cluster`,
		Args: arguments(1, 2),
	}
	part := partFlag(cmd)
	withCode := cmd.Flags().Bool("exit-code", false, "exit with 1 if something would change, and with 2 on an error")
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		after, err := readFile(cmd, part.String(), args[len(args)-1], showWarnings(cmd))
		if err != nil {
			return err
		}
		var diff struct {
			Changes []policy.Change `json:"changes"`
			Stale   bool            `json:"stale"`
			// Revision is the one in force, for apply --if-revision.
			Revision *uint64 `json:"revision,omitempty"`
		}
		var before current
		if len(args) == 2 {
			var old policyfile.File
			old, err = readFile(cmd, part.String(), args[0], showWarnings(cmd))
			before.Policy = old.Policy
		} else {
			before, err = r.toReplace(ctx, part.String())
			diff.Stale, diff.Revision = before.stale, &before.revision
		}
		if err != nil {
			return err
		}
		if diff.Stale {
			r.warnStale()
		}
		diff.Changes = append([]policy.Change{}, policy.Diff(before.Policy, after.Policy)...)
		switch {
		case r.output.json():
			err = printValue(r.out, diff)
		case len(diff.Changes) == 0:
			say(r.out, "No changes.")
		default:
			printChanges(r.out, diff.Changes)
		}
		if err == nil && *withCode && len(diff.Changes) > 0 {
			return exitCode(1)
		}
		return err
	})
}

// toReplace is inForce for a part that must exist.
func (r *remote) toReplace(ctx context.Context, part string) (current, error) {
	if err := r.knowsPart(ctx, part); err != nil {
		return current{}, err
	}
	return r.inForce(ctx, part)
}

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Put a policy in force, in every region",
		Long: `Put a policy in force. Other regions take it at once, or when they are next heard from.

A limit whose home changes is handed over by its old home. If that region is gone for good,
--force starts from the new home's copies, and forgets what was used since they were made.`,
		Example: `  varco policy apply policy.yaml --note "Raise the VIP burst"
  varco policy apply --part payments payments.yaml --if-revision 7
  varco policy apply policy.yaml --force --note "Roma is gone"`,
		Args: arguments(1, 1),
	}
	note := cmd.Flags().String("note", "", "`text` for 'policy history'")
	force := cmd.Flags().Bool("force", false, "move limits away from a region that is gone for good, starting from the copies")
	part := partFlag(cmd)
	ifRevision := cmd.Flags().Uint64("if-revision", 0, "change nothing unless the revision of this `number` is in force; 0 is for when there is none")
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		after, err := readFile(cmd, part.String(), args[0], showWarnings(cmd))
		if err != nil {
			return err
		}
		// A token may have the right to apply, and not to read. It is then shown no changes.
		before, err := r.toReplace(ctx, part.String())
		unread := refusedWith(err, codes.PermissionDenied)
		if err != nil && !unread {
			return err
		}
		request := &varcov1.ApplyPolicyRequest{Part: part.String(), Source: after.Source, Note: *note, Force: *force}
		if cmd.Flags().Changed("if-revision") {
			request.IfRevision = ifRevision
			// The node checks this atomically, unless it is of a version that does not know the field.
			if !unread && before.revision != *ifRevision {
				return fmt.Errorf("revision %d%s is in force, not %d, so nothing changed", before.revision, ofPart(part), *ifRevision)
			}
		}
		applied, err := r.admin.ApplyPolicy(ctx, request)
		if err != nil {
			return err
		}
		defer r.warnUnheard(applied.Regions)
		defer r.warnOfConflicts(ctx, part.String())
		return r.print(applied, func(w io.Writer) {
			if applied.Changed && !unread {
				printChanges(w, policy.Diff(before.Policy, after.Policy))
			}
			if applied.Changed {
				say(w, "Revision %d%s is in force.", applied.Revision.Number, ofPart(part))
			} else {
				say(w, "Nothing changed: this is revision %d%s, in force already.", applied.Revision.Number, ofPart(part))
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
  varco policy show --part payments
  varco policy show 7
  varco policy show 7 --region roma    # one that was overruled`,
		Args: arguments(0, 1),
	}
	region := cmd.Flags().String("region", "", "the `name` of the region where REVISION was applied, to print one that was overruled")
	part := partFlag(cmd)
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		number, err := revisionArgument(args)
		if err != nil {
			return err
		}
		if err := r.knowsPart(ctx, part.String()); err != nil {
			return err
		}
		p, err := r.admin.GetPolicy(ctx, &varcov1.GetPolicyRequest{Part: part.String(), Revision: number, Region: *region})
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
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List the policy's revisions, newest first",
		Example: `  varco policy history
  varco policy history --part payments`,
		Args: arguments(0, 0),
	}
	part := partFlag(cmd)
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, _ []string) error {
		if err := r.knowsPart(ctx, part.String()); err != nil {
			return err
		}
		history, err := r.admin.PolicyHistory(ctx, &varcov1.PolicyHistoryRequest{Part: part.String()})
		if err != nil {
			return err
		}
		return r.print(history, func(w io.Writer) {
			if len(history.Revisions) == 0 {
				say(w, "No policy yet: give one with 'varco policy apply%s FILE'.", partOption(part.String()))
				return
			}
			printHistory(w, history.Revisions)
		})
	})
}

func printHistory(w io.Writer, revisions []*varcov1.Revision) {
	var t table
	t.row("REVISION", "APPLIED", "REGION", "THROUGH", "BY", "NOTE")
	for _, revision := range revisions {
		number := fmt.Sprint(revision.Number)
		if revision.Overruled {
			number += " (overruled)"
		}
		t.row(number, moment(revision.AppliedAt), revision.Region, revision.By, cmp.Or(revision.Token, "-"), revision.Note)
	}
	t.print(w)
	if i := slices.IndexFunc(revisions, (*varcov1.Revision).GetOverruled); i >= 0 {
		fmt.Fprintln(w)
		say(w, "An overruled revision lost to one that another region applied meanwhile. Print it with 'varco policy show%s %d --region %s'.",
			partOption(revisions[i].Part), revisions[i].Number, revisions[i].Region)
	}
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Put the previous policy, or an earlier one, back in force",
		Long: `Apply an earlier revision again, by default the one before. That makes a new revision, so a second
rollback undoes the first, and warns of it. To go further back, give a revision.`,
		Example: `  varco policy rollback
  varco policy rollback 7
  varco policy rollback --part payments`,
		Args: arguments(0, 1),
	}
	part := partFlag(cmd)
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		number, err := revisionArgument(args)
		if err != nil {
			return err
		}
		if err := r.knowsPart(ctx, part.String()); err != nil {
			return err
		}
		back, err := r.admin.RollbackPolicy(ctx, &varcov1.RollbackPolicyRequest{Part: part.String(), Revision: number})
		if err != nil {
			return err
		}
		if back.Warning != "" {
			say(r.errOut, "warning: %s", back.Warning)
		}
		defer r.warnUnheard(back.Regions)
		return r.print(back, func(w io.Writer) {
			if back.Changed {
				say(w, "Rolled back: revision %d%s is in force.", back.Revision.Number, ofPart(part))
			} else {
				say(w, "Nothing changed: that is the same as revision %d%s, in force already.", back.Revision.Number, ofPart(part))
			}
			printReach(w, back.Regions, back.Moves)
		})
	})
}
