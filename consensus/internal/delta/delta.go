// Package delta describes a bucket by how it differs from an earlier state of it, its base.
//
// A delta comes from comparing the two states, and not from noting what was done between them.
// So it is right whatever was done: the base with the delta applied is the later state, item for
// item. Knowing how each list is ordered only makes it small.
package delta

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Delta turns a base into the next state of its bucket.
type Delta struct {
	// next is that state, with only those items in its lists that the base lacks.
	next bucket.Bucket
	// baseAge is how much earlier the base's time is.
	baseAge bucket.Instant

	holds, credits, receipts, sharedHolds script
	// logs has one for each count of next: see count.
	logs []logScript
}

// logScript makes a count's log from that of the base's count number source. Counts change places
// when the subject's rule changes.
type logScript struct {
	source int
	script
}

// counts returns how many counts b has: its current one, and those of other periods.
func counts(b *bucket.Bucket) int { return 1 + len(pastOf(b).Periods) }

// count returns one of them. The current one is number zero.
func count(b *bucket.Bucket, i int) *bucket.Tally {
	if i == 0 {
		return &b.Tally
	}
	return &b.Past.Periods[i-1].Tally
}

var noPast bucket.Past

// pastOf returns a Past to read from, also for a bucket without one.
func pastOf(b *bucket.Bucket) *bucket.Past {
	if b.Past == nil {
		return &noPast
	}
	return b.Past
}

// Items returns how many items b has in the lists that a delta need not repeat.
func Items(b *bucket.Bucket) int {
	past := pastOf(b)
	n := len(b.Log) + len(b.Holds) + len(b.Credits) + len(past.Charges) + len(past.SharedHolds)
	for i := range past.Periods {
		n += len(past.Periods[i].Log)
	}
	return n
}

// LastExpiry returns when the last of those items runs out, and no earlier than b's own time.
func LastExpiry(b *bucket.Bucket) bucket.Instant {
	last := b.At
	if n := len(b.Holds); n > 0 {
		last = max(last, b.Holds[n-1].Deadline)
	}
	if n := len(b.Credits); n > 0 {
		last = max(last, b.Credits[n-1].Expires)
	}
	if receipts := pastOf(b).Charges; len(receipts) > 0 {
		last = max(last, receipts[len(receipts)-1].Expires)
	}
	for i := range counts(b) {
		if t := count(b, i); len(t.Log) > 0 {
			last = max(last, t.Log[len(t.Log)-1].At.Add(t.Rate.Period))
		}
	}
	return last
}

// Between returns the delta from base to next. It changes neither, and shares none of their items.
func Between(base, next *bucket.Bucket) *Delta {
	d := &Delta{next: *next, baseAge: next.At - base.At}
	d.holds, d.next.Holds = compare(base.Holds, next.Holds, matchHolds)
	d.credits, d.next.Credits = compare(base.Credits, next.Credits, matchCredits)
	if next.Past != nil {
		past := *next.Past
		past.Periods = slices.Clone(past.Periods)
		d.receipts, past.Charges = compare(pastOf(base).Charges, past.Charges, matchReceipts)
		d.sharedHolds, past.SharedHolds = compare(pastOf(base).SharedHolds, past.SharedHolds, matchIDs)
		d.next.Past = &past
	}
	d.logs = make([]logScript, counts(next))
	for i := range d.logs {
		log, t := &d.logs[i], count(&d.next, i)
		log.source = sourceOf(t, base)
		log.script, t.Log = compare(count(base, log.source).Log, t.Log, matchEntries)
	}
	return d
}

// sourceOf returns the base's count of the same period as t. Without one it returns the current
// count, of which a new one starts as a copy.
func sourceOf(t *bucket.Tally, base *bucket.Bucket) int {
	for i := range counts(base) {
		if count(base, i).Rate.Period == t.Rate.Period {
			return i
		}
	}
	return 0
}

// Apply turns b into the next state, and uses d up. It writes within b's lists, so nothing else may
// have them. If b is evidently not d's base, it changes nothing and reports false.
func (d *Delta) Apply(b *bucket.Bucket) bool {
	if !d.fits(b) {
		return false
	}
	next := &d.next
	next.Holds = patch(b.Holds, d.holds, next.Holds)
	next.Credits = patch(b.Credits, d.credits, next.Credits)
	if past := next.Past; past != nil {
		past.Charges = patch(pastOf(b).Charges, d.receipts, past.Charges)
		past.SharedHolds = patch(pastOf(b).SharedHolds, d.sharedHolds, past.SharedHolds)
	}
	for i, log := range d.logs {
		source := count(b, log.source).Log
		if slices.ContainsFunc(d.logs[i+1:], func(later logScript) bool { return later.source == log.source }) {
			source = slices.Clone(source)
		}
		t := count(next, i)
		t.Log = patch(source, log.script, t.Log)
	}
	*b = *next
	return true
}

func (d *Delta) fits(b *bucket.Bucket) bool {
	if b.At != d.next.At-d.baseAge || d.holds.takes() != len(b.Holds) || d.credits.takes() != len(b.Credits) {
		return false
	}
	past := pastOf(b)
	if d.next.Past != nil && (d.receipts.takes() != len(past.Charges) || d.sharedHolds.takes() != len(past.SharedHolds)) {
		return false
	}
	return !slices.ContainsFunc(d.logs, func(log logScript) bool {
		return log.source >= counts(b) || log.takes() != len(count(b, log.source).Log)
	})
}

// Append encodes d: the next state as any bucket is encoded, and then a script for each of its lists.
func (d *Delta) Append(to []byte) []byte {
	to = wire.Int(wire.Bucket(to, &d.next), d.baseAge)
	to = d.credits.append(d.holds.append(to))
	if d.next.Past != nil {
		to = d.sharedHolds.append(d.receipts.append(to))
	}
	for _, log := range d.logs {
		to = log.append(wire.Int(to, log.source))
	}
	return to
}

// Read decodes a delta. Unless r has failed, it is safe to apply to any bucket.
func Read(r *wire.Reader) *Delta {
	d := &Delta{next: r.Bucket(), baseAge: r.Instant()}
	d.holds = readScript(r, len(d.next.Holds))
	d.credits = readScript(r, len(d.next.Credits))
	if past := d.next.Past; past != nil {
		d.receipts = readScript(r, len(past.Charges))
		d.sharedHolds = readScript(r, len(past.SharedHolds))
	}
	d.logs = make([]logScript, counts(&d.next))
	for i := range d.logs {
		d.logs[i] = logScript{source: r.Below(maxRun), script: readScript(r, len(count(&d.next, i).Log))}
	}
	return d
}
