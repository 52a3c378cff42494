package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

func overrideCommand() *cobra.Command {
	return group("override", "Give one subject its own rate or billing day, or block it",
		overrideSetCommand(), overrideListCommand(), overrideDeleteCommand(), overrideSyncCommand())
}

func overrideSetCommand() *cobra.Command {
	var (
		request         varcov1.SetOverrideRequest
		burst           typedAmount
		slots, startsOn whole
		expires         expiry
	)
	cmd := &cobra.Command{
		Use:   "set LIMIT [NAME=VALUE...]",
		Short: "Give a subject its own numbers, or block it",
		Long: `Give a subject its own numbers, in place of any it had, or block it.

A block lies over the numbers, which are back once it expires or is lifted. Numbers
that are set during a block go beneath it, and the block stays.`,
		Example: `  varco override set api user=ada --rate 500/s --burst 1000 --note "ada: launch week" --expires 7d
  varco override set plan tenant=acme --starts-on 15
  varco override set login ip=203.0.113.7 --block --expires 12h`,
		Args: arguments(1, many),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Rate, "rate", "", "its own `rate`, such as 500/minute, or 80.00/month under a limit with a currency")
	flags.Var(&burst, "burst", "its own burst, under a token or leaky bucket")
	flags.Var(&slots, "max", "its own number of slots, under a concurrency limit")
	flags.Var(&startsOn, "starts-on", "its own billing day, under a monthly window")
	flags.BoolVar(&request.Block, "block", false, "deny its every check")
	flags.StringVar(&request.Note, "note", "", "`text` that says whose it is: the list shows only a hash of the subject")
	expires.register(cmd)
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) (err error) {
		request.Limit, request.ExpiresAt = args[0], expires.at
		request.Attributes, err = attributesOf(args[1:])
		if err != nil {
			return err
		}
		if flags.Changed("burst") {
			request.Burst, request.BurstText = new(burst.count()), string(burst)
		}
		if flags.Changed("max") {
			request.Max = new(int64(slots))
		}
		if flags.Changed("starts-on") {
			request.StartsOn = new(int32(min(max(startsOn, 0), math.MaxInt32)))
		}
		o, err := r.admin.SetOverride(ctx, &request)
		if err != nil {
			return err
		}
		defer r.warnOnlyIn(o.OnlyInRegion, o.Limit)
		if hasNumbers := request.Rate != "" || request.Burst != nil || request.Max != nil || request.StartsOn != nil; hasNumbers && request.Block && o.Beneath != nil {
			say(r.errOut, "warning: only the block was set: its numbers would expire with it, and leave none. To change the subject's numbers, set them without --block")
		}
		return r.print(o, func(w io.Writer) {
			printOverrides(w, o)
			printReplaced(w, o)
		})
	})
}

func printReplaced(w io.Writer, o *varcov1.Override) {
	for _, l := range o.Replaced {
		was := &varcov1.Override{
			Currency: o.Currency, Rate: l.Rate, Burst: l.Burst, Max: l.Max, StartsOn: l.StartsOn, Block: l.Block, ExpiresAt: l.ExpiresAt, Note: l.Note,
		}
		say(w, "It replaces, as a whole: %s.", inFull(was))
	}
}

// warnOnlyIn says that a change has not reached the other regions, if the answer named its one region.
func (r *remote) warnOnlyIn(region, limit string) {
	if region != "" {
		say(r.errOut, "warning: this holds in the region %s only, since %s has no home; for another region, repeat it through a node there", region, limit)
	}
}

// overridePageSize keeps each answer of a list to about a megabyte.
const overridePageSize = 5000

func overrideListCommand() *cobra.Command {
	return remoteCommand(time.Minute, &cobra.Command{
		Use:   "list [LIMIT]",
		Short: "List the overrides in force",
		Example: `  varco override list
  varco override list plan --output json`,
		Args: arguments(0, 1),
	}, func(ctx context.Context, r *remote, args []string) error {
		request := varcov1.ListOverridesRequest{PageSize: overridePageSize}
		if len(args) > 0 {
			request.Limit = args[0]
		}
		list := new(varcov1.ListOverridesResponse)
		for more := true; more; {
			page, err := r.admin.ListOverrides(ctx, &request)
			if err != nil {
				return err
			}
			list.Overrides, list.Stale = append(list.Overrides, page.Overrides...), list.Stale || page.Stale
			request.PageToken, more = page.NextPageToken, page.NextPageToken != ""
		}
		return r.print(list, func(w io.Writer) { printOverrides(w, list.Overrides...) })
	})
}

func overrideDeleteCommand() *cobra.Command {
	var subject, only, note string
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "delete LIMIT [NAME=VALUE...]",
		Short: "Lift a subject's block, or put it back under the policy",
		Long: `Lift a subject's block, or if it has none, put it back under the policy. The numbers
that a block lay over are in force again.`,
		Example: `  varco override delete api user=ada
  varco override delete api user=ada --only numbers    # a block stays
  varco override delete api --subject 5f1c0e9b7a3d48c2a6e0b1d4c7f29386`,
		Args: arguments(1, many),
	}, func(ctx context.Context, r *remote, args []string) error {
		attributes, err := attributesOf(args[1:])
		if err != nil {
			return err
		}
		deleted, err := r.admin.DeleteOverride(ctx, &varcov1.DeleteOverrideRequest{Limit: args[0], Attributes: attributes, Subject: subject, Only: only, Note: note})
		if err != nil {
			return err
		}
		defer r.warnOnlyIn(deleted.OnlyInRegion, deleted.Limit)
		return r.print(deleted, func(w io.Writer) { printDeleted(w, deleted, only) })
	})
	cmd.Flags().StringVar(&subject, "subject", "", "the `hash` that 'override list' shows, in place of attributes")
	cmd.Flags().StringVar(&only, "only", "", "delete this `layer` and nothing else: block or numbers")
	cmd.Flags().StringVar(&note, "note", "", "`text` that says why, for the audit trail")
	return destructive(cmd, func(args []string) (string, error) {
		named, err := whose(args[1:])
		return fmt.Sprintf("Delete the %s of %s under %s?", cmp.Or(printable(only), "override"), cmp.Or(printable(subject), named), printable(args[0])), err
	})
}

func printDeleted(w io.Writer, d *varcov1.DeleteOverrideResponse, only string) {
	switch rest := d.Remaining; {
	case rest == nil:
		say(w, "Deleted the %s of %s under %s.", cmp.Or(only, "override"), d.Subject, d.Limit)
	case rest.Block:
		say(w, "Deleted the numbers of %s under %s. It is still blocked.", d.Subject, d.Limit)
	default:
		say(w, "Lifted the block of %s under %s. Its override is back: %s.", d.Subject, d.Limit, display.Effect(rest))
	}
}

func printOverrides(w io.Writer, overrides ...*varcov1.Override) {
	if len(overrides) == 0 {
		say(w, "No overrides.")
		return
	}
	var t table
	t.row("LIMIT", "SUBJECT", "OVERRIDE", "EXPIRES", "NOTE")
	for _, o := range overrides {
		t.row(o.Limit, o.Subject, display.Effect(o), moment(o.ExpiresAt), o.Note)
		if under := display.Beneath(o); under != nil {
			t.row(o.Limit, o.Subject, display.Effect(under)+", beneath the block", moment(under.ExpiresAt), under.Note)
		}
	}
	t.print(w)
}
