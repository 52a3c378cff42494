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
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// auditTimeout is for all of the pages together.
	auditTimeout = 2 * time.Minute
	auditPage    = 1000
)

func auditCommand() *cobra.Command {
	var (
		request      varcov1.ListAuditRequest
		since, until pastTime
		most         whole
	)
	cmd := &cobra.Command{
		Use:   "audit [NAME=VALUE...]",
		Short: "List who changed what, newest first",
		Long: "List the changes made in every region: who made each, when, from where, and what it was before and after. " +
			"The trail has only a hash of each subject: give a subject's attributes to find its entries.",
		Example: `  varco audit --since 7d
  varco audit --by desk --limit plan
  varco audit --action refund tenant=acme`,
		Args: arguments(0, many),
	}
	flags := cmd.Flags()
	flags.Var(&since, "since", "only what is newer: an age (12h, 7d), the start of a date in UTC (2030-01-31), or an RFC 3339 time")
	flags.Var(&until, "until", "only what is older, spelt as --since is")
	flags.StringVar(&request.By, "by", "", "only what the token of this `name` did")
	flags.StringVar(&request.Limit, "limit", "", "only what changed the limit of this `name`, in which * is any text")
	flags.StringVar(&request.Action, "action", "", "only this `action`, or those with this word: 'bucket grant', grant, policy")
	flags.StringVar(&request.Subject, "subject", "", "only the subject with this `hash`, in place of attributes")
	flags.Var(&most, "max", "stop after so many entries; 0 lists all")
	return remoteCommand(auditTimeout, cmd, func(ctx context.Context, r *remote, args []string) (err error) {
		if most < 0 {
			return errors.New("--max must not be negative")
		}
		request.Since, request.Until = since.at, until.at
		request.Attributes, err = attributesOf(args)
		if err != nil {
			return err
		}
		list, err := listAudit(ctx, varcov1.NewAuditClient(r.conn), &request, int64(most))
		if err != nil {
			return err
		}
		defer warnIncomplete(r.errOut, list)
		return r.print(list, func(w io.Writer) { printAudit(w, list.Entries) })
	})
}

// listAudit joins the pages, up to the most entries if that is not zero.
func listAudit(ctx context.Context, client varcov1.AuditClient, request *varcov1.ListAuditRequest, most int64) (*varcov1.ListAuditResponse, error) {
	all := &varcov1.ListAuditResponse{}
	for {
		request.PageSize = auditPage
		if most > 0 {
			request.PageSize = int32(min(most-int64(len(all.Entries)), auditPage))
		}
		page, err := client.ListAudit(ctx, request)
		if err != nil {
			return nil, err
		}
		all.Entries = append(all.Entries, page.Entries...)
		all.NextPageToken, all.Dropped, all.Stale = page.NextPageToken, page.Dropped, all.Stale || page.Stale
		for _, unread := range page.Unread {
			if !slices.ContainsFunc(all.Unread, func(u *varcov1.UnreadRegion) bool { return u.Region == unread.Region }) {
				all.Unread = append(all.Unread, unread)
			}
		}
		if page.NextPageToken == "" || most > 0 && int64(len(all.Entries)) >= most {
			return all, nil
		}
		request.PageToken = page.NextPageToken
	}
}

func warnIncomplete(w io.Writer, list *varcov1.ListAuditResponse) {
	for _, unread := range list.Unread {
		say(w, "warning: changes made in the region %s may be missing: %s", unread.Region, unread.Reason)
	}
	for _, gap := range list.Dropped {
		say(w, "note: the region %s no longer has its %s up to %s", gap.Region, display.Lane(gap.Lane), moment(gap.Until))
	}
	if list.NextPageToken != "" {
		say(w, "note: there are older entries; raise --max to see them")
	}
}

func printAudit(w io.Writer, entries []*varcov1.AuditEntry) {
	if len(entries) == 0 {
		say(w, "No entries.")
		return
	}
	var t table
	t.row("TIME", "BY", "FROM", "THROUGH", "ACTION", "OF", "CHANGE")
	for _, e := range entries {
		through := strings.Trim(e.Region+"/"+e.Node, "/")
		of := strings.Join(strings.Fields(e.Target+" "+e.Limit+" "+e.Subject), " ")
		t.row(moment(e.At), cmp.Or(e.By, "-"), cmp.Or(e.From, "-"), cmp.Or(through, "-"), e.Action, cmp.Or(of, "-"), auditedChange(e))
		for _, line := range detailLines(e.Details) {
			t.row("", "", "", "", "", "", "  "+line)
		}
	}
	t.print(w)
}

// shownSubjects keeps a large sync from filling the screen.
const shownSubjects = 10

func detailLines(details []*varcov1.AuditDetail) (lines []string) {
	subjects := 0
	for _, d := range details {
		if d.Subject == "" {
			lines = append(lines, cmp.Or(d.Text, d.Limit+" changed"))
			continue
		}
		subjects++
		switch {
		case subjects <= shownSubjects:
			lines = append(lines, d.Subject+": "+cmp.Or(d.Before, "none")+" -> "+cmp.Or(d.After, "none"))
		case subjects == shownSubjects+1:
			lines = append(lines, "and more: name a subject, or see them with --output json")
		}
	}
	return lines
}

func auditedChange(e *varcov1.AuditEntry) string {
	var parts []string
	if e.Before != "" || e.After != "" {
		parts = append(parts, cmp.Or(e.Before, "none")+" -> "+cmp.Or(e.After, "none"))
	}
	if e.Note != "" {
		parts = append(parts, "("+e.Note+")")
	}
	if e.Restored { // First, where no note can pass for it or hide it.
		parts = slices.Insert(parts, 0, "[restored]")
	}
	return strings.Join(parts, " ")
}

// pastTime is a flag that gives a time, or how long ago it was.
type pastTime struct{ at *timestamppb.Timestamp }

func (p *pastTime) Type() string { return "when" }

func (p *pastTime) String() string {
	if p.at == nil {
		return ""
	}
	return moment(p.at)
}

func (p *pastTime) Set(text string) error {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			p.at = timestamppb.New(t)
			return nil
		}
	}
	ago, err := policy.ParseDuration(text)
	if err != nil || ago < 0 {
		return errors.New("must be an age (7d), a date (2030-01-31) or a time with its zone (2030-01-31T18:00:00+01:00)")
	}
	p.at = timestamppb.New(time.Now().Add(-ago))
	return nil
}
