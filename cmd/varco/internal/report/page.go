// Package report makes one HTML page of a replay, a comparison or a calibration.
//
// A page has no script and loads nothing, so it can be mailed or attached to a
// review. All that comes from traffic or a policy goes through html/template.
package report

import (
	_ "embed" // for the template
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/varco-limiter/varco/bucket/chart"
	"github.com/varco-limiter/varco/bucket/traffic"
)

//go:embed page.html
var source string

type page struct {
	Title, Lead string
	Figures     []figure
	Warnings    []string
	Sections    []section
}

type figure struct{ Value, Label string }

// A section shows whichever of its parts are set.
type section struct {
	Title, Text string
	Code        string
	Charts      []chart.Chart
	Week        []weekday
	Tables      []table
}

type table struct {
	Head []string
	Rows []row
	// Texts is how many columns hold text. The others hold numbers.
	Texts int
}

type row struct {
	Cells []string
	// Class is "chosen" or "part", for a row that stands out or belongs to the one above.
	Class string
	// Bar is drawn beside the cells.
	Bar []segment
}

// A segment's Percent is of the table's longest bar.
type segment struct {
	Series  chart.Series
	Percent float64
}

func (p *page) add(s section) { p.Sections = append(p.Sections, s) }

func (p *page) write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{"visible": visible}).Parse(source)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

// visible replaces what would reorder or hide the text around it.
func visible(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// text is Sprintf, with numbers in groups of three.
func text(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

func number[N ~int | ~int64](n N) string { return text("%d", int64(n)) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// Percent spells n as a share of another count, and never a small one as none.
func Percent(n, of int) string {
	share := 100 * float64(n) / float64(max(of, 1))
	if n > 0 && share < 0.05 {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", share)
}

func outOf(n, of int) string { return number(n) + " (" + Percent(n, of) + ")" }

// length spells d in the largest unit that divides it: 5 minutes, 1 hour.
func length(d time.Duration) string {
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}} {
		switch {
		case d == unit.size:
			return "1 " + unit.name
		case d%unit.size == 0:
			return fmt.Sprintf("%d %ss", d/unit.size, unit.name)
		}
	}
	return d.String()
}

const moment = "2 Jan 2006, 15:04:05"

// newPage starts with what the reader must know of the traffic.
func newPage(title string, s *traffic.Stats) *page {
	p := &page{Title: title, Lead: text("%s, from %s to %s UTC.", plural(s.Requests, "request"), s.From.Format(moment), s.Until.Format(moment))}
	if s.Skipped > 0 {
		p.Warnings = append(p.Warnings, text("Lines that could not be read, and do not count: %d. See the end of this page.", s.Skipped))
	}
	if s.Unsorted > 0 {
		p.Warnings = append(p.Warnings, text("Requests that were far out of order, and count at their own times: %d, first at %s.", s.Unsorted, s.FirstUnsorted))
	}
	for _, f := range s.Files {
		if f.Repeats != "" {
			p.Warnings = append(p.Warnings, f.Name+" repeats the lines of "+f.Repeats+", and they count twice.")
		}
	}
	for _, part := range s.Missing {
		p.Warnings = append(p.Warnings, "No line gives "+part+".")
	}
	for _, proxy := range s.UntrustedProxies {
		p.Warnings = append(p.Warnings, proxy+" forwards for others, and counts as their client since it is no trusted proxy.")
	}
	if s.SoleProxy != "" {
		p.Warnings = append(p.Warnings, "Every request counts as made by "+s.SoleProxy+", a trusted proxy.")
	}
	if s.NoAddresses {
		p.Warnings = append(p.Warnings, "No request has an address for its ip.")
	}
	return p
}

func inputSection(s *traffic.Stats) section {
	files := table{Head: []string{"File", "Requests", "Lines skipped"}, Texts: 1}
	for _, f := range s.Files {
		files.Rows = append(files.Rows, row{Cells: []string{f.Name, number(f.Requests), number(f.Skipped)}})
	}
	skips := table{Head: []string{"Skipped line", "Why"}, Texts: 2}
	for _, skip := range s.Skips {
		skips.Rows = append(skips.Rows, row{Cells: []string{skip.Place(), skip.Reason}})
	}
	input := section{Title: "What was read", Tables: []table{files, skips}}
	if s.Garbled > 0 {
		input.Text = text("Lines with garbage for a request, which count by their address alone: %d.", s.Garbled)
	}
	return input
}

// bar returns a row's bar, in a table whose longest stands for most.
func bar(most int, parts ...chart.Part) (segments []segment) {
	for _, p := range parts {
		if p.Count > 0 {
			segments = append(segments, segment{p.Series, chart.Round(100 * float64(p.Count) / float64(most))})
		}
	}
	return segments
}
