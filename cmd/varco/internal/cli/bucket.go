package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func bucketCommand() *cobra.Command {
	var replica bool
	read := func(admin varcov1.AdminClient, ctx context.Context, r *varcov1.BucketRequest, options ...grpc.CallOption) (*varcov1.Bucket, error) {
		if replica {
			return admin.GetReplica(ctx, r, options...)
		}
		return admin.GetBucket(ctx, r, options...)
	}
	get := oneBucket(read, &cobra.Command{
		Use:   "get LIMIT [NAME=VALUE...]",
		Short: "Show a subject's bucket",
		Example: `  varco bucket get login ip=203.0.113.7
  varco bucket get api user=ada tier=vip    # tier chooses the variant
  varco bucket get provider tenant=acme     # a fair limit's shares, with this tenant's first`,
	})
	get.Flags().BoolVar(&replica, "replica", false, "show the node's own copy, which a lease would start from, without asking the owner")
	var note string
	forget := func(admin varcov1.AdminClient, ctx context.Context, r *varcov1.BucketRequest, options ...grpc.CallOption) (*varcov1.Bucket, error) {
		r.Note = note
		return admin.ResetBucket(ctx, r, options...)
	}
	reset := oneBucket(forget, &cobra.Command{
		Use:     "reset LIMIT [NAME=VALUE...]",
		Short:   "Forget what a subject has used",
		Example: `  varco bucket reset login ip=203.0.113.7`,
	})
	reset.Flags().StringVar(&note, "note", "", "`text` that says why, for the audit trail")
	destructive(reset, func(args []string) (string, error) {
		subject, err := whose(args[1:])
		return fmt.Sprintf("Forget what %s has used of %s, debt included?", subject, printable(args[0])), err
	})
	return group("bucket", "Show, reset or top up one subject's bucket", get, reset, grantCommand(), revokeGrantCommand())
}

type bucketMethod func(varcov1.AdminClient, context.Context, *varcov1.BucketRequest, ...grpc.CallOption) (*varcov1.Bucket, error)

func oneBucket(method bucketMethod, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(1, many)
	return remoteCommand(defaultTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		attributes, err := attributesOf(args[1:])
		if err != nil {
			return err
		}
		b, err := method(r.admin, ctx, &varcov1.BucketRequest{Limit: args[0], Attributes: attributes})
		if err != nil {
			return err
		}
		return r.print(b, func(w io.Writer) {
			printBucket(w, b)
			printShares(w, b)
		})
	})
}

func grantCommand() *cobra.Command {
	var (
		id, note string
		units    typedAmount
		expires  expiry
	)
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "grant LIMIT [NAME=VALUE...] --units N --id ID",
		Short: "Give a subject credit",
		Long: `Give a subject credit. It is spent after the regular quota, and kept across windows.

A bucket takes each --id once, so a grant is safe to repeat.`,
		Example: `  varco bucket grant plan tenant=acme --units 5000 --id invoice-1042 --expires 90d
  varco bucket grant budget tenant=acme --units 12.50 --id invoice-1043    # under a limit with a currency`,
		Args: arguments(1, many),
	}, func(ctx context.Context, r *remote, args []string) error {
		attributes, err := attributesOf(args[1:])
		if err != nil {
			return err
		}
		request := &varcov1.GrantRequest{Limit: args[0], Attributes: attributes, Id: id, Units: units.count(), UnitsText: string(units), ExpiresAt: expires.at, Note: note}
		granted, err := r.admin.Grant(ctx, request)
		if err != nil {
			return err
		}
		if !granted.Applied && revoked(granted.Bucket, id) {
			return fmt.Errorf("nothing was granted: the grant %s was revoked, and its id cannot be used again; grant it under a new --id", printable(id))
		}
		defer r.warnOnlyIn(granted.Bucket.GetOnlyInRegion(), args[0])
		return r.print(granted, func(w io.Writer) {
			if granted.Applied {
				say(w, "Granted %s.", units.in(granted.Bucket.GetCurrency()))
			} else {
				say(w, "Nothing changed: %s was granted already.", id)
			}
			fmt.Fprintln(w)
			printBucket(w, granted.Bucket)
		})
	})
	cmd.Flags().Var(&units, "units", "how much credit: a count, or money under a limit with a currency (required)")
	cmd.Flags().StringVar(&id, "id", "", "what makes this grant unique, such as the payment's `id` (required)")
	cmd.Flags().StringVar(&note, "note", "", "`text` that 'bucket get' shows beside the grant")
	expires.register(cmd)
	required(cmd, "units", "id")
	return cmd
}

// revoked goes by the hash of the ID, since a grant from feature level 1 has nothing else.
func revoked(b *varcov1.Bucket, id string) bool {
	hash := fmt.Sprintf("%016x", uint64(bucket.CreditNamed(id)))
	return slices.ContainsFunc(b.GetCredits(), func(c *varcov1.Credit) bool { return c.Id == hash && c.Revoked > 0 })
}

func revokeGrantCommand() *cobra.Command {
	var id, note string
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "revoke LIMIT [NAME=VALUE...] --id ID",
		Short: "Take back what is left of a grant",
		Long: `Take back what is left of a grant. What was spent of it stays spent.

The bucket goes on refusing the grant's --id, so a webhook's retry does not bring it back.
To give the right amount instead, grant it under another id.`,
		Example: `  varco bucket revoke plan tenant=acme --id invoice-1042 --note "refunded"`,
		Args:    arguments(1, many),
	}, func(ctx context.Context, r *remote, args []string) error {
		attributes, err := attributesOf(args[1:])
		if err != nil {
			return err
		}
		request := &varcov1.RevokeGrantRequest{Limit: args[0], Attributes: attributes, Id: id, Note: note}
		done, err := varcov1.NewGrantsClient(r.conn).RevokeGrant(ctx, request)
		if err != nil {
			return err
		}
		return r.print(done, func(w io.Writer) {
			say(w, "%s", display.Revocation(id, done))
			fmt.Fprintln(w)
			printBucket(w, done.Bucket)
		})
	})
	cmd.Flags().StringVar(&id, "id", "", "the `id` that the grant was given (required)")
	cmd.Flags().StringVar(&note, "note", "", "`text` that says why, for the audit trail")
	required(cmd, "id")
	return destructive(cmd, func(args []string) (string, error) {
		if err := cmd.ValidateRequiredFlags(); err != nil { // Cobra would do so only after the question.
			return "", err
		}
		subject, err := whose(args[1:])
		return fmt.Sprintf("Take back what %s has left of the grant %s under %s?", subject, printable(id), printable(args[0])), err
	})
}

func creditText(currency string, c *varcov1.Credit) string {
	text := fmt.Sprintf("%s, expires %s", amountIn(currency, c.Remaining), moment(c.ExpiresAt))
	if c.Revoked > 0 {
		text = fmt.Sprintf("%s, revoked with %s left", amountIn(currency, 0), amountIn(currency, c.Revoked))
	}
	if c.GrantId != "" {
		text += fmt.Sprintf("; id %s", c.GrantId)
	}
	if c.Granted > 0 {
		text += fmt.Sprintf("; %s of %s spent", amountIn(currency, c.Spent), amountIn(currency, c.Granted))
	}
	if c.Note != "" {
		text += "; " + c.Note
	}
	return printable(text)
}

func queueText(q *varcov1.Queue) string {
	who := plural(int(q.Waiters), "check")
	if q.Tenants > 1 {
		who += fmt.Sprintf(" of %d tenants", q.Tenants)
	}
	return fmt.Sprintf("%s, asking for %s; the longest has waited %s", who, amountIn(q.Currency, q.Units), span(q.LongestMs))
}

func printBucket(w io.Writer, b *varcov1.Bucket) {
	amount := func(n int64) string { return amountIn(b.Currency, n) }
	var t table
	t.row("Limit", b.Limit)
	if b.Variant != "" {
		t.row("Variant", b.Variant)
	}
	t.row("Subject", b.Subject)
	t.row("Owner", cmp.Or(b.Owner, "none"))
	if b.Home != "" {
		t.row("Home", b.Home)
	}
	if b.OnlyInRegion != "" {
		t.row("Region", b.OnlyInRegion+" only: the limit has no home, so each region has its own bucket")
	}
	if b.Unlimited {
		t.row("Rate", "unlimited")
	} else {
		if b.Rate != "" {
			t.row("Rate", b.Rate)
		}
		rateRows(&t, b)
		t.row("Capacity", amount(b.Capacity))
		t.row("Used", amount(b.Used))
		if b.Lost > 0 {
			t.row("Of which", fmt.Sprintf("up to %s charged for a lost node, not for checks", amount(b.Lost)))
		}
		t.row("Remaining", amount(b.Remaining))
	}
	if b.Held > 0 {
		t.row("Held", amount(b.Held))
	}
	if b.Queue != nil {
		t.row("Waiting", queueText(b.Queue))
	}
	if b.Debt > 0 {
		t.row("Debt", amount(b.Debt))
	}
	if b.ResetMs > 0 {
		t.row("Full in", span(b.ResetMs))
	}
	for _, c := range b.Credits {
		t.row("Credit", creditText(b.Currency, c))
	}
	if b.Ban != nil {
		t.row("Ban", banText(b.Ban))
	}
	if o := b.Override; o != nil {
		t.row("Override", fmt.Sprintf("%s, expires %s", display.Effect(o), moment(o.ExpiresAt)))
		if under := display.Beneath(o); under != nil {
			t.row("Beneath it", fmt.Sprintf("%s, expires %s", display.Effect(under), moment(under.ExpiresAt)))
		}
		if o.Note != "" {
			t.row("Note", o.Note)
		}
	}
	t.print(w)
}
