package usage

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// FinalAfter is how long after its end a day still takes what was used in it. That is time enough for
// a failover, and for the leases of a short outage.
const FinalAfter = 5 * time.Minute

// Meter is what is known of a limit whose usage is kept. It outlives the limit. A Meter never changes.
type Meter struct {
	ID       bucket.LimitID `json:"id"`
	Name     string         `json:"name"`
	Currency string         `json:"currency,omitempty"`
	// Per is as policy.Policy.Per returns it.
	Per  [][]string    `json:"per,omitempty"`
	Keep time.Duration `json:"keep_ns"`
	// Grace stands in for Keep until it ends.
	Grace Grace `json:"grace,omitzero"`
	// Began is when the limit first had usage, and Ended when it last did, or zero while it has.
	Began bucket.Instant `json:"began"`
	Ended bucket.Instant `json:"ended,omitempty"`
	// Zones has each zone that the limit has had, oldest first.
	Zones []Zone `json:"zones"`
}

// Zone places the ends of the days from one on. So a change of zone moves no day that has begun.
type Zone struct {
	From bucket.Date `json:"from,omitempty"`
	Name string      `json:"name"`
}

// Meters has the meters of a region.
type Meters map[bucket.LimitID]*Meter

// Following returns ms under a policy that comes into force. It does not change ms.
func (ms Meters) Following(p *policy.Policy, now bucket.Instant) Meters {
	next := Meters{}
	for id, m := range ms {
		ended := *m
		ended.Ended = cmp.Or(m.Ended, now)
		// A row adds up all the meters of a name, so it must leave them all at once.
		if l := p.Named(m.Name); l != nil && l.KeepUsage > 0 {
			ended.Keep = l.KeepUsage
		}
		next[id] = &ended
	}
	for _, l := range p.Limits {
		if l.KeepUsage == 0 {
			continue
		}
		m := &Meter{ID: l.ID, Name: l.Name, Currency: string(l.Currency), Keep: l.KeepUsage, Began: now, Zones: []Zone{{Name: l.Zone.String()}}}
		m.Per, _ = p.Per(l.Name) // It is one of p's.
		if old := ms[l.ID]; old != nil {
			m.Began, m.Zones = old.Began, old.rezoned(l.Zone.String(), now)
		}
		next[l.ID] = m
	}
	for _, m := range next {
		m.Grace = ms.graceFor(m, now)
	}
	if len(next) == 0 {
		return nil
	}
	return next
}

// rezoned returns m's zones, with the given one from tomorrow on.
func (m *Meter) rezoned(name string, now bucket.Instant) []Zone {
	today := m.DateOf(now)
	zones := slices.DeleteFunc(slices.Clone(m.Zones), func(z Zone) bool { return z.From > today })
	if zones[len(zones)-1].Name == name {
		return zones
	}
	return append(zones, Zone{From: today + 1, Name: name})
}

// Kept returns ms without the meters that have nothing left to keep. It does not change ms.
func (ms Meters) Kept(now bucket.Instant) Meters {
	// The last window to have any use may have ended a year after the limit did.
	over := func(_ bucket.LimitID, m *Meter) bool {
		return m.Ended != 0 && now.Sub(m.Ended) > m.Keep+bucket.MaxPeriod
	}
	for id, m := range ms {
		if over(id, m) {
			kept := maps.Clone(ms)
			maps.DeleteFunc(kept, over)
			return kept
		}
	}
	return ms
}

// Named returns the meters that have a name, oldest first.
func (ms Meters) Named(name string) (named []*Meter) {
	for _, m := range ms {
		if m.Name == name {
			named = append(named, m)
		}
	}
	slices.SortFunc(named, func(a, b *Meter) int { return cmp.Or(cmp.Compare(a.Began, b.Began), cmp.Compare(a.ID, b.ID)) })
	return named
}

// Sound reports whether m can be used.
func (m *Meter) Sound() bool {
	unknown := func(z Zone) bool { return location(z.Name) == nil }
	return m != nil && m.Keep > 0 && len(m.Zones) > 0 && m.Zones[0].From == 0 && !slices.ContainsFunc(m.Zones, unknown)
}

// Location returns the zone that ends a day.
func (m *Meter) Location(d bucket.Date) *time.Location {
	i := len(m.Zones) - 1
	for i > 0 && m.Zones[i].From > d {
		i--
	}
	return location(m.Zones[i].Name)
}

// locations has the zones that were loaded, by name. Loading one reads a file.
var locations sync.Map

func location(name string) *time.Location {
	if name == "UTC" {
		return time.UTC
	}
	zone, ok := locations.Load(name)
	if !ok {
		zone, _ = locations.LoadOrStore(name, policy.Zone(name))
	}
	return zone.(*time.Location)
}

// Start returns when a day begins, which is when the one before it ends.
func (m *Meter) Start(d bucket.Date) time.Time {
	zone := m.Location(d - 1)
	noon := time.Date(1970, time.January, int(d), 12, 0, 0, 0, zone)
	// Midnight itself may be skipped or repeated, and a day must end where a daily window does.
	return (&bucket.Limit{Zone: zone}).DayEnd(bucket.At(noon)).Time().In(zone)
}

// DateOf returns the day that holds t.
func (m *Meter) DateOf(t bucket.Instant) bucket.Date {
	d := bucket.DateOf(t.Time()) + 1
	for bucket.At(m.Start(d)) > t {
		d--
	}
	return d
}

// calendar is a meter with its last answers, since nearly every question is about today.
type calendar struct {
	*Meter
	days [2]span
	// window is the last that windowOf returned, and what for.
	window struct {
		cycle cycle
		span
	}
}

type span struct {
	date       bucket.Date
	start, end bucket.Instant
}

func (c *calendar) dayOf(t bucket.Instant) span {
	for _, day := range c.days {
		if day.start <= t && t < day.end {
			return day
		}
	}
	d := c.DateOf(t)
	c.days[0], c.days[1] = span{d, bucket.At(c.Start(d)), bucket.At(c.Start(d + 1))}, c.days[0]
	return c.days[0]
}

// windowOf returns when the window of a cycle that has a day starts and ends.
func (c *calendar) windowOf(of cycle, d bucket.Date) (start, end bucket.Instant) {
	w := &c.window
	if w.cycle != of || w.date != d {
		first, next := of.window(d)
		w.cycle, w.span = of, span{d, bucket.At(c.Start(first)), bucket.At(c.Start(next))}
	}
	return w.start, w.end
}

// oldest returns the first day that is still kept.
func (m *Meter) oldest(now bucket.Instant) bucket.Date { return m.DateOf(now.Add(-m.keepAt(now))) }

func isFinal(end, now bucket.Instant) bool { return now >= end.Add(FinalAfter) }
