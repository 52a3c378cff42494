package report

import (
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket/chart"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// The size of a chart that has the page to itself.
const fullWidth, height = 960, 230

func newChart(title string, width float64, keys []chart.Key, stacks []chart.Stack) chart.Chart {
	return chart.Chart{Title: visible(title), Width: width, Height: height, Keys: keys, Stacks: stacks}
}

func outcomes() []chart.Key {
	return []chart.Key{
		{Series: chart.Allowed, Name: "allowed"}, {Series: chart.Shadowed, Name: "allowed, but a shadow limit would deny"}, {Series: chart.Denied, Name: "denied"},
	}
}

func timelineChart(title string, l *traffic.Timeline) chart.Chart {
	every := labelEvery(l)
	stacks := make([]chart.Stack, len(l.Steps))
	for i, s := range l.Steps {
		at := l.From.Add(time.Duration(i) * l.Width)
		stacks[i] = chart.Stack{
			Tip:   text("%s: %s, %d denied", at.Format(moment), plural(s.Requests, "request"), s.Denied),
			Parts: []chart.Part{{Series: chart.Allowed, Count: s.Requests - s.Denied - s.Shadowed}, {Series: chart.Shadowed, Count: s.Shadowed}, {Series: chart.Denied, Count: s.Denied}},
		}
		if s.Shadowed > 0 {
			stacks[i].Tip += text(", %d more in shadow", s.Shadowed)
		}
		switch {
		case !at.Truncate(every).Equal(at):
		case every > 31*24*time.Hour:
			stacks[i].Label = at.Format("Jan 2006")
		case at.Truncate(24 * time.Hour).Equal(at):
			stacks[i].Label = at.Format("Mon 2 Jan")
		case every >= time.Minute:
			stacks[i].Label = at.Format("15:04")
		default:
			stacks[i].Label = at.Format("15:04:05")
		}
	}
	return newChart(title+" per "+strings.TrimPrefix(length(l.Width), "1 ")+", UTC", fullWidth, outcomes(), stacks)
}

// labelEvery returns a round multiple of l's steps that gives up to ten labels.
func labelEvery(l *traffic.Timeline) time.Duration {
	const s, m, h, d = time.Second, time.Minute, time.Hour, 24 * time.Hour
	for _, every := range []time.Duration{s, 2 * s, 5 * s, 10 * s, 30 * s, m, 2 * m, 5 * m, 10 * m, 30 * m, h, 2 * h, 3 * h, 6 * h, 12 * h, d, 2 * d, 7 * d, 14 * d, 28 * d} {
		if every%l.Width == 0 && int(every/l.Width)*10 >= len(l.Steps) {
			return every
		}
	}
	return l.Width * time.Duration(len(l.Steps)/8+1)
}

// spreadCharts shows how many subjects there are of each size, beside how much
// they send: a few of the first are often most of the second.
func spreadCharts(spread traffic.Spread, refusal chart.Series) []chart.Chart {
	var subjects, requests []chart.Stack
	for i, b := range spread {
		tip := text("%s with %d to %s each; %d of them were denied %d of %s",
			plural(b.Subjects, "subject"), b.Least, plural(b.Most, "request"), b.SubjectsDenied, b.Denied, plural(b.Requests, "request"))
		s := chart.Stack{Tip: tip}
		if i%(len(spread)/11+1) == 0 {
			s.Label = chart.Short(float64(b.Least)) + "+"
		}
		if i == 0 {
			s.Label = "1"
		}
		noted := func(n, refused int) chart.Stack {
			s.Parts = []chart.Part{{Series: chart.Allowed, Count: n - refused}, {Series: refusal, Count: refused}}
			if n > 0 && len(spread) <= 14 {
				s.Note = chart.Short(float64(n))
			}
			return s
		}
		subjects, requests = append(subjects, noted(b.Subjects, b.SubjectsDenied)), append(requests, noted(b.Requests, b.Denied))
	}
	const half = fullWidth/2 - 12
	return []chart.Chart{
		newChart("Subjects, by how many requests each made", half, []chart.Key{
			{Series: chart.Allowed, Name: "never denied"}, {Series: chart.Denied, Name: "denied"}, {Series: chart.Shadowed, Name: "would be denied"},
		}, subjects),
		newChart("Their requests", half, []chart.Key{
			{Series: chart.Allowed, Name: "allowed"}, {Series: chart.Denied, Name: "denied"}, {Series: chart.Shadowed, Name: "would be denied"},
		}, requests),
	}
}
