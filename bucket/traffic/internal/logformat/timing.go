package logformat

import (
	"strings"
	"time"
)

// Timing is how long a log says that a request lasted.
type Timing struct {
	// Text is a number of ticks. It is empty if the line does not say.
	Text string
	Tick time.Duration
	// StampsEnd says that the line's time is when the request ended.
	StampsEnd bool
}

// Timing returns what the line says of that.
func (e *Entry) Timing() Timing {
	for _, t := range [...]Timing{
		{e[millisAfter], time.Millisecond, false},
		{e[nanosAfter], time.Nanosecond, false},
		{e[secondsBefore], time.Second, true},
		{e[millisBefore], time.Millisecond, true},
	} {
		if t.Text != "" {
			return t
		}
	}
	return Timing{}
}

// setTimers takes the last of HAProxy's timers, which is the whole request's.
func setTimers(e *Entry, text string) {
	e.fill(millisAfter, text[strings.LastIndexByte(text, '/')+1:])
}
