package admin

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

// How many changes of one kind are shown: those within a period, and those on either side of it.
const changesWithin, changesBeside = 20, 2

// changesAround returns the changes to a subject and to its limits, oldest first. One from before
// the period may be the cause of a denial, and one from after it the cure.
func (s *Service) changesAround(ctx context.Context, who *subjects, period why.Period, denials []*varcov1.Denial) (changes []*varcov1.AuditEntry, unread []*varcov1.UnreadRegion, _ error) {
	limits, hashes := slices.Concat(who.limits, who.sharing), []string{}
	for _, d := range denials {
		limits, hashes = append(limits, d.Limit), append(hashes, d.Subject)
	}
	for _, subject := range who.byFingerprint {
		if subject.label != why.Everyone || who.name == why.Everyone {
			hashes = append(hashes, subject.hash.String())
		}
	}
	// Each kind is read up to the period's end and from there on, so that neither side crowds out the other.
	since, until := bucket.At(period.Since), bucket.At(period.Until)
	var queries []node.AuditQuery
	for _, kind := range []node.AuditQuery{{Subjects: hashes}, {Action: "policy"}, {Action: "adaptive"}} {
		kind.Scope, kind.Limit = who.scope, who.pattern
		before, after := kind, kind
		before.Until, after.Since = until, until
		queries = append(queries, before, after)
	}
	pages, failures := make([]node.AuditPage, len(queries)), make([]error, len(queries))
	var reads sync.WaitGroup
	for i, q := range queries {
		reads.Go(func() { pages[i], failures[i] = s.Node.Audit(ctx, q) })
	}
	reads.Wait()

	var chosen []*state.AuditEntry
	for i, page := range pages {
		entries := page.Entries
		if queries[i].Subjects == nil {
			entries = aboutLimits(entries, limits)
		}
		chosen = append(chosen, nearestChanges(entries, since, until)...)
	}
	slices.SortFunc(chosen, func(a, b *state.AuditEntry) int { return a.Position().Compare(b.Position()) })
	for _, e := range chosen {
		changes = append(changes, auditEntryOf(e))
	}
	for _, u := range pages[0].Unread {
		unread = append(unread, &varcov1.UnreadRegion{Region: string(u.Region), Reason: u.Cause.Error()})
	}
	if pages[0].Stale {
		unread = append(unread, &varcov1.UnreadRegion{Region: s.Node.Status().Region, Reason: "the node that was asked is cut off"})
	}
	return changes, unread, errors.Join(failures...)
}

// aboutLimits returns the entries that changed any of some limits, without their lines about others.
func aboutLimits(entries []*state.AuditEntry, limits []string) (about []*state.AuditEntry) {
	for _, e := range entries {
		shown := *e
		shown.Details = slices.DeleteFunc(slices.Clone(e.Details), func(d state.AuditDetail) bool { return !slices.Contains(limits, d.Limit) })
		if len(shown.Details) > 0 || slices.Contains(limits, e.Limit) {
			about = append(about, &shown)
		}
	}
	return about
}

// nearestChanges takes entries that are newest first.
func nearestChanges(entries []*state.AuditEntry, since, until bucket.Instant) []*state.AuditEntry {
	var before, within, after []*state.AuditEntry
	for _, e := range entries {
		switch {
		case e.At < since:
			before = append(before, e)
		case e.At < until:
			within = append(within, e)
		default:
			after = append(after, e)
		}
	}
	return slices.Concat(before[:min(len(before), changesBeside)], within[:min(len(within), changesWithin)], after[max(len(after)-changesBeside, 0):])
}
