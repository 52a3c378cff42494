package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic/internal/logformat"
)

// maxSkips is how many skipped lines are listed.
const maxSkips = 20

// Stats is what was read.
type Stats struct {
	Requests int `json:"requests"`
	// From and Until are the first and the last request's time, in UTC.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Garbled is how many lines of an access log had garbage for a request, and
	// so counted with their ip alone.
	Garbled int `json:"garbled"`
	// WithDuration is how many requests said how long they lasted.
	WithDuration int `json:"with_duration,omitempty"`
	// Late is how many requests were earlier than one above them in their file. Each
	// counts at its own time. Lateness is the most by which one was.
	Late     int           `json:"late"`
	Lateness time.Duration `json:"lateness_ns"`
	// Unsorted is how many were later than a server's own logging explains, and
	// FirstUnsorted is the place of the earliest.
	Unsorted      int    `json:"unsorted"`
	FirstUnsorted string `json:"first_unsorted,omitempty"`
	// Skipped is how many lines could not be read. Skips has the first of them.
	Skipped int         `json:"skipped"`
	Skips   []Skip      `json:"skips"`
	Files   []FileStats `json:"files"`
	// Missing has what the policies use but no line had: tenant, units.tokens.
	Missing []string `json:"missing,omitempty"`
	// UntrustedProxies has the first few addresses that counted as clients, but seem to be
	// proxies: they forwarded for others, and made most requests or were the only client.
	UntrustedProxies []string `json:"untrusted_proxies,omitempty"`
	// SoleProxy is a trusted proxy that counted as the client of every request.
	SoleProxy string `json:"sole_proxy,omitempty"`
	// NoAddresses says that requests had an ip, but none that is an address.
	NoAddresses bool `json:"no_addresses,omitempty"`
}

// FileStats is one file's part.
type FileStats struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	Skipped  int    `json:"skipped"`
	// Repeats is another file that has the same lines, or the same first thousand. The
	// requests of both are counted.
	Repeats string `json:"repeats,omitempty"`
}

// Skip is a line that could not be read. Its reason is safe to print.
type Skip struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// Place returns where the line is: access.log:12.
func (s Skip) Place() string { return place(s.File, s.Line) }

// disorder is the most that a server's own logging is taken to cause. Some stamp a
// request when it starts, and write it when it ends.
const disorder = 10 * time.Minute

func (t *Stats) count(q *queued) {
	t.Files[q.file].Requests++
	t.Requests++
	if t.Requests == 1 {
		t.From = q.Time
	}
	t.Until = q.Time
	if q.garbled {
		t.Garbled++
	}
	if q.Duration > 0 {
		t.WithDuration++
	}
	if q.lateness > 0 {
		t.Late, t.Lateness = t.Late+1, max(t.Lateness, q.lateness)
	}
	if q.lateness > disorder {
		t.Unsorted++
		if t.Unsorted == 1 {
			t.FirstUnsorted = place(q.File, q.Line)
		}
	}
}

// skip lists lines by their place, since a check is refused long after it is read.
func (t *Stats) skip(q *queued, why error) {
	t.Files[q.file].Skipped++
	t.Skipped++
	i, _ := slices.BinarySearchFunc(t.Skips, q, func(s Skip, q *queued) int { return cmp.Or(strings.Compare(s.File, q.File), s.Line-q.Line) })
	if i < maxSkips {
		reason := strings.Map(printable, withoutKeys(fmt.Sprintf("%.400s", why)))
		t.Skips = slices.Insert(t.Skips[:min(len(t.Skips), maxSkips-1)], i, Skip{q.File, q.Line, reason})
	}
}

var longWord = regexp.MustCompile(`[\w.+/=-]{20,}`)

// withoutKeys masks the long words in the value that a reason quotes, but for times and
// numbers. In a row whose cells have slipped, that value may be a secret.
func withoutKeys(reason string) string {
	expected, value, quotes := strings.Cut(reason, " found ")
	if !quotes {
		return reason
	}
	return expected + " found " + longWord.ReplaceAllStringFunc(value, func(word string) string {
		if strings.Trim(word, "0123456789.+/-TZ") == "" {
			return word
		}
		return policy.Masked
	})
}

// findCopies takes the files' heads, once they are read.
func (t *Stats) findCopies(heads []hash.Hash64) {
	seen := map[uint64]string{}
	for i, head := range heads {
		file := &t.Files[i]
		if first, ok := seen[head.Sum64()]; !ok {
			seen[head.Sum64()] = file.Name
		} else if file.Requests > 0 {
			file.Repeats = first
		}
	}
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

func (t *Stats) usable() error {
	switch {
	case t.Requests > 0:
		return nil
	case t.Skipped == 0:
		return errors.New("there are no requests: the input is empty")
	}
	// A title may stand above a header, and says less than what is wrong with a row.
	first := t.Skips[0]
	for _, s := range t.Skips {
		if s.Reason != logformat.ErrUnknown.Error() {
			return fmt.Errorf("no line could be read (%d skipped); %s: %s", t.Skipped, s.Place(), s.Reason)
		}
	}
	return fmt.Errorf("no line could be read (%d skipped); %s: %s.\n"+
		"Name a CSV's time column with --column time=COLUMN, and unpack anything but gzip first", t.Skipped, first.Place(), first.Reason)
}
