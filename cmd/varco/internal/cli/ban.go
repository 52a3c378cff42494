package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/varcov1"
)

// banPageSize keeps each answer of a list to about a megabyte.
const banPageSize = 4000

func banCommand() *cobra.Command {
	return group("ban", "List or lift the bans that limits have imposed", banListCommand(), banLiftCommand())
}

func banListCommand() *cobra.Command {
	return remoteCommand(time.Minute, &cobra.Command{
		Use:   "list [LIMIT] [NAME=VALUE...]",
		Short: "List the bans in force",
		Long: `List the bans in force, or with attributes, those of the subject that they name.

A value is masked unless its attribute's name says that it is no secret, as ip, user and
tenant do. To find the ban of an API key, give the key.`,
		Example: `  varco ban list
  varco ban list login --output json
  varco ban list account=ada ip=203.0.113.7`,
		Args: arguments(0, many),
	}, func(ctx context.Context, r *remote, args []string) (err error) {
		request := varcov1.ListBansRequest{PageSize: banPageSize}
		if len(args) > 0 && !strings.Contains(args[0], "=") {
			request.Limit, args = args[0], args[1:]
		}
		request.Attributes, err = attributesOf(args)
		if err != nil {
			return err
		}
		list := new(varcov1.ListBansResponse)
		for more := true; more; {
			page, err := varcov1.NewBansClient(r.conn).ListBans(ctx, &request)
			if err != nil {
				return err
			}
			list.Bans, list.Stale = append(list.Bans, page.Bans...), list.Stale || page.Stale
			request.PageToken, more = page.NextPageToken, page.NextPageToken != ""
		}
		return r.print(list, func(w io.Writer) { printBans(w, list.Bans) })
	})
}

func printBans(w io.Writer, bans []*varcov1.Ban) {
	if len(bans) == 0 {
		say(w, "No bans.")
		return
	}
	var t table
	t.row("LIMIT", "SUBJECT", "BAN", "SINCE", "UNTIL", "WHOSE")
	for _, b := range bans {
		t.row(b.Limit, b.Subject, fmt.Sprint("#", b.Count), moment(b.Since), moment(b.Until), cmp.Or(b.Whose, "everyone"))
	}
	t.print(w)
}

func banLiftCommand() *cobra.Command {
	var subject, note string
	cmd := remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "lift LIMIT [NAME=VALUE...]",
		Short: "End a subject's ban",
		Long: `End a subject's ban. Its earlier bans are forgotten, and so is what it has used of the
limit, or its next check would get it banned again.`,
		Example: `  varco ban lift login ip=203.0.113.7 --note "ticket 4711"
  varco ban lift login --subject 5f1c0e9b7a3d48c2a6e0b1d4c7f29386`,
		Args: arguments(1, many),
	}, func(ctx context.Context, r *remote, args []string) error {
		attributes, err := attributesOf(args[1:])
		if err != nil {
			return err
		}
		request := &varcov1.LiftBanRequest{Limit: args[0], Attributes: attributes, Subject: subject, Note: note}
		done, err := varcov1.NewBansClient(r.conn).LiftBan(ctx, request)
		if err != nil {
			return err
		}
		defer r.warnOnlyIn(done.OnlyInRegion, done.Limit)
		return r.print(done, func(w io.Writer) {
			if done.Applied {
				say(w, "Lifted the ban of %s under %s.", done.Subject, done.Limit)
			} else {
				say(w, "Nothing changed: %s is not banned under %s.", done.Subject, done.Limit)
			}
		})
	})
	cmd.Flags().StringVar(&subject, "subject", "", "the `hash` that 'ban list' shows, in place of attributes")
	cmd.Flags().StringVar(&note, "note", "", "`text` that says why, for the audit trail")
	return destructive(cmd, func(args []string) (string, error) {
		named, err := whose(args[1:])
		return fmt.Sprintf("Lift the ban of %s under %s, and forget what it has used?", cmp.Or(printable(subject), named), printable(args[0])), err
	})
}

func banText(b *varcov1.Ban) string {
	if b.InForce {
		return fmt.Sprintf("#%d, from %s until %s", b.Count, moment(b.Since), moment(b.Until))
	}
	return fmt.Sprintf("none; #%d ended %s, and counts towards the next until %s", b.Count, moment(b.Until), moment(b.ForgottenAt))
}

// banCounts describes the limits that have bans in force.
func banCounts(counts []*varcov1.BanCount) (texts []string) {
	for _, c := range counts {
		if c.InForce > 0 {
			texts = append(texts, fmt.Sprintf("%s (%d)", c.Limit, c.InForce))
		}
	}
	return texts
}
