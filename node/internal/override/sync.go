package override

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// MaxListed is how many of a sync's changes its answer lists.
const MaxListed = 100

// Sync is a file of overrides for one limit.
type Sync struct {
	Limit string
	Rows  []Row
	// Prune removes the numbers of every subject that has no row. Blocks stay.
	Prune bool
	// Force lets Prune remove all of the limit's overrides, or most.
	Force bool
	// DryRun says what would change, by this node's replica, and changes nothing.
	DryRun bool
}

// Row is what a file gives one subject.
type Row struct {
	// Line is its place in the file, for messages.
	Line       int
	Attributes []bucket.Attribute
	Override   bucket.Override
}

// Synced is what a sync did, or would do.
type Synced struct {
	state.SyncCounts
	// Changes has the first MaxListed, in the order of the file and then the removals. They are as this
	// node saw them just before, where the counts are the log's.
	Changes []Change
}

// Change is what a sync does to one subject.
type Change struct {
	// Line is zero for a subject that the file lacks.
	Line int
	state.OverrideChange
}

// A plan is a sync whose rows are all valid.
type plan struct {
	limit *bucket.Limit
	rows  [bucket.Partitions][]state.SyncRow
	// named has the first row of each subject.
	named map[bucket.Subject]*Row
}

// Sync sets every row as Set would, all at once or not at all. One row that is not valid refuses the lot.
func (s *Service) Sync(ctx context.Context, sync Sync) (Synced, error) {
	p, err := s.plan(&sync)
	if err != nil {
		return Synced{}, err
	}
	changes, counts := s.Replica.View().PreviewSync(p.limit.ID, &p.rows, sync.Prune, s.Replica.Time())
	synced := Synced{counts, s.listed(p, changes)}
	if sync.DryRun {
		return synced, nil
	}
	synced.SyncCounts, err = s.commitSync(ctx, p, state.SyncHead{Limit: p.limit.ID, Prune: sync.Prune, Force: sync.Force})
	return synced, err
}

func (s *Service) plan(sync *Sync) (*plan, error) {
	if err := s.Replica.Answering(); err != nil {
		return nil, err
	}
	v, now, lead := s.Replica.View(), s.Replica.Time(), s.Replica.Lead()
	policy := v.Policies.Current
	if policy == nil {
		return nil, fail.NoPolicy()
	}
	if _, err := policy.Per(sync.Limit); err != nil {
		return nil, err
	}
	p := &plan{limit: policy.Named(sync.Limit), named: make(map[bucket.Subject]*Row, len(sync.Rows))}
	if !v.KeepsLayers(p.limit.ID) {
		return nil, errEarly
	}
	for i := range sync.Rows {
		row := &sync.Rows[i]
		o := Postponed(&row.Override, lead)
		d, err := policy.Select(sync.Limit, row.Attributes)
		if err == nil {
			err = validate(d.Rule, o, now)
		}
		switch first := p.named[d.Subject]; {
		case err != nil:
			return nil, badRow(row.Line, err)
		case first == nil:
			p.named[d.Subject] = row
			partition := &p.rows[d.Subject.Partition()]
			*partition = append(*partition, state.SyncRow{Subject: d.Subject, Override: o})
		case first.Override != row.Override:
			return nil, badRow(row.Line, fmt.Errorf("names the same subject as line %d, and says otherwise", first.Line))
		}
	}
	return p, nil
}

var errEarly = fail.NeedsUpgrade("overrides cannot be synced until feature level 2; see `varco status`")

func badRow(line int, err error) error {
	return bucket.Invalid("file", "line %d: %v", line, err)
}

func (s *Service) listed(p *plan, changes []state.OverrideChange) []Change {
	all := make([]Change, len(changes))
	for i, c := range changes {
		all[i].OverrideChange = c
		if row := p.named[c.Subject]; row != nil {
			all[i].Line = row.Line
		}
	}
	slices.SortFunc(all, func(a, b Change) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.Line, math.MaxInt), cmp.Or(b.Line, math.MaxInt)), cmp.Compare(a.Subject.Hi, b.Subject.Hi))
	})
	first, lead := slices.Clone(all[:min(len(all), MaxListed)]), s.Replica.Lead()
	for i := range first {
		first[i].Before, first[i].After = Postponed(first[i].Before, -lead), Postponed(first[i].After, -lead)
	}
	return first
}
