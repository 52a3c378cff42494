package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/api/varcov1"
)

// exportPage is as many rows as a node gives at once, and as the command keeps in memory.
const exportPage = 5000

func usageCommand() *cobra.Command {
	request := varcov1.ListUsageRequest{PageSize: exportPage}
	cmd := &cobra.Command{
		Use:   "usage LIMIT [NAME=VALUE...]",
		Short: "Export what each subject used, by day or billing window",
		Long: "Export what each subject used of a limit that has `usage`, summed over all regions. " +
			"Rows are printed as they arrive, and --timeout is for each page of them. Bill from the rows that are final.",
		Example: `  varco usage plan tenant=acme --from 30d
  varco usage plan --by window --from 2027-01 --until 2027-01 -o csv > january.csv`,
		Args: arguments(1, many),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.From, "from", "", "the first `date` on which a row may start, in the limit's zone: 2027-01-04, 2027-01, yesterday, 30d")
	flags.StringVar(&request.Until, "until", "", "the last such `date`, included; a month stands for its last day")
	flags.StringVar(&request.By, "by", "day", "the `span` of a row: day, or window for billing windows")
	remoteCommand(defaultTimeout, cmd, func(_ context.Context, r *remote, args []string) (err error) {
		request.Limit = args[0]
		request.Attributes, err = attributesOf(args[1:])
		if err != nil {
			return err
		}
		return export(cmd, r, &request)
	})
	output := flags.Lookup("output")
	output.Value.(*format).choices = []string{"table", "csv", "json", "text"}
	output.Usage, output.DefValue = "what to print: table, csv, json", "table"
	return cmd
}

// export prints each page before it asks for the next, and ends with what was missing from any.
func export(cmd *cobra.Command, r *remote, request *varcov1.ListUsageRequest) error {
	client, printer := varcov1.NewUsageClient(r.conn), usagePrinterFor(r.output, r.out)
	whole, rows := new(varcov1.ListUsageResponse), 0
	for more := true; more; {
		page, err := usagePage(cmd.Context(), client, request, r.timeout)
		if err != nil {
			return err
		}
		if request.PageToken == "" {
			whole.Per, whole.Unlisted = page.Per, page.Unlisted
			printer.begin(page.Per)
		}
		whole.MissingRegions, whole.Warnings = union(whole.MissingRegions, page.MissingRegions), union(whole.Warnings, page.Warnings)
		whole.Stale = whole.Stale || page.Stale
		sortForReading(page)
		printer.rows(page.Rows)
		rows += len(page.Rows)
		flush(cmd)
		if _, err := r.out.Write(nil); err != nil { // Nobody reads the rest.
			return err
		}
		request.PageToken, more = page.NextPageToken, page.NextPageToken != ""
	}
	printer.end(whole)
	flush(cmd)
	if rows == 0 && request.From != "" && strings.EqualFold(request.By, "window") {
		say(r.errOut, "note: --from leaves out a window that started earlier, even if it is still open")
	}
	if whole.Stale {
		r.warnStale()
	}
	for _, warning := range whole.Warnings {
		say(r.errOut, "warning: %s", warning)
	}
	return nil
}

func usagePage(ctx context.Context, client varcov1.UsageClient, request *varcov1.ListUsageRequest, timeout time.Duration) (*varcov1.ListUsageResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.ListUsage(ctx, request)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// sortForReading puts a page's subjects in the order of their values. A subject's rows keep theirs.
func sortForReading(page *varcov1.ListUsageResponse) {
	slices.SortStableFunc(page.Rows, func(a, b *varcov1.UsageRow) (order int) {
		for _, name := range page.Per {
			order = cmp.Or(order, strings.Compare(a.Attributes[name], b.Attributes[name]))
		}
		return order
	})
}
