package state

import (
	"fmt"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// auditFeature is the trail of who changed what. An entry has no log entry of its own: it is in the
// [Command] or the [Commit] that makes its change, and is kept only if that is accepted.
//
// The trail is in the Machine and not the View, since commits add to it.
var auditFeature = feature{
	// An entry alone tells of something that changes no state, such as saving a backup.
	apply: func(_ *Machine, _ *View, c *Command) (Refusal, error) {
		if c.Audit == nil || *c != (Command{Audit: c.Audit}) {
			return "", errNotMine
		}
		return "", nil
	},
	afterCommand: func(m *Machine, v, _ *View) { m.trail.expire(v.At) },
	load:         func(head *snapshotHead) error { return head.Trail.check() },
}

// audit keeps the entry of a command that was accepted.
func (m *Machine) audit(v, before *View, c *Command) {
	if c.Audit == nil {
		return
	}
	if changed := describeChange(c.Audit, c, before, v); changed {
		m.trail.add(c.Audit, v.At)
	}
}

// describeChange fills in Before and After for the commands that do not name what they replace:
// another may reach the log after their proposer has looked. It reports whether the command
// changed anything, which one that is repeated does not.
func describeChange(e *AuditEntry, c *Command, before, after *View) (changed bool) {
	switch {
	case c.Override != nil:
		was, is := before.Override(c.Override.key(), after.At), after.Override(c.Override.key(), after.At)
		currency := after.currencyOf(c.Override.key().Limit)
		e.Before, e.After = overrideText(currency, was), overrideText(currency, is)
	case c.Sync != nil:
		return describeSync(e, c.Sync, after)
	case c.Depart != nil:
		e.Before, e.After = departureText(before.Member(c.Depart.ID)), departureText(after.Member(c.Depart.ID))
	case c.Tune != nil && c.Tune.Freeze != nil:
		e.Before, e.After = tunedText(before.Tuned[c.Tune.Freeze.Limit]), tunedText(after.Tuned[c.Tune.Freeze.Limit])
		return true
	case c.Restore != nil:
		e.Before = fmt.Sprintf("revision %d, %d overrides", before.Policies.Stamp().Number, before.overridesInForce(after.At))
		e.After = fmt.Sprintf("revision %d, %d overrides", after.Policies.Stamp().Number, after.overridesInForce(after.At))
		return true
	default:
		return true
	}
	return e.Before != e.After
}

func (v *View) currencyOf(id bucket.LimitID) bucket.Currency {
	if l := v.Policies.Known(id); l != nil {
		return l.Currency
	}
	return ""
}

// overrideText has all of an override, so that two with the same text are the same.
func overrideText(currency bucket.Currency, o *bucket.Override) string {
	if o == nil {
		return ""
	}
	var parts []string
	if o.Block {
		parts = append(parts, "blocked")
	}
	if o.Rate.Period != 0 {
		parts = append(parts, "rate "+currency.Rate(o.Rate))
	}
	if o.Capacity != 0 {
		parts = append(parts, "capacity "+currency.Amount(o.Capacity))
	}
	if o.StartsOn != 0 {
		parts = append(parts, fmt.Sprintf("starts on day %d", o.StartsOn))
	}
	if o.Expires != 0 {
		parts = append(parts, "until "+o.Expires.Time().UTC().Format(time.RFC3339))
	}
	if o.Note != "" {
		parts = append(parts, `note "`+o.Note+`"`)
	}
	if o.Beneath != nil {
		parts = append(parts, "over ("+overrideText(currency, o.Beneath)+")")
	}
	return strings.Join(parts, ", ")
}

func departureText(m *Member) string {
	switch {
	case m == nil:
		return ""
	case m.Departure == Staying:
		return "a member"
	}
	return string(m.Departure)
}

func tunedText(t *Tuned) string {
	switch {
	case t == nil:
		return ""
	case t.Frozen:
		return fmt.Sprintf("frozen at %.3g times the policy's rate", t.Scale.Factor())
	}
	return fmt.Sprintf("moving, at %.3g times the policy's rate", t.Scale.Factor())
}
