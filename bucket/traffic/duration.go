package traffic

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic/internal/logformat"
)

// durationPart is the field or column that says how long a request lasted.
const durationPart = "duration_ms"

// maxDuration is the longest that a request may last, which is the longest reservation.
const maxDuration = bucket.MaxTTL

// ambiguousComma could be a thousand times as much.
var ambiguousComma = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)

// durationValue sums durations. Each is a number of ticks, or has its own unit, as in 1.5s.
func durationValue(tick time.Duration, texts ...string) (total time.Duration, _ error) {
	for _, text := range texts {
		if ambiguousComma.MatchString(text) {
			return 0, fmt.Errorf("the comma in %q could mark thousands or decimals; write the number without it", text)
		}
		nanos, err := nanoseconds(tick, text)
		if err != nil || math.IsNaN(nanos) || nanos < 0 || nanos > float64(maxDuration-total) {
			return 0, fmt.Errorf("expected a duration from 0 to a day, such as 250 or 1.5s, found %.40q", text)
		}
		total += time.Duration(math.Round(nanos))
	}
	return total, nil
}

func nanoseconds(tick time.Duration, text string) (float64, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	text = strings.Replace(text, ",", ".", 1)
	ticks, err := strconv.ParseFloat(text, 64)
	if !errors.Is(err, strconv.ErrSyntax) {
		return ticks * float64(tick), err
	}
	d, err := time.ParseDuration(text)
	return float64(d), err
}

// readTiming takes the request's duration from its log, if the user asked for that.
func (s *stream) readTiming(e *logformat.Entry) (err error) {
	if !s.logDurations {
		return nil
	}
	timing := e.Timing()
	if timing.Text == "" || timing.Text == "-1" { // A proxy writes -1 where it does not know.
		return nil
	}
	s.Duration, err = durationValue(timing.Tick, timing.Text)
	if err != nil {
		return bucket.Invalid("duration", "%v", err)
	}
	if timing.StampsEnd {
		s.beforeStamp = s.Duration
	}
	return nil
}

// usesDurationName reports whether a policy has an attribute or a unit of that name, whose column it then is.
func usesDurationName(p *policy.Policy) bool {
	isUnit := func(l *bucket.Limit) bool { return slices.Contains(l.UnitNames(), durationPart) }
	return slices.Contains(p.Attributes(), durationPart) || slices.ContainsFunc(p.Limits, isUnit)
}
