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
	// shownEvents is how much of a subject's timeline a page has. The sentences have all of it.
	shownEvents = 8
	// whySince is how far back denials are looked for, unless a time is given.
	whySince = "24h"
)

// A story is the answer of `varco why`, laid out for a page.
type story struct {
	Summary, Hints, Warnings []string
	// Events has the latest of the subject's own denials and of the changes, newest first.
	Events []event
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
	for _, e := range answer.Changes {
		s.Events = append(s.Events, event{Change: e, When: minutes(e.At, e.At, period.Zone), at: e.At.AsTime()})
	}
	for _, d := range answer.Denials {
		if d.Label != why.Everyone || !w.Given() {
			s.Events = append(s.Events, event{Denial: d, Because: why.Because(d), When: minutes(d.First, d.Last, period.Zone), at: d.Last.AsTime()})
			s.denying[d.Limit] = true
		}
	}
	slices.SortStableFunc(s.Events, func(a, b event) int { return b.at.Compare(a.at) })
	s.Events = s.Events[:min(len(s.Events), shownEvents)]
	return s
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
