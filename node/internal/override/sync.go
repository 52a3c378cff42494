package override

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// MaxListed is how many of a sync's changes its answer lists.
const MaxListed = 100

// maxWarnings is how many rows an answer warns of one by one.
const maxWarnings = 20

// A goroutine that never waits keeps its processor for 10 ms at a time, from checks too. So a sync
// rests after every few milliseconds' worth of rows.
const (
	rowsBetweenRests = 2000
	restTime         = 200 * time.Microsecond
)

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
	// NotBlocked says that the file has it as not blocked. That lifts no block, so one gets a warning.
	NotBlocked bool
}

// Synced is what a sync did, or would do.
type Synced struct {
	state.SyncCounts
	// Changes has the first MaxListed: the removals and then in the order of the file. They are as this
	// node saw them just before, where the counts are the log's.
	Changes []Change
	// Warnings names the rows that do less than they say.
	Warnings []string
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
	// warnings has the first maxWarnings, and warned counts them all.
	warnings []string
	warned   int
}

// warnOf notes a row that will not do all that it says to what its subject has, which may be nil.
func (p *plan) warnOf(row *Row, set, has *bucket.Override) {
	var warning string
	switch {
	case row.NotBlocked && has != nil && has.Block:
		warning = "the subject stays blocked, since a sync lifts no block; `varco override delete --only block` does"
	case set.Block && set.NumbersAlone() != nil && has.With(set).Beneath != nil:
		warning = "its numbers are not set, since they would expire with its block; the subject keeps those that it has"
	default:
		return
	}
	p.warned++
	if p.warned <= maxWarnings {
		p.warnings = append(p.warnings, fmt.Sprintf("line %d: %s", row.Line, warning))
	}
}

// Sync sets every row as Set would, all at once or not at all. One row that is not valid refuses the lot.
func (s *Service) Sync(ctx context.Context, sync Sync) (Synced, error) {
	p, err := s.plan(ctx, &sync)
	if err != nil {
		return Synced{}, err
	}
	changes, counts := s.Replica.View().PreviewSync(p.limit.ID, &p.rows, sync.Prune, s.Replica.Time())
	synced := Synced{counts, s.listed(p, changes), p.warnings}
	if more := p.warned - len(p.warnings); more > 0 {
		synced.Warnings = append(synced.Warnings, fmt.Sprintf("and %d more such rows", more))
	}
	if sync.DryRun {
		return synced, nil
	}
	synced.SyncCounts, err = s.commitSync(ctx, p, state.SyncHead{Limit: p.limit.ID, Prune: sync.Prune, Force: sync.Force})
	return synced, err
}

func (s *Service) plan(ctx context.Context, sync *Sync) (*plan, error) {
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
		if (i+1)%rowsBetweenRests == 0 && !clock.Sleep(ctx, restTime) {
			return nil, fail.Unchanged(ctx.Err())
		}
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
			p.warnOf(row, o, v.Override(d.Key(), now))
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
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Subject.Hi, b.Subject.Hi))
	})
	first, lead := slices.Clone(all[:min(len(all), MaxListed)]), s.Replica.Lead()
	for i := range first {
		first[i].Before, first[i].After = Postponed(first[i].Before, -lead), Postponed(first[i].After, -lead)
	}
	return first
}
