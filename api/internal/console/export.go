package console

import (
	"bytes"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// maxExportBytes is about 300,000 rows. A file is whole before it is sent, so that no failure can leave
	// the browser with a part that looks like all of it.
	maxExportBytes = 32 << 20
	exportPage     = 5000
)

var errLargeExport = &refusal{http.StatusBadRequest, fmt.Sprintf(
	"this export has more than %d MiB: choose fewer days, or billing windows, or use `varco usage`, which has no such limit", maxExportBytes>>20)}

var errExporting = &refusal{http.StatusServiceUnavailable, "this node is making another export: try again in a moment"}

// exportUsage gives the CSV of `varco usage`, with secrets masked.
func (c *console) exportUsage(v *visit) error {
	if !c.exporting.TryLock() {
		return errExporting
	}
	defer c.exporting.Unlock()
	w, err := v.who()
	if err != nil {
		return err
	}
	request := &varcov1.ListUsageRequest{Limit: v.field("limit"), From: v.field("from"), Until: v.field("until"), By: v.field("by"), PageSize: exportPage}
	if w.Given() {
		request.Attributes, err = v.countedOf(w, request.Limit)
		if err != nil {
			return err
		}
	}
	var file bytes.Buffer
	for more := true; more; {
		usage, err := varcov1.NewUsageClient(v.line).ListUsage(v.ctx, request)
		if err != nil {
			return err
		}
		// A file has no place for a warning, and someone may bill from it.
		if usage.Stale || len(usage.Warnings) > 0 {
			lacks := append(usage.Warnings, "this node is cut off")[0]
			return &refusal{http.StatusServiceUnavailable, "the export would not be whole, since " + lacks + ". `varco usage` gives what there is"}
		}
		if request.PageToken == "" {
			display.UsageHeader(&file, usage.Per)
		}
		maskRows(usage.Rows)
		display.UsageRows(&file, usage.Per, usage.Rows)
		if file.Len() > maxExportBytes {
			return errLargeExport
		}
		request.PageToken, more = usage.NextPageToken, usage.NextPageToken != ""
	}
	name := strings.ReplaceAll(request.Limit, "/", "-") + "-usage.csv"
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	_, err = v.w.Write(file.Bytes())
	return err
}

// countedOf returns those of a subject's attributes that a limit counts by.
func (v *visit) countedOf(w who, limit string) (map[string]string, error) {
	l, err := v.rules.Named(limit)
	if err != nil {
		return nil, err
	}
	per, counted := slices.Concat(v.rules.Per(l)...), maps.Clone(w.attributes)
	maps.DeleteFunc(counted, func(name, _ string) bool { return !slices.Contains(per, name) })
	if len(counted) == 0 && len(per) > 0 {
		return nil, &refusal{http.StatusBadRequest, fmt.Sprintf("%s counts by %s, which this subject lacks", limit, strings.Join(per, ", "))}
	}
	return counted, nil
}

func maskRows(rows []*varcov1.UsageRow) {
	for _, row := range rows {
		for name, value := range row.Attributes {
			if shown, masked := policy.Mask(name, value); masked {
				row.Attributes[name] = policy.Masked + shown
			}
		}
	}
}
