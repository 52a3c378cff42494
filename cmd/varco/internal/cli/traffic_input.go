package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
	"github.com/varco-limiter/varco/cmd/varco/internal/report"
)

const trafficHelp = `Each FILE is an access log, JSON Lines of checks that each have a "time", or CSV with a
header; plain or in gzip. Give - for standard input. The default logs of Apache, nginx,
APISIX, Caddy, Envoy, HAProxy, Traefik, IIS, CloudFront and AWS load balancers are known.
Requests are sorted by time, so files and their lines may come in any order.`

// inputFlags say how to read recorded traffic.
type inputFlags struct {
	columns      []string
	zone, dates  string
	geo          geoFlag
	showProgress bool
	reveal       bool
	// durations is a flag of replay alone.
	durations bool
}

func (f *inputFlags) register(cmd *cobra.Command, zoneIsFor string) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.columns, "column", nil, "where CSV or JSON has the time, the cost, units.UNIT or an attribute, as `NAME=COLUMN`; may be repeated")
	flags.StringVar(&f.zone, "timezone", "UTC", "the IANA `zone` of "+zoneIsFor)
	flags.StringVar(&f.dates, "dates", "", "the `order` of a date such as 01/02/2027: dmy or mdy")
	flags.BoolVar(&f.showProgress, "progress", false, "show progress even if standard error is no terminal")
	flags.BoolVar(&f.reveal, "reveal", false, "name subjects in full; without it, what may be a secret, such as an api_key, is masked")
	f.geo.register(cmd)
}

func (f *inputFlags) options(policies []*policy.Policy) (o traffic.Options, err error) {
	o.For, o.LogDurations = policies, f.durations
	for _, text := range f.columns {
		column, err := traffic.ParseColumn(text)
		if err != nil {
			return o, fmt.Errorf("--column: %w", err)
		}
		o.Columns = append(o.Columns, column)
	}
	o.Zone = policy.Zone(f.zone)
	if o.Zone == nil {
		return o, fmt.Errorf("--timezone: unknown zone %q; expected an IANA name, such as Europe/Rome", f.zone)
	}
	orders := map[string]traffic.DateOrder{"": traffic.NoDateOrder, "dmy": traffic.DayFirst, "mdy": traffic.MonthFirst}
	order, known := orders[strings.ToLower(f.dates)]
	o.Dates = order
	if !known {
		return o, fmt.Errorf("--dates: must be dmy or mdy, not %q", f.dates)
	}
	if f.geo.path != "" {
		o.Enrich, err = f.geo.enricher()
	}
	return o, err
}

// input is recorded traffic, open for reading.
type input struct {
	*traffic.Reader
	files    []*os.File
	infos    []os.FileInfo
	progress progress
}

func (f *inputFlags) open(cmd *cobra.Command, paths []string, policies ...*policy.Policy) (*input, error) {
	options, err := f.options(policies)
	if err != nil {
		return nil, err
	}
	if len(paths) > traffic.MaxFiles {
		return nil, fmt.Errorf("%d files are given, and the most is %d: join some of them", len(paths), traffic.MaxFiles)
	}
	in := new(input)
	if stderr, ok := cmd.ErrOrStderr().(*os.File); f.showProgress || ok && isTerminal(stderr) {
		in.progress.w = cmd.ErrOrStderr()
	}
	files := make([]traffic.File, len(paths))
	for i, path := range paths {
		if path == "-" && slices.Contains(paths[:i], "-") {
			err = errors.New("standard input is given twice")
		} else {
			files[i], err = in.add(cmd, path)
		}
		if err != nil {
			in.close()
			return nil, fmt.Errorf("cannot read the traffic: %w", err)
		}
	}
	in.Reader = traffic.NewReader(options, files...)
	return in, nil
}

func (in *input) add(cmd *cobra.Command, path string) (traffic.File, error) {
	if path == "-" {
		in.progress.endless = true
		return traffic.File{Name: "stdin", Reader: metered{cmd.InOrStdin(), &in.progress}}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return traffic.File{}, err
	}
	in.files = append(in.files, file)
	info, err := file.Stat()
	switch {
	case err != nil:
		return traffic.File{}, err
	case info.IsDir():
		return traffic.File{}, fmt.Errorf("%s is a directory: name the logs in it", path)
	case in.has(info):
		return traffic.File{}, fmt.Errorf("%s is given twice, which would double its requests", path)
	}
	in.infos = append(in.infos, info)
	in.progress.size += info.Size()
	in.progress.endless = in.progress.endless || !info.Mode().IsRegular()
	return traffic.File{Name: path, Reader: metered{file, &in.progress}}, nil
}

func (in *input) has(file os.FileInfo) bool {
	return slices.ContainsFunc(in.infos, func(info os.FileInfo) bool { return os.SameFile(info, file) })
}

func (in *input) close() {
	in.progress.clear()
	for _, file := range in.files {
		file.Close()
	}
}

// progress keeps one line up to date, if it has a writer.
type progress struct {
	w          io.Writer
	read, size int64
	// endless says that some input has no size.
	endless bool
	drawn   time.Time
}

func (p *progress) show(format string, args ...any) {
	if p.w != nil && time.Since(p.drawn) > 200*time.Millisecond {
		fmt.Fprintf(p.w, clearLine+format, args...)
		p.drawn = time.Now()
	}
}

func (p *progress) clear() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.w, clearLine)
		p.drawn = time.Time{}
	}
}

// metered shows how much is read through it.
type metered struct {
	io.Reader
	*progress
}

func (m metered) Read(b []byte) (int, error) {
	n, err := m.Reader.Read(b)
	m.read += int64(n)
	if m.endless {
		m.show("Reading: %.1f MB", float64(m.read)/1e6)
	} else {
		m.show("Reading: %d%% of %.1f MB", min(100*m.read/max(m.size, 1), 100), float64(m.size)/1e6)
	}
	return n, err
}

// warnOfInput says what a reader of the result must know of how it was read. trustIn is
// where that reader lists trusted proxies.
func warnOfInput(w io.Writer, s *traffic.Stats, trustIn string) {
	listed := map[string]int{}
	for _, skip := range s.Skips {
		say(w, "%s: skipped: %s", skip.Place(), skip.Reason)
		listed[skip.File]++
	}
	for _, file := range s.Files {
		switch more := file.Skipped - listed[file.Name]; {
		case file.Requests == 0 && file.Skipped > 0:
			say(w, "%s: warning: no line could be read (%d skipped)", file.Name, file.Skipped)
		case more > 0:
			say(w, "%s: skipped %s", file.Name, plural(more, "more line"))
		}
		if file.Repeats != "" {
			say(w, "%s: warning: it repeats the lines of %s, and they count twice: if it is a copy, leave one out", file.Name, file.Repeats)
		}
	}
	if s.Unsorted > 0 {
		say(w, "%s: warning: %s came out of order, by up to %s. Each counts at its own time, which is right unless a clock or a zone changed",
			s.FirstUnsorted, plural(s.Unsorted, "request"), span(s.Lateness.Milliseconds()))
	}
	for _, part := range s.Missing {
		say(w, "warning: no line gives %s, so nothing is matched or counted by it: %s", part, sourceOf(part))
	}
	if len(s.UntrustedProxies) > 0 {
		say(w, "warning: requests that were forwarded for others count as made by %s: list your proxies in %s",
			strings.Join(s.UntrustedProxies, ", "), trustIn)
	}
	const remedy = "log X-Forwarded-For in quotes after the user agent, or name the client's column with --column ip=COLUMN"
	if s.SoleProxy != "" {
		say(w, "warning: every request counts as made by %s, a trusted proxy: %s", s.SoleProxy, remedy)
	}
	if s.NoAddresses {
		say(w, "warning: no request has an address for its ip, so each counts by that text: %s", remedy)
	}
}

// sourceOf says how a part of a check that is missing could be had.
func sourceOf(part string) string {
	if part == "country" {
		return "give --geoip, or name a column with --column country=COLUMN"
	}
	return "if a column of CSV or a field of JSON has it, name that with --column " + part + "=COLUMN"
}

// inputRows starts a table with what was read.
func inputRows(t *table, s *traffic.Stats) {
	t.row("Requests", fmt.Sprintf("%d, from %s to %s", s.Requests, s.From.Format(time.RFC3339), s.Until.Format(time.RFC3339)))
	if s.Garbled > 0 {
		t.row("Garbled", fmt.Sprint(s.Garbled, ", counted by ip alone"))
	}
	if s.Skipped > 0 {
		t.row("Skipped", plural(s.Skipped, "line"))
	}
}

// outOf spells a count with its share of another.
func outOf(n, of int) string {
	return fmt.Sprintf("%d (%s)", n, report.Percent(n, of))
}
