package state

import (
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// A sync has one entry in the audit trail, with a detail for each subject that it changed. Every replica
// works those out as it applies the last piece, so they take no room in the log.

// ActionSync is a sync of overrides.
const ActionSync Action = "override sync"

// maxAuditedChanges bounds the subjects of one entry, as maxAuditDetails does their bytes.
const maxAuditedChanges = 1000

// changesByKind has removals, replacements and additions, in that order: the first lose the most that
// the file cannot tell.
type changesByKind [3][]OverrideChange

func (k *changesByKind) add(c OverrideChange) {
	kind := 1
	switch {
	case c.Before == nil:
		kind = 2
	case c.Before.NumbersAlone() != nil && c.After.NumbersAlone() == nil:
		kind = 0
	}
	k[kind] = append(k[kind], c)
}

// changesToAudit returns the first changes of a sync, in an order that every replica shares.
func changesToAudit(prepared map[bucket.Partition]*preparedPartition) (first []OverrideChange) {
	for kind := range len(changesByKind{}) {
		for p := range bucket.Partition(bucket.Partitions) {
			changes := prepared[p].changes[kind]
			first = append(first, changes[:min(len(changes), maxAuditedChanges-len(first))]...)
		}
	}
	return first
}

// describeSync fills in the audit entry of a last piece, and reports whether that changed anything.
func describeSync(e *AuditEntry, piece *SyncPiece, after *View) (changed bool) {
	s := after.overrides.syncWith(piece.ID)
	if s == nil || s.Ended != after.Index {
		return false
	}
	e.Before, e.After = fmt.Sprintf("%d with their own numbers", s.Counts.Had), s.Counts.String()
	e.Details = nil
	currency := after.currencyOf(piece.Limit)
	room := maxAuditDetails - maxAuditText // The rest is for the line that says what is left out.
	for _, c := range after.overrides.lastSynced {
		d := AuditDetail{Subject: c.Subject.String(), Before: overrideText(currency, c.Before), After: overrideText(currency, c.After)}
		room -= d.bytes()
		if room < 0 {
			break
		}
		e.Details = append(e.Details, d)
	}
	changes := s.Counts.Added + s.Counts.Changed + s.Counts.Removed
	if rest := changes - len(e.Details); rest > 0 {
		e.Details = append(e.Details, AuditDetail{Text: fmt.Sprintf("the trail does not have the subjects of %d of these changes", rest)})
	}
	return changes > 0
}

// About returns what e says of any of some subjects, or nil. Of a sync that is the one subject's change.
// A sync that left subjects out may have changed anybody, so it stays, with the line that says so.
func (e *AuditEntry) About(subjects []string) *AuditEntry {
	if slices.Contains(subjects, e.Subject) {
		return e
	}
	if e.Action != ActionSync {
		return nil
	}
	shown := *e
	for _, d := range e.Details {
		switch {
		case d.Subject == "":
			shown.Details = []AuditDetail{d}
			return &shown
		case slices.Contains(subjects, d.Subject):
			shown.Subject, shown.Before, shown.After, shown.Details = d.Subject, d.Before, d.After, nil
			return &shown
		}
	}
	return nil
}
