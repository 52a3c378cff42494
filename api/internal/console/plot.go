package console

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/chart"
)

// A plot is one chart in two widths, of which the style sheet shows one. Scaled down to a phone,
// the wide one's text could not be read.
type plot struct{ Wide, Narrow chart.Chart }

const narrowWidth = 340

// newPlot keeps every other label in the narrow chart, counting from the last.
func newPlot(wide chart.Chart) *plot {
	narrow := wide
	narrow.Width, narrow.Height, narrow.Stacks = narrowWidth, 160, slices.Clone(wide.Stacks)
	keep := true
	for i, s := range slices.Backward(narrow.Stacks) {
		if s.Label == "" {
			continue
		}
		if !keep {
			narrow.Stacks[i].Label = ""
		}
		keep = !keep
	}
	return &plot{wide, narrow}
}

// A node knows only the rates of the last few seconds. So a page hands the readings that it has shown to
// its next refresh, which may go to any node.
const (
	pulseStep  = 2 * time.Second
	pulseSteps = 31
	// pulseSpan is how many steps one reading is about: a rate is over five seconds at least.
	pulseSpan = 3
	// A reading is in tenths of a check a second.
	pulseUnit = 10
	// maxReading is far above any cluster's, and keeps a sum from overflowing.
	maxReading = 1 << 40
)

// unseen stands where there is no reading, which an empty column would pass off as no traffic.
const unseen chart.Series = "unseen"

type reading struct{ checks, denied int }

// pulse adds the rates of this moment to those that the page has shown. It returns their chart, and the
// address of the next refresh.
func (v *visit) pulse(now rates) (_ *plot, refresh string) {
	last := time.Now().UnixNano() / int64(pulseStep)
	readings := map[int64]reading{}
	for text := range strings.SplitSeq(v.field("seen"), "_") {
		var step int64
		var r reading
		if _, err := fmt.Sscanf(text, "%d.%d.%d", &step, &r.checks, &r.denied); err == nil && 0 <= r.denied && r.denied <= r.checks && r.checks < maxReading {
			readings[step] = r
		}
	}
	for step := last; step > last-pulseSpan; step-- {
		if _, known := readings[step]; !known || step == last {
			readings[step] = reading{int(now.Checks * pulseUnit), int(min(now.Denied, now.Checks) * pulseUnit)}
		}
	}

	c := chart.Chart{
		Title: "Checks a second, over the last minute", Width: 1000, Height: 170, Unit: pulseUnit, Stacks: make([]chart.Stack, pulseSteps),
		Keys: []chart.Key{{Series: chart.Allowed, Name: "allowed"}, {Series: chart.Denied, Name: "denied"}, {Series: unseen, Name: "no reading"}},
	}
	highest := 0
	for step := last; step > last-pulseSteps; step-- {
		highest = max(highest, readings[step].checks)
	}
	var seen []string
	for i := range c.Stacks {
		back, stack := pulseSteps-1-i, &c.Stacks[i]
		if back == 0 {
			stack.Label = "now"
		} else if back%5 == 0 {
			stack.Label = fmt.Sprintf("−%.0f s", (time.Duration(back) * pulseStep).Seconds())
		}
		step := last - int64(back)
		stack.Parts = []chart.Part{{Series: unseen, Count: highest}}
		if r, known := readings[step]; known {
			stack.Tip = fmt.Sprintf("%s checks a second, %s denied", perSecond(float64(r.checks)/pulseUnit), perSecond(float64(r.denied)/pulseUnit))
			stack.Parts = []chart.Part{{Series: chart.Allowed, Count: r.checks - r.denied}, {Series: chart.Denied, Count: r.denied}}
			seen = append(seen, fmt.Sprintf("%d.%d.%d", step, r.checks, r.denied))
		}
	}
	return newPlot(c), v.here("seen", strings.Join(seen, "_"))
}

// usageDays is how far back a subject's chart goes, today included.
const usageDays = 30

const fromCredit chart.Series = "credit"

// dailyUse is a subject's usage under one limit.
type dailyUse struct {
	Plot         *plot
	Used, Denied int64
	Warnings     []string
	Export       string
}

func (v *visit) dailyUse(w who, l *bucket.Limit, counted map[string]string) (*dailyUse, error) {
	today := time.Now().UTC()
	if l.Zone != nil {
		today = today.In(l.Zone)
	}
	// Days are counted in UTC, where each is as long as the next.
	first := time.Date(today.Year(), today.Month(), today.Day()+1-usageDays, 0, 0, 0, 0, time.UTC)
	from := first.Format(time.DateOnly)
	usage, err := varcov1.NewUsageClient(v.line).ListUsage(v.ctx, &varcov1.ListUsageRequest{Limit: l.Name, Attributes: counted, From: from})
	if err != nil {
		return nil, err
	}
	currency := string(l.Currency)
	c := chart.Chart{
		Title: "Usage of " + l.Name + " by day", Width: 640, Height: 160, Stacks: make([]chart.Stack, usageDays),
		Keys: []chart.Key{{Series: chart.Allowed, Name: "used"}, {Series: fromCredit, Name: "from credit"}},
	}
	if currency != "" {
		c.Unit = int(bucket.WholeCurrency)
	}
	use := &dailyUse{Warnings: usage.Warnings, Export: w.address("usage.csv", url.Values{"limit": {l.Name}, "from": {from}})}
	for i := range c.Stacks {
		day, stack := first.AddDate(0, 0, i), &c.Stacks[i]
		if (usageDays-1-i)%7 == 0 {
			stack.Label = day.Format("2 Jan")
		}
		for _, row := range usage.Rows {
			if row.Currency == currency && strings.HasPrefix(row.Start, day.Format(time.DateOnly)) {
				stack.Tip = fmt.Sprintf("%s: %s used, %s denied", day.Format("Mon 2 Jan"), amount(currency, row.Used), plural(row.Denied, "check"))
				stack.Parts = []chart.Part{{Series: chart.Allowed, Count: int(row.Used - row.FromCredit)}, {Series: fromCredit, Count: int(row.FromCredit)}}
				use.Used, use.Denied = use.Used+row.Used, use.Denied+row.Denied
			}
		}
	}
	if len(usage.Rows) > 0 {
		use.Plot = newPlot(c)
	}
	return use, nil
}
