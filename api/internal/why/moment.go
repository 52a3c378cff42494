package why

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
)

// A moment is a time as someone typed it, in the zone that they meant.
type moment struct {
	time.Time
	// wholeDay says that only a date was given. The time is then its start.
	wholeDay bool
}

// maxMomentBytes is twice the longest spelling.
const maxMomentBytes = 128

var errNoMoment = errors.New(`expected a time such as "2027-01-04 14:05", "yesterday 2pm" or "14:05 Europe/Rome", or an age such as 90m`)

var (
	// timeOfDay has 14:05, 14:05:09.120 or 2pm, with what comes before and after it.
	timeOfDay = regexp.MustCompile(`^(?:(.*?)(?:[\s,]+(?:at\s+)?|[t_:]))??` +
		`(\d{1,2})(?:[:.h](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?\s*([ap]\.?m\.?)?|\s*([ap]\.?m\.?))(?:\s*([a-z+-].*))?$`)
	offset    = regexp.MustCompile(`^(?:utc|gmt)?\s*([+-])(\d{1,2})(?::?([0-5]\d))?$`)
	unixTime  = regexp.MustCompile(`^(\d{10})(?:\d{3}|\.\d+)?$`)
	ordinal   = regexp.MustCompile(`(\d)(?:st|nd|rd|th)\b`)
	weekday   = regexp.MustCompile(`^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* `)
	separator = regexp.MustCompile(`[\s,./-]+`)
)

// parseMoment reads a date, a time of day or both, an age, or Unix time. Text that names no zone is in that of now.
func parseMoment(text string, now time.Time) (moment, error) {
	if len(text) > maxMomentBytes {
		return moment{}, errNoMoment
	}
	// Fields also splits at the no-break spaces that browsers put in times.
	text = strings.ToLower(strings.Trim(strings.Join(strings.Fields(text), " "), "[]"))
	if text == "now" {
		return moment{Time: now}, nil
	}
	if age, err := policy.ParseDuration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), "ago")); err == nil {
		return moment{Time: now.Add(-age)}, nil
	}
	if m := unixTime.FindStringSubmatch(text); m != nil {
		return moment{Time: time.Unix(int64(number(m[1])), 0).In(now.Location())}, nil
	}
	day, err := parseDate(text, now)
	if !errors.Is(err, errNoMoment) {
		return moment{Time: startOf(day, now.Location()), wholeDay: true}, err
	}
	at, err := parseTime(text, now)
	return moment{Time: at}, err
}

// parseTime reads a time of day. Without a date, it is the last time that the clock showed that.
func parseTime(text string, now time.Time) (time.Time, error) {
	m := timeOfDay.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, errNoMoment
	}
	date, hours, minutes, seconds, half, zoneName := m[1], number(m[2]), number(m[3]), number(m[4]), m[5]+m[6], m[7]
	if hours > 23 || minutes > 59 || seconds > 59 || half != "" && hours > 12 {
		return time.Time{}, errors.New("a day has no such time")
	}
	if half != "" {
		hours %= 12
	}
	if strings.HasPrefix(half, "p") {
		hours += 12
	}
	if zoneName != "" {
		zone, err := zoneNamed(zoneName)
		if err != nil {
			return time.Time{}, err
		}
		now = now.In(zone)
	}
	sinceMidnight := time.Duration(hours)*time.Hour + time.Duration(minutes)*time.Minute + time.Duration(seconds)*time.Second
	if date == "" {
		date = "today"
		if dateOf(now).Add(sinceMidnight).After(onTheWall(now).Add(around)) {
			date = "yesterday"
		}
	}
	day, err := parseDate(date, now)
	if err != nil {
		return time.Time{}, err
	}
	return place(day.Add(sinceMidnight), now.Location())
}

// onTheWall returns what a clock in t's zone shows, as if that were UTC. Dates are held so too.
func onTheWall(t time.Time) time.Time {
	_, east := t.Zone()
	return t.UTC().Add(time.Duration(east) * time.Second)
}

func dateOf(t time.Time) time.Time { return onTheWall(t).Truncate(24 * time.Hour) }

func startOf(date time.Time, zone *time.Location) time.Time {
	return time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
}

// place returns when the clocks of a zone showed a time. When they change, that may be never, or twice.
func place(wall time.Time, zone *time.Location) (time.Time, error) {
	var found []time.Time
	for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
		_, east := near.In(zone).Zone()
		if t := wall.Add(-time.Duration(east) * time.Second).In(zone); onTheWall(t).Equal(wall) {
			found = append(found, t)
		}
	}
	switch found := slices.CompactFunc(found, time.Time.Equal); len(found) {
	case 0:
		return time.Time{}, fmt.Errorf("the clocks of %s skipped that time", zone)
	case 1:
		return found[0], nil
	default:
		return time.Time{}, fmt.Errorf("the clocks of %s showed that time twice: add %s or %s", zone, found[0].Format("-07:00"), found[1].Format("-07:00"))
	}
}

// parseDate reads a date. Without a year, it is the last such date up to tomorrow.
func parseDate(text string, now time.Time) (time.Time, error) {
	today := dateOf(now)
	text = strings.TrimSpace(separator.ReplaceAllString(ordinal.ReplaceAllString(text, "$1"), " "))
	for back := range 8 {
		day := today.AddDate(0, 0, -back)
		name := strings.ToLower(day.Weekday().String())
		if text == name || text == name[:3] || text == "today" || text == "yesterday" && back == 1 {
			return day, nil
		}
	}
	text = weekday.ReplaceAllString(text, "")
	var readings []time.Time
	for _, layout := range []string{
		"2006 1 2", "20060102", "2 1 2006", "1 2 2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006",
		"2 Jan", "2 January", "Jan 2", "January 2",
	} {
		day, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if day.Year() == 0 {
			day = day.AddDate(today.Year(), 0, 0)
			if day.After(today.AddDate(0, 0, 1)) {
				day = day.AddDate(-1, 0, 0)
			}
		}
		readings = append(readings, day)
	}
	switch readings := slices.CompactFunc(readings, time.Time.Equal); len(readings) {
	case 0:
		return time.Time{}, errNoMoment
	case 1:
		return readings[0], nil
	default:
		return time.Time{}, fmt.Errorf("that date can be read in two ways: write %s or %s", readings[0].Format(time.DateOnly), readings[1].Format(time.DateOnly))
	}
}

// zoneNamed reads a zone's IANA name, or an offset.
func zoneNamed(name string) (*time.Location, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "z" || name == "utc" || name == "gmt" {
		return time.UTC, nil
	}
	if m := offset.FindStringSubmatch(name); m != nil && number(m[2]) <= 14 {
		hours, minutes := number(m[2]), number(m[3])
		east := number(m[1]+"1") * (hours*3600 + minutes*60)
		return time.FixedZone(fmt.Sprintf("UTC%s%02d:%02d", m[1], hours, minutes), east), nil
	}
	// An abbreviation is refused even if it is a zone's name: in July, EST is not New York's time.
	if zone := policy.Zone(strings.ReplaceAll(name, " ", "_")); zone != nil && strings.Contains(name, "/") {
		return zone, nil
	}
	return nil, fmt.Errorf("%.40q is not a clear time zone: give one such as Europe/Rome, UTC or +01:00", name)
}

// number reads digits that a pattern has matched, or zero for none.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
