package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// shownOfAKind is how many denials a subject's timeline has, and how many changes. Each kind has its own
	// room, so that the changes which answer a ticket do not push out its cause. The sentences have all.
	shownOfAKind = 5
	// whySince is how far back denials are looked for, unless a time is given.
	whySince = "24h"
)

// A story is the answer of `varco why`, laid out for a page.
type story struct {
	Summary, Hints, Warnings []string
	// Events has the latest of the subject's own denials and of the changes, newest first.
	Events []event
	// Omitted counts the earlier ones.
	Omitted int
	// Sentences is the whole answer, as the command prints it.
	Sentences []*varcov1.WhySentence
	Problem   error
	// denying has the limits that denied the subject.
	denying map[string]bool
}

// An event has a denial or a change.
type event struct {
	Denial  *varcov1.Denial
	Because string
	Change  *varcov1.AuditEntry
	When    string
	at      time.Time
}

func (v *visit) storyOf(w who, form map[string]string) story {
	request := &varcov1.WhyRequest{
		Attributes: w.literal(v.rules.CountedBy()), Subject: w.hash, Limit: form["limit"], At: form["at"], Timezone: form["zone"],
	}
	// An age, such as 7d, is a stretch up to now.
	if _, err := policy.ParseDuration(strings.ToLower(request.At)); err == nil || request.At == "" {
		request.Since, request.At = cmp.Or(request.At, whySince), ""
	}
	answer, err := varcov1.NewDenialsClient(v.line).Why(v.ctx, request)
	if err != nil {
		return story{Problem: err}
	}
	period, err := why.PeriodOf(request, time.Now())
	if err != nil {
		return story{Problem: err}
	}
	s := story{Sentences: answer.Sentences, denying: map[string]bool{}}
	for _, told := range answer.Sentences {
		switch told.Kind {
		case "summary":
			s.Summary = append(s.Summary, told.Text)
		case "hint":
			s.Hints = append(s.Hints, told.Text)
		case "warning":
			s.Warnings = append(s.Warnings, told.Text)
		}
	}
	var changes, denials []event
	for _, e := range answer.Changes {
		changes = append(changes, event{Change: e, When: minutes(e.At, e.At, period.Zone), at: e.At.AsTime()})
	}
	for _, d := range answer.Denials {
		if d.Label != why.Everyone || !w.Given() {
			denials = append(denials, event{Denial: d, Because: why.Because(d), When: minutes(d.First, d.Last, period.Zone), at: d.Last.AsTime()})
			s.denying[d.Limit] = true
		}
	}
	s.Events = latest(slices.Concat(latest(changes, shownOfAKind), latest(denials, shownOfAKind)), 2*shownOfAKind)
	s.Omitted = len(changes) + len(denials) - len(s.Events)
	return s
}

// latest returns at most n events, newest first.
func latest(events []event, n int) []event {
	slices.SortStableFunc(events, func(a, b event) int { return b.at.Compare(a.at) })
	return events[:min(len(events), n)]
}

// minutes spells a stretch of time: "4 Jan, 14:05 to 14:09".
func minutes(first, last *timestamppb.Timestamp, zone *time.Location) string {
	const layout = "2 Jan, 15:04"
	from, until := first.AsTime().In(zone), last.AsTime().In(zone)
	switch {
	case from.Equal(until):
		return from.Format(layout)
	case from.YearDay() == until.YearDay():
		return from.Format(layout) + " to " + until.Format("15:04")
	}
	return from.Format(layout) + " to " + until.Format(layout)
}
