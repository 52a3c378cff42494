package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/overridefile"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/sheet"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

const (
	// maxSyncBytes has room for the most rows that a region can keep, at 500 bytes each.
	maxSyncBytes = 128 << 20
	// maxSyncs is how many files a node reads at once. Each is kept in memory until it is committed.
	maxSyncs    = 2
	syncTimeout = 5 * time.Minute
	// Reading a file rests after every few milliseconds' worth of rows, and checks get its processor.
	rowsBetweenRests = 1000
	restTime         = 200 * time.Microsecond
)

type syncStream = grpc.ClientStreamingServer[varcov1.SyncOverridesRequest, varcov1.SyncOverridesResponse]

// SyncOverrides sets one limit's overrides from a file.
func (s *Service) SyncOverrides(stream syncStream) error {
	defer s.syncs.Add(-1)
	if s.syncs.Add(1) > maxSyncs {
		return &node.Error{Kind: node.ErrUnavailable, Cause: fmt.Errorf("this node is reading %d other files of overrides; try again", maxSyncs)}
	}
	ctx, cancel := context.WithTimeout(stream.Context(), syncTimeout)
	defer cancel()
	file := &upload[varcov1.SyncOverridesRequest]{stream: stream, data: (*varcov1.SyncOverridesRequest).GetData}
	r := file.receive()
	switch {
	case errors.Is(file.err, io.EOF):
		return bucket.Invalid("file", "is empty")
	case file.err != nil:
		return file.err
	case r.Limit == "":
		return bucket.Invalid("limit", "is required")
	}
	if err := access.CallerOf(ctx).Reach(r.Limit); err != nil {
		return err
	}
	rows, err := s.readRows(r, file)
	if file.err != nil && !errors.Is(file.err, io.EOF) {
		return file.err
	}
	if err != nil {
		return s.withoutSuggestion(ctx, r.Limit, err)
	}
	synced, err := s.Node.SyncOverrides(ctx, node.OverrideSync{Limit: r.Limit, Rows: rows, Prune: r.Prune, Force: r.Force, DryRun: r.DryRun})
	if !r.DryRun {
		s.audit(ctx, "override sync", err, "limit", r.Limit, "prune", r.Prune,
			"added", synced.Added, "changed", synced.Changed, "removed", synced.Removed, "unchanged", synced.Unchanged)
	}
	if err != nil {
		return s.withoutSuggestion(ctx, r.Limit, err)
	}
	return stream.SendAndClose(s.syncedOf(r, synced))
}

func (s *Service) readRows(r *varcov1.SyncOverridesRequest, file io.Reader) (rows []node.OverrideRow, _ error) {
	p := s.Node.Policy()
	if p == nil {
		return nil, errNoPolicyYet
	}
	options, err := fileOptions(r, p)
	if err != nil {
		return nil, err
	}
	limit, bounded := p.Named(r.Limit), &io.LimitedReader{R: file, N: maxSyncBytes + 1}
	err = overridefile.Read(bounded, options, func(row overridefile.Row) error {
		if len(rows) == state.MaxOverrides {
			return fmt.Errorf("a region has at most %d overrides", state.MaxOverrides)
		}
		if (len(rows)+1)%rowsBetweenRests == 0 {
			time.Sleep(restTime)
		}
		if s.Enrich != nil {
			row.Attributes = s.Enrich(row.Attributes)
		}
		attributes, err := p.Literal(r.Limit, row.Attributes)
		if err != nil {
			return err
		}
		override, err := readOverride(row.Set, limit)
		rows = append(rows, node.OverrideRow{Line: row.Line, Attributes: attributes, Override: override, NotBlocked: row.NotBlocked})
		return err
	})
	switch {
	case bounded.N == 0:
		return nil, bucket.Invalid("file", "may have at most %d MiB", maxSyncBytes>>20)
	case err != nil:
		return nil, bucket.Invalid("file", "%v", err)
	}
	return rows, nil
}

func fileOptions(r *varcov1.SyncOverridesRequest, p *policy.Policy) (overridefile.Options, error) {
	o := overridefile.Options{Ignore: strings.Split(r.Ignore, ","), Now: time.Now(), MaxBytes: maxSyncBytes}
	order, ok := map[string]sheet.DateOrder{"": sheet.NoDateOrder, "dmy": sheet.DayFirst, "mdy": sheet.MonthFirst}[strings.ToLower(r.Dates)]
	if !ok {
		return o, bucket.Invalid("dates", "must be dmy or mdy")
	}
	zone, err := time.LoadLocation(r.Timezone)
	if err != nil || zone == time.Local { // The node's own zone is nothing that a caller can know.
		return o, bucket.Invalid("timezone", "must be the name of a zone, such as Europe/Rome")
	}
	o.Clock = sheet.NewClock(zone, order)
	if l := p.Named(r.Limit); l != nil {
		o.Currency = l.Currency
	}
	o.Per, err = p.Per(r.Limit)
	return o, err
}

func (s *Service) syncedOf(r *varcov1.SyncOverridesRequest, synced node.OverridesSynced) *varcov1.SyncOverridesResponse {
	response := &varcov1.SyncOverridesResponse{
		Limit: r.Limit, Added: int64(synced.Added), Changed: int64(synced.Changed), Removed: int64(synced.Removed), Unchanged: int64(synced.Unchanged),
		DryRun: r.DryRun, NeedsForce: r.DryRun && !r.Force && synced.Sweeping(), Stale: r.DryRun && s.Node.Stale(),
		OnlyInRegion: s.onlyInRegion(r.Limit), Warnings: synced.Warnings,
	}
	for _, c := range synced.Changes {
		shown := func(o *bucket.Override) *varcov1.Override {
			if o == nil {
				return nil
			}
			return s.overrideOf(node.OverrideInfo{Limit: r.Limit, Subject: c.Subject, Override: *o})
		}
		response.Changes = append(response.Changes, &varcov1.OverrideChange{
			Line: int32(c.Line), Subject: c.Subject.String(), Before: shown(c.Before), After: shown(c.After),
		})
	}
	return response
}
