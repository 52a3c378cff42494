package report

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket/calibrate"
	"github.com/varco-limiter/varco/bucket/chart"
)

// Calibration writes the page of a limit that was found, and of what it would have done.
func Calibration(w io.Writer, r *calibrate.Result) error {
	p := newPage("A limit that fits the traffic", &r.Stats)
	p.Lead += fmt.Sprintf(" At least %v%% of the subjects are never denied.", r.Percentile)
	p.Warnings = append(p.Warnings, r.Warnings...)
	p.Figures = []figure{
		{r.Rate.String(), "rate"},
		{number(r.Burst), "burst"},
		{number(r.SubjectsDenied) + " of " + number(r.Subjects), "subjects denied, " + Percent(r.SubjectsDenied, r.Subjects)},
		{number(r.Denied) + " of " + number(r.Met), "requests denied, " + Percent(r.Denied, r.Met)},
	}
	p.add(section{Title: "The policy", Code: r.Policy})
	p.add(section{Title: "Traffic and denials", Charts: []chart.Chart{timelineChart("Requests", &r.Timeline)}})
	p.add(tradeOff(r))
	if r.Subjects > 1 {
		p.add(section{Title: "Spread over subjects", Charts: spreadCharts(r.Spread, chart.Denied)})
	}
	p.add(whoIsDenied(r))
	p.add(peaks(r))
	p.add(inputSection(&r.Stats))
	return p.write(w)
}

func tradeOff(r *calibrate.Result) section {
	most := 0
	for _, fit := range r.TradeOff {
		most = max(most, int(fit.Most))
	}
	t := table{Head: []string{"Rate", "Burst", "Requests denied", "Subjects denied", "Most in " + length(r.Horizon)}, Texts: 1}
	for _, fit := range r.TradeOff {
		line := row{
			Cells: []string{fit.Rate.String(), number(fit.Burst), outOf(fit.Denied, r.Met), number(fit.SubjectsDenied), number(fit.Most)},
			Bar:   bar(most, chart.Part{Series: chart.Allowed, Count: int(fit.Most)}),
		}
		if fit == r.Fit {
			line.Class = "chosen"
		}
		t.Rows = append(t.Rows, line)
	}
	return section{
		Title: "Rate against burst", Tables: []table{t},
		Text: "Each pair reaches the percentile. A slower rate needs a larger burst; the last column is what one subject can take with both.",
	}
}

func whoIsDenied(r *calibrate.Result) section {
	s := section{Title: "Who would have been denied"}
	switch listed := len(r.MostDenied); {
	case listed == 0:
		s.Text = "Nobody."
	case listed < r.SubjectsDenied:
		s.Text = text("The %d most denied of %d.", listed, r.SubjectsDenied)
	}
	most := 0
	for _, d := range r.MostDenied {
		most = max(most, d.Requests)
	}
	t := table{Head: []string{"Subject", "Needs a burst of", "Requests", "Denied"}, Texts: 1}
	for _, d := range r.MostDenied {
		t.Rows = append(t.Rows, row{
			Cells: []string{d.Subject, number(d.Needs), number(d.Requests), outOf(d.Denied, d.Requests)},
			Bar:   bar(most, chart.Part{Series: chart.Denied, Count: d.Denied}, chart.Part{Series: chart.Allowed, Count: d.Requests - d.Denied}),
		})
	}
	s.Tables = []table{t}
	return s
}

// A weekday is a row of the map of demand.
type weekday struct {
	Name  string
	Hours []hour
}

type hour struct {
	// Shade is from 0 to 1.
	Shade float64
	Tip   string
	// Scale is set within a peak.
	Scale string
}

func peaks(r *calibrate.Result) section {
	s := section{Title: "Schedule", Text: r.Peaks.Finding}
	if flat := r.Unscheduled; flat != nil {
		s.Text += text(" Without a schedule the limit would be %s with a burst of %d, which denies %s.", flat.Rate.String(), flat.Burst, plural(flat.Denied, "request"))
	}
	levels := slices.Concat(r.Peaks.Demand[:]...)
	if len(levels) == 0 {
		return s
	}
	s.Text += " The map shows demand by the hour in " + r.Peaks.Zone + ", without the heaviest subjects; a number is the scale of the rate."
	for n, demand := range r.Peaks.Demand {
		day := weekday{Name: time.Weekday((n + 1) % 7).String()[:3]}
		for h, level := range demand {
			cell := hour{Shade: chart.Round(level / slices.Max(levels)), Tip: fmt.Sprintf("%s %02d:00: %v times the mean hour", day.Name, h, level)}
			if i := slices.IndexFunc(r.Peaks.Schedule, func(p calibrate.Peak) bool { return p.Covers(n, h) }); i >= 0 {
				cell.Scale = fmt.Sprint("×", r.Peaks.Schedule[i].Scale)
			}
			day.Hours = append(day.Hours, cell)
		}
		s.Week = append(s.Week, day)
	}
	return s
}
