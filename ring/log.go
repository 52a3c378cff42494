package ring

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// warnEvery spaces out a warning whose cause repeats several times a second.
const warnEvery = time.Minute

// mismatchLasts outlasts the pause between two attempts to join.
const mismatchLasts = 2 * streamTimeout

// keyMismatchTexts are how memberlist's log says that a peer has another key, or none. It has no
// other way to tell us. TestAnotherKeyIsRefusedWithOneWarning fails if it changes one of them.
var keyMismatchTexts = []string{
	"Decrypt packet failed",
	"no installed keys could decrypt",
	"encryption is not configured",
	"remote state is not encrypted",
}

// gossipLog takes memberlist's log. That calls every lost packet an error, so it
// all goes to the debug level but for what an operator can act on.
type gossipLog struct {
	to atomic.Pointer[slog.Logger]
	// mismatched is when a node with another secret was last met.
	mismatched atomic.Pointer[time.Time]
	// Each warning has its own throttle.
	alone, tooLong, otherSecret rate.Sometimes
}

func newGossipLog(to *slog.Logger) *gossipLog {
	l := new(gossipLog)
	l.alone.Interval, l.tooLong.Interval, l.otherSecret.Interval = warnEvery, warnEvery, warnEvery
	l.to.Store(cmp.Or(to, slog.New(slog.DiscardHandler)))
	return l
}

// SecretsDiffer reports whether gossip with some node keeps failing because that one has
// another secret, or none.
func (g *Gossip) SecretsDiffer() bool {
	last := g.log.mismatched.Load()
	return last != nil && time.Since(*last) < mismatchLasts
}

func (l *gossipLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	severity, message, _ := strings.Cut(text, " ") // as in "[WARN] memberlist: ..."
	l.to.Load().Debug(strings.TrimPrefix(message, "memberlist: "), "component", "gossip", "severity", strings.ToLower(strings.Trim(severity, "[]")))
	if slices.ContainsFunc(keyMismatchTexts, func(sign string) bool { return strings.Contains(text, sign) }) {
		l.mismatched.Store(new(time.Now()))
		l.warn(&l.otherSecret, "refused gossip with a node that has another secret, or none: give every node the same --secret-file", "detail", text)
	}
	return len(line), nil
}

func (l *gossipLog) warn(throttle *rate.Sometimes, message string, args ...any) {
	throttle.Do(func() { l.to.Load().Warn(message, args...) })
}

// close drops what memberlist's timers still say after it has shut down.
func (l *gossipLog) close() { l.to.Store(slog.New(slog.DiscardHandler)) }
