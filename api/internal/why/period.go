package why

import (
	"cmp"
	"errors"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

const (
	// around is how far a search reaches to either side of a time, since a ticket's is rarely exact.
	around       = 5 * time.Minute
	defaultSince = "1h"
)

// Period is the whole minutes that a question is about.
type Period struct {
	Since, Until time.Time
	// Zone is the one to answer in.
	Zone *time.Location
}

// PeriodOf reads the times of a request. Its error is a *bucket.InputError.
func PeriodOf(r *varcov1.WhyRequest, now time.Time) (Period, error) {
	zone, err := zoneNamed(cmp.Or(r.Timezone, "UTC"))
	if err != nil {
		return Period{}, bucket.Invalid("timezone", "%v", err)
	}
	now = now.In(zone)
	field, text := "since", cmp.Or(r.Since, defaultSince)
	switch {
	case r.At != "" && r.Since+r.Until != "":
		return Period{}, bucket.Invalid("at", "give this, or since and until, not both")
	case r.Until != "" && r.Since == "":
		return Period{}, bucket.Invalid("since", "is required beside until")
	case r.At != "":
		field, text = "at", r.At
	}
	first, err := parseMoment(text, now)
	if err == nil && first.After(now.Add(around)) {
		err = errors.New("it is in the future, where it is now " + now.In(first.Location()).Format(minuteLayout) + " " + first.Location().String())
	}
	if err == nil && first.Unix() <= 0 {
		err = errors.New("it is before 1970, and denials are kept for seven days")
	}
	if err != nil {
		return Period{}, bucket.Invalid(field, "%.80q: %v", text, err)
	}

	// A zone in the text is the asker's own, unless another is asked for.
	p := Period{Since: first.Time, Until: now, Zone: zone}
	if r.Timezone == "" {
		p.Zone = first.Location()
	}
	switch {
	case r.At != "" && first.wholeDay:
		p.Until = first.AddDate(0, 0, 1).Add(-time.Minute)
	case r.At != "":
		p.Since, p.Until = first.Add(-around), first.Add(around)
	case r.Until != "":
		last, err := parseMoment(r.Until, now.In(p.Zone))
		if err != nil {
			return Period{}, bucket.Invalid("until", "%.80q: %v", r.Until, err)
		}
		if !last.After(first.Time) {
			return Period{}, bucket.Invalid("until", "must be later than since")
		}
		p.Until = last.Add(-time.Nanosecond)
	}
	// So far, Until has been a time within the last minute.
	p.Since, p.Until = earlier(p.Since, now).Truncate(time.Minute), earlier(p.Until, now).Truncate(time.Minute).Add(time.Minute)
	return p, nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
