// Package why reads the times of a question about denials, and puts its answer into sentences.
// It is pure: time is an argument.
package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// Everyone is the label of the one bucket of a limit without `per`.
const Everyone = "everyone"

// blocked is the subreason of a denial by an override's block.
const blocked = "blocked"

// The kinds of sentence.
const (
	summary = "summary"
	denial  = "denial"
	change  = "change"
	hint    = "hint"
	warning = "warning"
)

const (
	minuteLayout = "2006-01-02 15:04"
	clockLayout  = "15:04"
	// listed is how many of a list a sentence names.
	listed = 5
)

// Question is what the sentences need to know beside the answer.
type Question struct {
	Period
	// Who names the subject: "tenant=acme".
	Who string
	// Oldest is the start of what journals keep.
	Oldest time.Time
	// Lacking has the attributes that some limits count by, and the question does not give.
	Lacking []string
	// Counted says that some limit in force counts by the attributes that it gives.
	Counted bool
	// AcrossRegions says that there are several regions. Each has its own overrides, so sentences then name theirs.
	AcrossRegions bool
}

// IsOwn reports whether a denial is known to be of the subject that was asked about.
func (q *Question) IsOwn(d *varcov1.Denial) bool { return d.Label != Everyone || q.Who == Everyone }

type teller struct {
	*Question
	sentences []*varcov1.WhySentence
}

func (t *teller) say(kind, format string, args ...any) {
	t.sentences = append(t.sentences, &varcov1.WhySentence{Kind: kind, Text: fmt.Sprintf(format, args...)})
}

// Tell returns an answer in sentences: a summary, then denials and changes in the order of their
// times, then what else may help, and last what the answer may lack.
func Tell(q *Question, r *varcov1.WhyResponse) []*varcov1.WhySentence {
	t := &teller{Question: q}
	t.summary(r)
	changes := r.Changes
	for _, d := range r.Denials {
		earlier := changesBefore(d, changes)
		for _, e := range changes[:earlier] {
			t.change(e)
		}
		changes = changes[earlier:]
		t.denial(d)
	}
	for _, e := range changes {
		t.change(e)
	}
	t.hints(r)
	t.warnings(r)
	return t.sentences
}

// changesBefore returns how many of the changes came before a denial. Its time is only its minute, so
// it follows that minute's changes up to the last whose effect it shows.
func changesBefore(d *varcov1.Denial, changes []*varcov1.AuditEntry) (n int) {
	for i, e := range changes {
		switch minute := e.At.AsTime().Truncate(time.Minute); {
		case minute.After(d.First.AsTime()):
			return n
		case minute.Before(d.First.AsTime()), showsEffect(d, e):
			n = i + 1
		case bearsOn(e, d):
			return n
		}
	}
	return n
}

// bearsOn reports whether a change is to a denial's limit, or to the part of the policy that has it.
func bearsOn(e *varcov1.AuditEntry, d *varcov1.Denial) bool {
	if _, isPolicy := revisionOf(e); isPolicy {
		return e.Target == d.Part
	}
	return e.Limit == d.Limit
}

func showsEffect(d *varcov1.Denial, e *varcov1.AuditEntry) bool {
	if !bearsOn(e, d) {
		return false
	}
	if revision, isPolicy := revisionOf(e); isPolicy {
		return revision <= d.Revision
	}
	return strings.HasPrefix(e.Action, "override ") && d.Overridden && e.After != "" &&
		strings.HasPrefix(e.After, "blocked") == (d.Subreason == blocked)
}

// revisionOf returns the revision that a change put in force, if it did.
func revisionOf(e *varcov1.AuditEntry) (revision uint64, ok bool) {
	_, err := fmt.Sscanf(e.After, "revision %d", &revision)
	return revision, err == nil
}

func (t *teller) summary(r *varcov1.WhyResponse) {
	var limits []string
	for _, d := range r.Denials {
		if t.IsOwn(d) && !slices.Contains(limits, d.Limit) {
			limits = append(limits, d.Limit)
		}
	}
	until := t.Until.In(t.Zone).Format(clockLayout)
	if !t.withinOneDay() {
		until = t.Until.In(t.Zone).Format(minuteLayout)
	}
	period := fmt.Sprintf("From %s to %s (%s)", t.Since.In(t.Zone).Format(minuteLayout), until, t.Zone)
	switch incomplete := len(r.Unasked)+len(r.Gaps) > 0 || t.Since.Before(t.Oldest); {
	case len(limits) > 0:
		t.say(summary, "%s, %s was denied by %s.", period, t.Who, list(limits))
	case incomplete:
		t.say(summary, "%s, no denial of %s was found, but some may be missing.", period, t.Who)
	default:
		t.say(summary, "%s, no denial of %s is on record.", period, t.Who)
	}
}

func (t *teller) denial(d *varcov1.Denial) {
	limit, whose := "The limit "+d.Limit, "of "+d.Label
	switch {
	case d.Label == Everyone:
		limit, whose = limit+", which all callers share,", "of any caller"
	case d.Indirect:
		limit += ", which counts by something else,"
	}
	terms := "The rate was " + d.Rate
	switch {
	case d.Subreason == blocked:
		terms = "The block was an override" // No rate had a part in it.
	case d.Overridden:
		terms += ", with an override"
	}
	if d.Variant != "" {
		terms += ", under the variant " + d.Variant
	}
	terms += fmt.Sprintf(", in revision %d", d.Revision)
	if d.Part != "" {
		terms += " of the part " + d.Part
	}
	state := "Not degraded."
	if d.Degraded {
		state = fmt.Sprintf("Degraded: %s answered without an owner, and so may have allowed less.", list(d.Nodes))
	}
	when := t.minutes(d.First, d.Last)
	if t.AcrossRegions {
		when += " in " + list(regionsOf(d))
	}
	t.say(denial, "%s denied %s %s %s: %s. %s. %s", limit, count(d.Count, "check"), whose, when, because(d), terms, state)
}

// regionsOf returns where a denial's checks were asked.
func regionsOf(d *varcov1.Denial) (regions []string) {
	for _, node := range d.Nodes {
		region, _, _ := strings.Cut(node, "/")
		regions = append(regions, region)
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

func (t *teller) change(e *varcov1.AuditEntry) {
	at := e.At.AsTime()
	when := "At " + t.clock(at)
	switch {
	case at.Before(t.Since):
		when = "Earlier, at " + t.clock(at)
	case !at.Before(t.Until):
		when = "Later, at " + t.clock(at)
	}
	if t.AcrossRegions {
		when += " in " + e.Region
	}
	what := "'" + e.Action + "'"
	if of := cmp.Or(e.Limit, e.Target); of != "" {
		what += " on " + of
	}
	var parts []string
	if e.Before+e.After != "" {
		parts = append(parts, fmt.Sprintf("from %s to %s", cmp.Or(e.Before, "none"), cmp.Or(e.After, "none")))
	}
	for _, d := range e.Details {
		parts = append(parts, cmp.Or(strings.Join(strings.Fields(strings.TrimLeft(d.Text, "~ ")), " "), d.Limit+" changed"))
	}
	if len(parts) > listed {
		parts = append(parts[:listed], fmt.Sprintf("and %d more", len(parts)-listed))
	}
	if len(parts) > 0 {
		what += ": " + strings.Join(parts, "; ")
	}
	if e.Note != "" {
		what += " (" + e.Note + ")"
	}
	if e.Restored {
		when = "By a restored backup: " + when
	}
	t.say(change, "%s, %s made the change %s.", when, cmp.Or(e.By, "someone"), what)
}

// hints are for a subject that had no denial.
func (t *teller) hints(r *varcov1.WhyResponse) {
	if slices.ContainsFunc(r.Denials, t.IsOwn) {
		return
	}
	for _, d := range r.Nearest {
		if d.Last.AsTime().Before(t.Since) {
			t.say(hint, "Its last denial before that was at %s, by %s.", t.clock(d.Last.AsTime()), d.Limit)
		} else {
			t.say(hint, "Its first denial after that was at %s, by %s.", t.clock(d.First.AsTime()), d.Limit)
		}
	}
	for _, b := range r.Buckets {
		switch currency := bucket.Currency(b.Currency); {
		case b.Override.GetBlock():
			t.say(hint, "It is now blocked under %s.", b.Limit)
		case b.Unlimited:
			t.say(hint, "It is now unlimited under %s.", b.Limit)
		case b.Remaining > b.Capacity:
			t.say(hint, "It now has %s left under %s, with its credit.", currency.Amount(bucket.Units(b.Remaining)), b.Limit)
		default:
			t.say(hint, "It now has %s of %s left under %s.", currency.Amount(bucket.Units(b.Remaining)), currency.Amount(bucket.Units(b.Capacity)), b.Limit)
		}
	}
	if !t.Counted {
		t.say(hint, "No limit in force counts by just these attributes.")
	}
	if len(t.Lacking) > 0 {
		t.say(hint, "There are limits that count by %s. Give those attributes too, if you know them.", list(t.Lacking))
	}
	if len(r.Nearest) == 0 {
		t.say(hint, "Names and values must be exactly as the checks had them. A call that was shed, or that a gateway refused by itself, is no denial.")
	}
}

func (t *teller) warnings(r *varcov1.WhyResponse) {
	if t.Since.Before(t.Oldest) {
		t.say(warning, "Denials are kept for seven days, so those before %s are gone.", t.Oldest.In(t.Zone).Format(minuteLayout))
	}
	for _, u := range r.Unasked {
		who := "region " + u.Region
		if u.Node != "" {
			who = "node " + u.Region + "/" + u.Node
		}
		t.say(warning, "The %s could not be asked: %s. The denials that it answered are missing.", who, u.Reason)
	}
	for _, g := range r.Gaps {
		switch when := t.minutes(g.First, g.Last); g.Kind {
		case "flood":
			t.say(warning, "The limit %s denied more subjects %s than the node %s keeps%s, so a subject with few denials may be missing.", g.Limit, when, g.Node, unnamed(g))
		case "damaged":
			t.say(warning, "The journal of the node %s is damaged, and may lack denials %s.", g.Node, when)
		case "unwritten":
			t.say(warning, "The disk of the node %s was full or failing, so its denials %s are missing.", g.Node, when)
		default:
			t.say(warning, "The node %s has more kinds of denial %s than fit in an answer. Ask about a shorter time.", g.Node, when)
		}
	}
	for _, u := range r.Unread {
		t.say(warning, "Changes made in the region %s may be missing: %s.", u.Region, u.Reason)
	}
}

func unnamed(g *varcov1.JournalGap) string {
	if g.Count == 0 {
		return ""
	}
	return fmt.Sprintf(" (about %s went unnamed)", count(g.Count, "denial"))
}

func (t *teller) withinOneDay() bool {
	return dateOf(t.Since.In(t.Zone)).Equal(dateOf(t.Until.In(t.Zone).Add(-time.Minute)))
}

// clock leaves out the date if the summary has given it.
func (t *teller) clock(at time.Time) string {
	at = at.In(t.Zone)
	if t.withinOneDay() && dateOf(at).Equal(dateOf(t.Since.In(t.Zone))) {
		return at.Format(clockLayout)
	}
	return at.Format(minuteLayout)
}

func (t *teller) minutes(first, last *timestamppb.Timestamp) string {
	if first.AsTime().Equal(last.AsTime()) {
		return "at " + t.clock(first.AsTime())
	}
	return "between " + t.clock(first.AsTime()) + " and " + t.clock(last.AsTime())
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return message.NewPrinter(language.English).Sprintf("%d %ss", n, noun)
}

// list returns "a", "a and b", or "a, b and c".
func list(items []string) string {
	if len(items) > listed+1 {
		items = append(slices.Clone(items[:listed]), fmt.Sprint(len(items)-listed, " more"))
	}
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}
