// Package probe lets an operator see what a gateway tells Varco about a few marked requests.
//
// A probe has a random mark, and is open on every member for a short time. While one is, each
// member looks for its mark in the attributes of every check, and keeps what it finds. Nothing is
// in the log, and a marked check is decided like any other.
package probe

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// Lasts is how long a probe stays open if nobody closes it.
	Lasts = 5 * time.Minute
	// maxOpen is how many probes may be open at once, and maxSightings how many checks a member
	// keeps for each.
	maxOpen, maxSightings = 8, 64
	// maxShownBytes is where a name or a value is cut.
	maxShownBytes = 1024
	// maxLimits is how many of a check's limits are kept.
	maxLimits = 64
)

// Mark is the text by which the checks of one probe are known.
type Mark string

// A Sighting is one check that had a probe's mark.
type Sighting struct {
	// Node is the member that was asked.
	Node string
	// Label is the letters and digits that followed the mark, which tell a probe's requests apart.
	Label string
	// Attributes have their secrets masked.
	Attributes []bucket.Attribute
	Status     bucket.Status
	Limits     []Met
}

// Met is a limit that a check met.
type Met struct {
	Limit, Variant string
	Subject        bucket.Subject
	// Enforced is false for a shadow limit, for a rule that is unlimited, and if Undrawn.
	Enforced bool
	// Undrawn says that the limit is in force, but that no number of such checks would use it up.
	Undrawn bool
}

// Watcher has the probes that are open on one member. Its zero value has none.
type Watcher struct {
	// watching lets a check skip the lock while no probe is open.
	watching atomic.Bool

	mu   sync.Mutex
	open map[Mark]*watch
}

type watch struct {
	expiry    *time.Timer
	sightings []Sighting
}

// begin reports whether there was room for another probe. A mark that is open stays as it is.
func (w *Watcher) begin(mark Mark) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open[mark] != nil {
		return true
	}
	if len(w.open) == maxOpen {
		return false
	}
	if w.open == nil {
		w.open = map[Mark]*watch{}
	}
	w.open[mark] = &watch{expiry: time.AfterFunc(Lasts, func() { w.end(mark) })}
	w.watching.Store(true)
	return true
}

// end returns what was seen of a probe, and whether it was open.
func (w *Watcher) end(mark Mark) (_ []Sighting, wasOpen bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ended := w.open[mark]
	if ended == nil {
		return nil, false
	}
	ended.expiry.Stop()
	delete(w.open, mark)
	w.watching.Store(len(w.open) > 0)
	return ended.sightings, true
}

// See is shown every check that was decided. It keeps none of the check's strings.
func (w *Watcher) See(c *bucket.Check, d *bucket.Decision) {
	if w.watching.Load() {
		w.look(c, d)
	}
}

func (w *Watcher) look(c *bucket.Check, d *bucket.Decision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for mark, watch := range w.open {
		if label, found := labelIn(c, mark); found && len(watch.sightings) < maxSightings {
			watch.sightings = append(watch.sightings, sightingOf(c, d, label))
		}
	}
}

func labelIn(c *bucket.Check, mark Mark) (label string, found bool) {
	for _, a := range c.Attributes {
		if _, after, found := strings.Cut(a.Value, string(mark)); found {
			rest := strings.TrimLeftFunc(after, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
			return after[:len(after)-len(rest)], true
		}
	}
	return "", false
}

func sightingOf(c *bucket.Check, d *bucket.Decision, label string) Sighting {
	s := Sighting{Label: kept(label), Status: d.Status}
	for _, a := range c.Attributes {
		shown, masked := policy.Mask(a.Name, a.Value)
		if masked {
			shown = policy.Masked + shown
		}
		s.Attributes = append(s.Attributes, bucket.Attribute{Name: kept(a.Name), Value: kept(shown)})
	}
	for _, o := range d.Limits[:min(len(d.Limits), maxLimits)] {
		met := Met{Limit: o.Rule.Limit.Name, Variant: o.Rule.Variant, Subject: o.Subject}
		if !o.Rule.Limit.Shadow && !o.Rule.Unlimited {
			met.Enforced = exhausts(c, d, o)
			met.Undrawn = !met.Enforced
		}
		s.Limits = append(s.Limits, met)
	}
	return s
}

// exhausts reports whether enough checks like c would end in a denial by o's limit.
func exhausts(c *bucket.Check, d *bucket.Decision, o bucket.Outcome) bool {
	switch l := o.Rule.Limit; {
	case o.Rule.Capacity == 0 && !o.Allowed:
		return true // It blocks, whatever is drawn.
	case l.Algorithm == bucket.Concurrency:
		// A reservation that is denied has no name, so there the limit's own denial must do.
		return d.Reservation != "" || !o.Allowed
	case l.CountsUnits():
		counted := o.Rule.UnitNames()
		return slices.ContainsFunc(c.Units, func(a bucket.Amount) bool { return a.Units > 0 && slices.Contains(counted, a.Unit) })
	}
	return true
}

// kept returns a bounded copy of a caller's text that JSON and protobuf can carry.
func kept(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxShownBytes)], "\uFFFD"))
}
