package faults

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/history"
)

// kind is something that the runs exist to try. A change to what they draw could make one
// vanish while every seed still passes, so they count those that took effect.
type kind string

const (
	otherPeriod     kind = "a variant's own period"
	otherBillingDay kind = "a variant's own billing day"
	otherCost       kind = "a variant's own cost"
	noLimit         kind = "an unlimited variant"
	scaledRate      kind = "a schedule in force"
	overrideMet     kind = "a check under an override"
	blockMet        kind = "a check under a block"
	overrideDeleted kind = "a deleted override"
	overridesSynced kind = "a sync of overrides"
	creditGranted   kind = "a grant"
	grantRevoked    kind = "a revoked grant"
	grantRepeated   kind = "a repeated grant"
	bucketReset     kind = "a reset"
	plainCharge     kind = "a charge"
	chargeWithID    kind = "a charge with an id"
	plainRefund     kind = "a refund"
	refundWithID    kind = "a refund with an id"
	extension       kind = "an extension"
	recordAsDelta   kind = "a record sent as a delta"
	newPolicy       kind = "a new policy"
	rolledBack      kind = "a rollback"
	restored        kind = "a restore"
	weeksLater      kind = "a return weeks later"
	steppedForward  kind = "all clocks stepping forward"
	steppedBack     kind = "all clocks stepping back"
	levelRaised     kind = "a held level rising"
	homeRolledBack  kind = "a home removed and rolled back"
)

// everydayKinds come up in the default seeds.
var everydayKinds = []kind{
	otherPeriod, otherBillingDay, otherCost, noLimit, scaledRate, overrideMet, blockMet, overrideDeleted, creditGranted,
	grantRepeated, grantRevoked, bucketReset, plainCharge, chargeWithID, plainRefund, refundWithID, extension, newPolicy, weeksLater,
	recordAsDelta, overridesSynced, confinedCheck, confinedReservation, confinedCharge,
	finalRow, creditBilled, holdUnconfirmed, warningSent,
}

// manyRuns are enough for the rare kinds to come up too.
const manyRuns = 80

// tally counts the runs that are over, and in how many of them each kind happened.
type tally struct {
	mu     sync.Mutex
	runs   int
	byKind map[kind]int
}

func (seen *tally) add(kinds map[kind]bool) {
	seen.mu.Lock()
	defer seen.mu.Unlock()
	seen.runs++
	for k := range kinds {
		seen.byKind[k]++
	}
}

// want prints the tally once all runs are over, and fails if it lacks a kind that they should
// have had. A few seeds that somebody picked need not have any.
func (seen *tally) want(t *testing.T, rare []kind) {
	byDefault := *seeds == defaultSeeds && seen.runs == defaultRuns
	var lines []string
	for _, k := range slices.Concat(everydayKinds, rare) {
		lines = append(lines, fmt.Sprintf("%5d  %s", seen.byKind[k], k))
		due := seen.runs >= manyRuns || byDefault && !slices.Contains(rare, k)
		if due && seen.byKind[k] == 0 {
			t.Errorf("none of %d runs had %s", seen.runs, k)
		}
	}
	t.Logf("of %d runs, so many had:\n%s", seen.runs, strings.Join(lines, "\n"))
}

// did notes what a step has brought about, which the calls do not show.
func (r *run) did(k kind) {
	r.record(func(*history.History) { r.kinds[k] = true })
}

// kindsSeen returns the kinds that a run which is over has had.
func (r *run) kindsSeen() map[kind]bool {
	r.recording.Lock()
	defer r.recording.Unlock()
	kinds := maps.Clone(r.kinds)
	for i := range r.history.Ops {
		o := &r.history.Ops[i]
		for _, k := range slices.Concat(r.kindsOf(o), kindsOfConfined(o)) {
			kinds[k] = true
		}
	}
	return kinds
}

func (r *run) kindsOf(o *history.Op) []kind {
	type outcome struct {
		history.Verb
		history.Answer
	}
	switch (outcome{o.Verb, o.Answer}) {
	case outcome{history.Check, history.Allowed}:
		return r.kindsOfAdmission(o)
	case outcome{history.Charge, history.Allowed}:
		return []kind{kindOfCharge(o)}
	case outcome{history.Extend, history.Changed}:
		return []kind{extension}
	case outcome{history.Grant, history.Changed}:
		return []kind{creditGranted}
	case outcome{history.Grant, history.Unchanged}:
		return []kind{grantRepeated}
	case outcome{history.Revoke, history.Changed}:
		return []kind{grantRevoked}
	case outcome{history.Reset, history.Changed}:
		return []kind{bucketReset}
	case outcome{history.DeleteOverride, history.Changed}:
		return []kind{overrideDeleted}
	case outcome{history.SetOverride, history.Changed}:
		return r.kindsUnder(o)
	}
	return nil
}

func kindOfCharge(o *history.Op) kind {
	switch refund := o.Draws[0].Units < 0; {
	case refund && o.ID != "":
		return refundWithID
	case refund:
		return plainRefund
	case o.ID != "":
		return chargeWithID
	}
	return plainCharge
}

// kindsOfAdmission goes by the first policy, and so looks only at what returned before a second was offered.
func (r *run) kindsOfAdmission(o *history.Op) (kinds []kind) {
	revised := func(l *lineage) bool { return len(l.revisions) > 1 && o.Return >= l.revisions[1].offered }
	if slices.ContainsFunc(r.lineages, revised) {
		return nil
	}
	add := func(k kind, happened bool) {
		if happened {
			kinds = append(kinds, k)
		}
	}
	const day = 24 * time.Hour
	for _, draw := range o.Draws {
		rule := r.first[slices.IndexFunc(r.limits, func(l *limit) bool { return l.Name == draw.Limit })]
		for _, s := range rule.Schedule() {
			add(scaledRate, (o.Call-s.From+day)%day < (s.Until-s.From+day)%day)
		}
		for _, v := range rule.Variants() {
			if v.Name != draw.Variant {
				continue
			}
			add(noLimit, v.Unlimited)
			add(otherPeriod, !v.Unlimited && v.Period != rule.Period)
			add(otherCost, !v.Unlimited && v.Cost != rule.Cost)
			add(otherBillingDay, v.Period == history.Month && rule.Period == history.Month && v.StartsOn != rule.StartsOn)
		}
	}
	return kinds
}

// kindsUnder looks at the next call on the bucket of an override that was set.
func (r *run) kindsUnder(set *history.Op) []kind {
	onBucket := func(d history.Draw) bool { return d.Limit == set.Draws[0].Limit && d.Subject == set.Draws[0].Subject }
	i := slices.IndexFunc(r.history.Ops, func(o history.Op) bool { return o.Call > set.Return && slices.ContainsFunc(o.Draws, onBucket) })
	if i < 0 {
		return nil
	}
	switch next := r.history.Ops[i]; {
	case next.Verb != history.Check, next.Answer == history.Failed, next.Return > cmp.Or(set.Expires, history.Forever):
		return nil
	case set.Override.Block:
		return []kind{blockMet}
	}
	return []kind{overrideMet}
}
