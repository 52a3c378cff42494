package traffic

import (
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/bucket/sheet"
)

// DateOrder says which of the first two numbers in 01/02/2027 is the day.
type DateOrder uint8

// The orders. Without one, a date of that form is refused.
const (
	NoDateOrder = DateOrder(sheet.NoDateOrder)
	DayFirst    = DateOrder(sheet.DayFirst)
	MonthFirst  = DateOrder(sheet.MonthFirst)
)

// A clock reads one file's times, and follows them through the end of summer time.
type clock struct {
	spellings *sheet.Clock
	course    course
}

func newClock(zone *time.Location, order DateOrder) clock {
	return clock{spellings: sheet.NewClock(zone, sheet.DateOrder(order))}
}

func (c *clock) parse(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, errors.New("is missing; name its column with --column time=COLUMN")
	}
	stamp, local, err := c.spellings.Time(text)
	switch {
	case errors.Is(err, sheet.ErrNoTime):
		return stamp, fmt.Errorf("expected a date with a time of day, such as %s, or a Unix time; found %.40q", exampleTime, text)
	case local:
		return c.course.place(stamp), nil
	}
	return stamp, err
}
