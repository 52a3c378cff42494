// Package chart draws stacked columns as SVG, for the reports and the console.
//
// A drawing has classes and no styles, so the page gives it its colours, and can forbid inline styles.
package chart

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
)

// A Series is a colour, by the name of its class.
type Series string

// The series of checks.
const (
	Allowed  Series = "allowed"
	Denied   Series = "denied"
	Shadowed Series = "shadowed"
)

// A Key names a series in a legend.
type Key struct {
	Series Series
	Name   string
}

// A Stack is one column.
type Stack struct {
	// Tip shows when the column is pointed at. Label stands below it, and Note above.
	Tip, Label, Note string
	// Parts go from the bottom up.
	Parts []Part
}

// A Part is how much a stack has of one series.
type Part struct {
	Series Series
	Count  int
}

// A Chart is stacks side by side, on one scale.
type Chart struct {
	Title         string
	Width, Height float64
	Keys          []Key
	Stacks        []Stack
	// Unit is how many of a count make 1 on the scale, such as a billion for money. Zero is 1.
	Unit int
}

// The margins around the columns.
const left, right, top, bottom = 52, 16, 20, 26

// halfLetter is half the width of one in a label, which is centred and must end within its chart.
const halfLetter = 4

// Legend returns the keys of the series that show.
func (c Chart) Legend() []Key {
	return slices.DeleteFunc(slices.Clone(c.Keys), func(k Key) bool {
		return !slices.ContainsFunc(c.Stacks, func(s Stack) bool {
			return slices.ContainsFunc(s.Parts, func(p Part) bool { return p.Series == k.Series && p.Count > 0 })
		})
	})
}

// SVG draws the chart, without its title and legend.
func (c Chart) SVG() (template.HTML, error) {
	var svg strings.Builder
	err := drawing.Execute(&svg, c.layOut())
	return template.HTML(svg.String()), err //nolint:gosec // It is the output of a template.
}

var drawing = template.Must(template.New("chart").Parse(`<svg viewBox="0 0 {{.Width}} {{.Height}}" role="img" aria-label="{{.Title}}">
{{- range .Up}}
<line x1="{{$.Left}}" x2="{{$.Right}}" y1="{{.Y}}" y2="{{.Y}}"/><text class="up" x="{{.X}}" y="{{.Y}}">{{.Text}}</text>
{{- end}}
{{- range $column := .Columns}}{{if .Boxes}}
<g><title>{{.Tip}}</title>{{range .Boxes}}<rect class="{{.Series}}" x="{{$column.X}}" y="{{.Y}}" width="{{$column.Width}}" height="{{.Height}}"/>{{end}}</g>
{{- end}}{{end}}
{{- range .Labels}}
<text x="{{.X}}" y="{{.Y}}">{{.Text}}</text>
{{- end}}
</svg>`))

type layout struct {
	Chart
	Left, Right float64
	Columns     []column
	// Up has the lines of the scale, and Labels stand below and above columns.
	Up, Labels []label
}

type column struct {
	X, Width float64
	Tip      string
	Boxes    []box
}

type box struct {
	Series    Series
	Y, Height float64
}

type label struct {
	X, Y float64
	Text string
}

func (c Chart) layOut() layout {
	l := layout{Chart: c, Left: left, Right: c.Width - right}
	most := c.tallest()
	step := gridStep(most)
	ceiling := (most + step - 1) / step * step
	tall := func(n int) float64 { return (c.Height - top - bottom) * float64(n) / float64(ceiling) }
	for n := 0; n <= ceiling; n += step {
		l.Up = append(l.Up, label{left - 8, Round(c.Height - bottom - tall(n)), Short(float64(n) / float64(max(c.Unit, 1)))})
	}
	pitch := (l.Right - left) / float64(len(c.Stacks))
	for i, s := range c.Stacks {
		middle, y := left+pitch*(float64(i)+0.5), c.Height-bottom
		col := column{Width: Round(min(0.84*pitch, 72)), Tip: s.Tip}
		col.X = Round(middle - col.Width/2)
		for _, p := range s.Parts {
			if p.Count > 0 {
				h := max(tall(p.Count), 1) // one denial among a million still shows
				y -= h
				col.Boxes = append(col.Boxes, box{p.Series, Round(y), Round(h)})
			}
		}
		l.Columns = append(l.Columns, col)
		if s.Label != "" {
			l.Labels = append(l.Labels, label{Round(min(middle, c.Width-halfLetter*float64(len(s.Label)))), c.Height - 8, s.Label})
		}
		if s.Note != "" {
			l.Labels = append(l.Labels, label{Round(middle), Round(y - 5), s.Note})
		}
	}
	return l
}

// tallest returns the count of the tallest stack, or one unit if all are empty.
func (c Chart) tallest() (most int) {
	for _, s := range c.Stacks {
		total := 0
		for _, p := range s.Parts {
			total += max(p.Count, 0)
		}
		most = max(most, total)
	}
	if most == 0 {
		return max(c.Unit, 1)
	}
	return most
}

// gridStep returns 1, 2 or 5 times a power of ten, of which five reach most.
func gridStep(most int) int {
	for power := 1; ; power *= 10 {
		for _, n := range []int{1, 2, 5} {
			if n*power > (most-1)/5 {
				return n * power
			}
		}
	}
}

// Round keeps as many decimals as a drawing can show.
func Round(x float64) float64 { return math.Round(100*x) / 100 }

// Short spells a number in few characters: 950, 1.5k, 20M.
func Short(value float64) string {
	suffixes := []string{"", "k", "M", "G", "T", "P"}
	for value >= 999.5 && len(suffixes) > 1 {
		value, suffixes = value/1000, suffixes[1:]
	}
	return fmt.Sprintf("%.3g%s", value, suffixes[0])
}
