package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	syncTimeout    = 5 * time.Minute
	syncPieceBytes = 64 << 10
)

func overrideSyncCommand() *cobra.Command {
	var (
		request varcov1.SyncOverridesRequest
		ignore  []string
	)
	cmd := &cobra.Command{
		Use:   "sync LIMIT FILE",
		Short: "Set a limit's overrides from a file, all at once",
		Long: `Set a limit's overrides from a file: CSV as a spreadsheet saves it, or JSON Lines.
"-" is standard input.

The file has a column for each attribute that the limit counts by, and any of rate,
burst, max, starts_on, block, expires and note. One bad row changes nothing.

  tenant,rate,starts_on,note
  acme,50000/month,15,Acme Inc.`,
		Example: `  varco override sync plan contracts.csv --prune --dry-run
  varco override sync plan contracts.csv --prune
  varco override sync plan export.csv --ignore company,owner --dates dmy`,
		Args: arguments(2, 2),
	}
	flags := cmd.Flags()
	flags.BoolVar(&request.Prune, "prune", false, "also remove the overrides of subjects that have no row; blocks stay")
	flags.BoolVar(&request.Force, "force", false, "let --prune remove all of the limit's overrides, or most")
	flags.BoolVar(&request.DryRun, "dry-run", false, "say what would change, and change nothing")
	flags.StringSliceVar(&ignore, "ignore", nil, "`columns` to leave out")
	flags.StringVar(&request.Dates, "dates", "", "the `order` of 01/02/2030: dmy or mdy")
	flags.StringVar(&request.Timezone, "timezone", "", "the `zone` of a date or a time that has none (default UTC)")
	return remoteCommand(syncTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		file, _, err := open(cmd, args[1])
		if err != nil {
			return err
		}
		defer file.Close()
		request.Limit, request.Ignore = args[0], strings.Join(ignore, ",")
		synced, err := r.sync(ctx, &request, file)
		if err != nil {
			return err
		}
		for _, warning := range synced.Warnings {
			say(r.errOut, "warning: %s", warning)
		}
		defer r.warnOnlyIn(synced.OnlyInRegion, synced.Limit)
		return r.print(synced, func(w io.Writer) { printSynced(w, synced) })
	})
}

// sync sends the request and then the file. If the file cannot be read, the stream is never closed, so
// the node cannot take a part of it for the whole.
func (r *remote) sync(ctx context.Context, request *varcov1.SyncOverridesRequest, file io.Reader) (*varcov1.SyncOverridesResponse, error) {
	if err := r.reach(ctx); err != nil {
		return nil, err
	}
	stream, err := varcov1.NewOverridesClient(r.conn).SyncOverrides(ctx)
	if err != nil {
		return nil, streamFailure(err)
	}
	// A send fails once the node has answered.
	for ended := stream.Send(request) != nil; !ended; {
		data := make([]byte, syncPieceBytes)
		n, err := file.Read(data)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		ended = stream.Send(&varcov1.SyncOverridesRequest{Data: data[:n]}) != nil || err != nil
	}
	synced, err := stream.CloseAndRecv()
	if status.Code(err) == codes.DeadlineExceeded {
		return nil, errors.New("the node did not answer in time, and the sync may still take effect: it is safe to run again, with a longer --timeout")
	}
	return synced, streamFailure(err)
}

func printSynced(w io.Writer, s *varcov1.SyncOverridesResponse) {
	if len(s.Changes) > 0 {
		var t table
		t.row("LINE", "SUBJECT", "BEFORE", "AFTER")
		for _, c := range s.Changes {
			line := "-"
			if c.Line > 0 {
				line = fmt.Sprint(c.Line)
			}
			t.row(line, c.Subject, inFull(c.Before), inFull(c.After))
		}
		t.print(w)
		if more := s.Added + s.Changed + s.Removed - int64(len(s.Changes)); more > 0 {
			say(w, "and %d more", more)
		}
		fmt.Fprintln(w)
	}
	counts := fmt.Sprintf("%d added, %d changed, %d removed, %d unchanged", s.Added, s.Changed, s.Removed, s.Unchanged)
	if !s.DryRun {
		say(w, "Synced the overrides of %s: %s.", s.Limit, counts)
		return
	}
	say(w, "A sync of %s would leave %s. Nothing was changed.", s.Limit, counts)
	if s.NeedsForce {
		say(w, "It would remove all of the limit's overrides, or most, so it needs --force.")
	}
}

// inFull has all of an override that a sync can change.
func inFull(o *varcov1.Override) string {
	if o == nil {
		return "-"
	}
	text := display.Effect(o)
	if o.ExpiresAt != nil {
		text += ", until " + moment(o.ExpiresAt)
	}
	if o.Note != "" {
		text += fmt.Sprintf(", %q", o.Note)
	}
	if under := display.Beneath(o); under != nil {
		text += ", over " + inFull(under)
	}
	return text
}
