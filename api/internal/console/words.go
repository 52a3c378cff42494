package console

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/chart"
)

// count spells an integer of any type in groups of three. A template cannot call a generic function.
func count(n any) string { return message.NewPrinter(language.English).Sprintf("%d", n) }

func plural(n any, noun string) string {
	if reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// amount spells a count or money. From 1.00 up, it leaves out what is less than a cent.
func amount(currency string, n int64) string {
	const whole, cent = int64(bucket.WholeCurrency), int64(bucket.WholeCurrency / 100)
	switch {
	case currency == "":
		return count(n)
	case n < whole:
		return bucket.Currency(currency).Amount(bucket.Units(n))
	}
	return fmt.Sprintf("%s.%02d %s", count(n/whole), n%whole/cent, currency)
}

func perSecond(rate float64) string {
	if rate >= 1000 {
		return count(int64(math.Round(rate)))
	}
	return display.Rate(rate)
}

// percent is the length of a bar.
func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return chart.Round(min(max(100*part/whole, 0), 100))
}

// wait spells milliseconds, to a tenth of a second from one up.
func wait(ms int64) string {
	if ms > 1000 {
		ms = (ms + 50) / 100 * 100
	}
	return display.Span(ms)
}

func exact(t *timestamppb.Timestamp) string { return t.AsTime().Format("2 Jan 2006, 15:04:05 UTC") }

// relative spells a time by its distance: "5 minutes ago", "in 3 days".
func relative(t *timestamppb.Timestamp) string {
	ahead := time.Until(t.AsTime())
	distance := ahead.Abs()
	var text string
	switch {
	case ahead <= 0 && distance < time.Minute:
		return "just now"
	case distance < time.Minute:
		text = plural(int64(math.Ceil(distance.Seconds())), "second")
	case distance < 59*time.Minute:
		text = plural(int64(math.Round(distance.Minutes())), "minute")
	case distance < 48*time.Hour:
		text = plural(int64(math.Round(distance.Hours())), "hour")
	default:
		text = plural(int64(math.Round(distance.Hours()/24)), "day")
	}
	if ahead > 0 {
		return "in " + text
	}
	return text + " ago"
}

// sentence makes one of a clause.
func sentence(clause string) string {
	first, size := utf8.DecodeRuneInString(clause)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(clause[size:], ".") + "."
}

// explain words an error as the API does.
func explain(err error) string { return sentence(problemOf(err).Detail) }

// inWords says what a limit's own rule allows: "Each tenant may make 100 requests a minute, in bursts of up to 20."
func inWords(l *bucket.Limit, per [][]string) string {
	var parts []string
	for _, alternatives := range per {
		parts = append(parts, strings.Join(alternatives, " or "))
	}
	whom := "All callers together"
	switch len(parts) {
	case 0:
	case 1:
		whom = "Each " + parts[0]
	default:
		whom = "Each combination of " + strings.Join(parts, " and ")
	}
	return whom + " may " + allowance(l.Rules[0]) + "."
}

// allowance completes a sentence that starts with "Each tenant may".
func allowance(r *bucket.Rule) string {
	l, currency := r.Limit, string(r.Limit.Currency)
	switch {
	case r.Unlimited:
		return "make any number of requests"
	case r.Capacity == 0:
		return "make no requests"
	case l.Algorithm == bucket.Concurrency:
		return "have " + plural(r.Capacity, "request") + " in progress at once"
	}
	use := "make " + plural(r.Rate.Count, "request")
	if currency != "" {
		use = "spend " + amount(currency, int64(r.Rate.Count))
	} else if l.Unit != "" {
		use = "use " + count(r.Rate.Count) + " " + l.Unit
	}
	_, period, _ := strings.Cut(r.Rate.String(), "/")
	each := cmp.Or(map[string]string{"s": "a second", "minute": "a minute", "hour": "an hour", "day": "a day", "week": "a week", "month": "a month"}[period], "every "+period)
	burst := amount(currency, int64(r.Capacity))
	return use + " " + each + map[bucket.Algorithm]string{
		bucket.TokenBucket:    ", in bursts of up to " + burst,
		bucket.LeakyBucket:    ", evenly spaced, with up to " + burst + " held back",
		bucket.SlidingLog:     ", in a sliding window",
		bucket.SlidingWindow:  ", in a sliding window",
		bucket.AnchoredWindow: ", counted from the first",
	}[l.Algorithm]
}
