// Package display words the answers of administration for people. The command and the console share it,
// so that both say the same.
package display

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
)

// IsControl reports whether a terminal or a browser would act on r and not show it.
func IsControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Printable escapes what a terminal would act on, but for the runes in keep.
func Printable(s string, keep ...rune) string {
	var b strings.Builder
	for _, r := range s {
		if IsControl(r) && !slices.Contains(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Span spells milliseconds for a person: 250ms, 11.5s, 1h5m, 12d3h.
func Span(ms int64) string {
	const second, minute, hour, day = 1000, 60_000, 3_600_000, 86_400_000
	two := func(large, small int64, largeName, smallName string) string {
		up := (ms + small - 1) / small * small
		text := fmt.Sprint(up/large, largeName)
		if rest := up % large / small; rest > 0 {
			text += fmt.Sprint(rest, smallName)
		}
		return text
	}
	switch {
	case ms >= day:
		return two(day, hour, "d", "h")
	case ms >= hour:
		return two(hour, minute, "h", "m")
	case ms >= minute:
		return two(minute, second, "m", "s")
	}
	return (time.Duration(ms) * time.Millisecond).String()
}

// Rate spells checks a second, and never a few as none.
func Rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 99.95 {
		return strconv.FormatFloat(max(perSecond, 0.1), 'f', 1, 64)
	}
	return strconv.FormatFloat(perSecond, 'f', 0, 64)
}

// Share spells a part as a percentage.
func Share(part, whole float64) string {
	if part == 0 {
		return "0%"
	}
	return Rate(100*part/whole) + "%"
}

func amountIn(currency string, amount int64) string {
	return bucket.Currency(currency).Amount(bucket.Units(amount))
}

// Plural spells a count of something.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}
