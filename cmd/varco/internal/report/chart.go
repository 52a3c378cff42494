package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket/traffic"
)

// A series is a colour, by the name of its class.
type series string

const (
	allowed  series = "allowed"
	denied   series = "denied"
	shadowed series = "shadowed"
)

// A chart is stacked columns, laid out for SVG.
type chart struct {
	Title                      string
	Width, Height, Left, Right float64
	Legend                     []key
	Columns                    []column
	// Up has the lines of the scale, and Labels stand below and above columns.
	Up, Labels []label
}

type key struct {
	Series series
	Name   string
}

type column struct {
	X, Width float64
	Tip      string
	Boxes    []box
}

type box struct {
	Series    series
	Y, Height float64
}

type label struct {
	X, Y float64
	Text string
}

// A stack is one column's data, from the bottom up.
type stack struct {
	tip, label, note string
	parts            []part
}

type part struct {
	series series
	count  int
}

// The width of a chart that has the page to itself, and the margins of any.
const (
	fullWidth         = 960
	height            = 230
	left, top, bottom = 52, 20, 26
)

// halfLetter is half the width of one in a label, which is centred and must end within its chart.
const halfLetter = 4

func round(x float64) float64 { return math.Round(100*x) / 100 }

func newChart(title string, width float64, names []key, stacks []stack) chart {
	c := chart{Title: title, Width: width, Height: height, Left: left, Right: width - 16}
	most, used := 1, map[series]bool{}
	for _, s := range stacks {
		total := 0
		for _, p := range s.parts {
			total += p.count
			used[p.series] = used[p.series] || p.count > 0
		}
		most = max(most, total)
	}
	c.Legend = slices.DeleteFunc(names, func(k key) bool { return !used[k.Series] })
	step := gridStep(most)
	ceiling := (most + step - 1) / step * step
	tall := func(n int) float64 { return (height - top - bottom) * float64(n) / float64(ceiling) }
	for n := 0; n <= ceiling; n += step {
		c.Up = append(c.Up, label{left - 8, round(height - bottom - tall(n)), short(n)})
	}
	pitch := (c.Right - left) / float64(len(stacks))
	for i, s := range stacks {
		middle, y := left+pitch*(float64(i)+0.5), float64(height-bottom)
		col := column{Width: round(min(0.84*pitch, 72)), Tip: s.tip}
		col.X = round(middle - col.Width/2)
		for _, p := range s.parts {
			if p.count > 0 {
				h := max(tall(p.count), 1) // one denial among a million still shows
				y -= h
				col.Boxes = append(col.Boxes, box{p.series, round(y), round(h)})
			}
		}
		c.Columns = append(c.Columns, col)
		if s.label != "" {
			c.Labels = append(c.Labels, label{round(min(middle, width-halfLetter*float64(len(s.label)))), height - 8, s.label})
		}
		if s.note != "" {
			c.Labels = append(c.Labels, label{round(middle), round(y - 5), s.note})
		}
	}
	return c
}

// gridStep returns 1, 2 or 5 times a power of ten, of which five reach most.
func gridStep(most int) int {
	for power := 1; ; power *= 10 {
		for _, n := range []int{1, 2, 5} {
			if 5*n*power >= most {
				return n * power
			}
		}
	}
}

// short spells n in few characters: 950, 1.5k, 20M.
func short(n int) string {
	value, suffixes := float64(n), []string{"", "k", "M", "G", "T", "P"}
	for value >= 999.5 && len(suffixes) > 1 {
		value, suffixes = value/1000, suffixes[1:]
	}
	return fmt.Sprintf("%.3g%s", value, suffixes[0])
}

func outcomes() []key {
	return []key{{allowed, "allowed"}, {shadowed, "allowed, but a shadow limit would deny"}, {denied, "denied"}}
}

func timelineChart(title string, l *traffic.Timeline) chart {
	every := labelEvery(l)
	stacks := make([]stack, len(l.Steps))
	for i, s := range l.Steps {
		at := l.From.Add(time.Duration(i) * l.Width)
		stacks[i] = stack{
			tip:   text("%s: %s, %d denied", at.Format(moment), plural(s.Requests, "request"), s.Denied),
			parts: []part{{allowed, s.Requests - s.Denied - s.Shadowed}, {shadowed, s.Shadowed}, {denied, s.Denied}},
		}
		if s.Shadowed > 0 {
			stacks[i].tip += text(", %d more in shadow", s.Shadowed)
		}
		switch {
		case !at.Truncate(every).Equal(at):
		case every > 31*24*time.Hour:
			stacks[i].label = at.Format("Jan 2006")
		case at.Truncate(24 * time.Hour).Equal(at):
			stacks[i].label = at.Format("Mon 2 Jan")
		case every >= time.Minute:
			stacks[i].label = at.Format("15:04")
		default:
			stacks[i].label = at.Format("15:04:05")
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
func spreadCharts(spread traffic.Spread, refusal series) []chart {
	var subjects, requests []stack
	for i, b := range spread {
		tip := text("%s with %d to %s each; %d of them were denied %d of %s",
			plural(b.Subjects, "subject"), b.Least, plural(b.Most, "request"), b.SubjectsDenied, b.Denied, plural(b.Requests, "request"))
		s := stack{tip: tip}
		if i%(len(spread)/11+1) == 0 {
			s.label = short(b.Least) + "+"
		}
		if i == 0 {
			s.label = "1"
		}
		noted := func(n, refused int) stack {
			s.parts = []part{{allowed, n - refused}, {refusal, refused}}
			if n > 0 && len(spread) <= 14 {
				s.note = short(n)
			}
			return s
		}
		subjects, requests = append(subjects, noted(b.Subjects, b.SubjectsDenied)), append(requests, noted(b.Requests, b.Denied))
	}
	const half = fullWidth/2 - 12
	return []chart{
		newChart("Subjects, by how many requests each made", half, []key{{allowed, "never denied"}, {denied, "denied"}, {shadowed, "would be denied"}}, subjects),
		newChart("Their requests", half, []key{{allowed, "allowed"}, {denied, "denied"}, {shadowed, "would be denied"}}, requests),
	}
}
