package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
)

var timeUnits = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for length, names := range map[time.Duration]string{
		time.Millisecond: "ms msec millisecond milliseconds",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		bucket.Day:       "d day days",
		bucket.Week:      "w wk week weeks",
		bucket.Month:     "mo month months",
		bucket.Year:      "y yr year years",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = length
		}
	}
	return units
}()

const (
	digits      = "0123456789"
	maxDuration = 100 * 365 * bucket.Day
)

// ParseRate reads N/period: 120/s, 5/minute, 100/15m. Spaces and letter case do
// not matter, and "per" may stand for the slash.
func ParseRate(s string) (bucket.Rate, error) {
	count, period, ok := strings.Cut(s, "/")
	if words := strings.Fields(s); !ok && len(words) > 2 && strings.EqualFold(words[1], "per") {
		count, period, ok = words[0], strings.Join(words[2:], " "), true
	}
	if !ok {
		return bucket.Rate{}, fmt.Errorf("%s is not a rate: expected N/period, such as 120/s, 5/minute or 100/15m", quote(s))
	}
	n, ok := parseWhole(strings.TrimSpace(count))
	if !ok || n > int64(bucket.MaxUnits) {
		return bucket.Rate{}, fmt.Errorf("%s is not a rate: expected a whole number of up to 15 digits before the slash, such as 1000/hour or 1/2s", quote(s))
	}
	rate := bucket.Rate{Count: bucket.Units(n)}
	var err error
	rate.Period, err = parsePeriod(period)
	if err == nil {
		err = checkPeriod(rate.Period)
	}
	if err != nil {
		return bucket.Rate{}, fmt.Errorf("%s is not a rate: %w", quote(s), err)
	}
	return rate, nil
}

// parsePeriod reads a duration, one unit by its name, a month or a year.
func parsePeriod(s string) (time.Duration, error) {
	s = strings.TrimSpace(s)
	if unit, err := parseTimeUnit(strings.TrimSpace(strings.TrimPrefix(s, "1"))); err == nil {
		return unit, nil
	}
	if s != "" && !strings.ContainsAny(s, digits) {
		return parseTimeUnit(s)
	}
	return sumTerms(s)
}

// ParseDuration reads a length of time: 90s, 15m, 7d, 1h30m, 1.5 hours.
func ParseDuration(s string) (time.Duration, error) {
	d, err := sumTerms(strings.TrimSpace(s))
	if err != nil {
		return 0, fmt.Errorf("%s is not a duration: %w", quote(s), err)
	}
	return d, nil
}

var errNoTerm = errors.New("expected a number and a unit of time, such as 90s, 15m or 7d")

func sumTerms(s string) (total time.Duration, _ error) {
	for {
		number, rest := cutWhile(s, func(r rune) bool { return r == '.' || unicode.IsDigit(r) })
		name, rest := cutWhile(rest, unicode.IsLetter)
		thousandths, ok := parseThousandths(number)
		if !ok || name == "" {
			return 0, errNoTerm
		}
		unit, err := parseTimeUnit(name)
		switch {
		case err != nil:
			return 0, err
		case unit == bucket.Month || unit == bucket.Year:
			return 0, errors.New("months and years differ in length; count in days, such as 90d")
		case thousandths > int64((maxDuration-total)/(unit/1000)):
			return 0, errors.New("it is longer than 100 years")
		}
		total += time.Duration(thousandths * int64(unit/1000))
		s = rest
		if s == "" {
			return total, nil
		}
	}
}

// cutWhile splits s after its first run of fitting characters, and drops the
// spaces that follow.
func cutWhile(s string, fits func(rune) bool) (run, rest string) {
	rest = strings.TrimLeftFunc(s, fits)
	return s[:len(s)-len(rest)], strings.TrimSpace(rest)
}

func parseTimeUnit(name string) (time.Duration, error) {
	if name == "M" {
		return 0, errors.New("a capital M could be minutes or months; write m or month")
	}
	if unit, ok := timeUnits[strings.ToLower(name)]; ok {
		return unit, nil
	}
	return 0, fmt.Errorf("%s is not a unit of time; expected ms, s, minute, hour, day, week, month or year", quote(name))
}

// parseWhole reads decimal digits, which underscores may group. It takes no
// comma or point, since 1,500 and 1.500 mean different things in different places.
func parseWhole(s string) (int64, bool) {
	n, err := strconv.ParseUint(strings.ReplaceAll(s, "_", ""), 10, 63)
	return int64(n), err == nil
}

// parseThousandths reads a number with up to three decimals, exactly.
func parseThousandths(s string) (int64, bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	if whole+fraction == "" || strings.Trim(whole+fraction, digits) != "" {
		return 0, false
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > 3 {
		return 0, false
	}
	return parseWhole(whole + (fraction + "000")[:3])
}

func checkPeriod(period time.Duration) error {
	if period < bucket.MinPeriod || period > bucket.MaxPeriod || period%time.Millisecond != 0 {
		return fmt.Errorf("the period must be a whole number of milliseconds, from 1ms to %dd", bucket.MaxPeriod/bucket.Day)
	}
	return nil
}

// CheckRate says why l cannot have the rate r, if it cannot.
func CheckRate(l *bucket.Limit, r bucket.Rate) error {
	if l.Algorithm == bucket.Concurrency {
		return errors.New("a concurrency limit has no rate; it has max, its number of slots")
	}
	if r.Count < 0 || r.Count > bucket.MaxUnits {
		return fmt.Errorf("the count must be from 0 to %d", bucket.MaxUnits)
	}
	if err := checkPeriod(r.Period); err != nil {
		return err
	}
	if (r.Period == bucket.Month || r.Period == bucket.Year) && l.Algorithm != bucket.FixedWindow {
		return fmt.Errorf("%s follows the calendar, which a %s cannot; use algorithm: fixed_window, or a period in days such as %s/%dd",
			l.Currency.Rate(r), l.Algorithm, l.Currency.Number(r.Count), r.Period/bucket.Day)
	}
	if l.Algorithm != bucket.SlidingLog || l.Unit != "" || l.Currency != "" {
		return nil
	}
	scale, scaled := bucket.Unscaled, ""
	for _, s := range l.Schedule {
		if s.Scale > scale {
			scale, scaled = s.Scale, ", as the schedule scales it,"
		}
	}
	if r.Count > bucket.MaxLogEntries || int64(r.Count)*int64(scale)/int64(bucket.Unscaled) > bucket.MaxLogEntries {
		return fmt.Errorf("a sliding_log keeps at most %d entries, and %s%s needs more; use sliding_window", bucket.MaxLogEntries, r, scaled)
	}
	return nil
}
