package ring

import (
	"log/slog"
	"strings"
	"sync"
	"time"
)

// warnEvery spaces out a warning whose cause repeats several times a second.
const warnEvery = time.Minute

// mismatchLasts outlasts the pause between two attempts to join.
const mismatchLasts = 2 * streamTimeout

// secretTrouble is how memberlist says that a peer has another key, or none.
var secretTrouble = []string{
	"Decrypt packet failed",
	"no installed keys could decrypt",
	"encryption is not configured",
	"remote state is not encrypted",
}

// journal takes memberlist's log. That calls every lost packet an error, so it
// all goes to the debug level but for what an operator can act on.
type journal struct {
	mu     sync.Mutex
	log    *slog.Logger
	warned map[string]time.Time
	// mismatched is when a node with another secret was last met.
	mismatched time.Time
}

// SecretsDiffer reports whether gossip with some node keeps failing because that one has
// another secret, or none.
func (g *Gossip) SecretsDiffer() bool {
	g.journal.mu.Lock()
	defer g.journal.mu.Unlock()
	return time.Since(g.journal.mismatched) < mismatchLasts
}

func (j *journal) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	severity, message, _ := strings.Cut(text, " ") // as in "[WARN] memberlist: ..."
	j.logger().Debug(strings.TrimPrefix(message, "memberlist: "), "component", "gossip", "severity", strings.ToLower(strings.Trim(severity, "[]")))
	for _, sign := range secretTrouble {
		if strings.Contains(strings.ToLower(text), strings.ToLower(sign)) {
			j.mu.Lock()
			j.mismatched = time.Now()
			j.mu.Unlock()
			j.warn("refused gossip with a node that has another secret, or none: give every node the same --secret-file", "detail", text)
			break
		}
	}
	return len(line), nil
}

// warn logs each message at most once in warnEvery.
func (j *journal) warn(message string, args ...any) {
	j.mu.Lock()
	last, seen := j.warned[message]
	due := !seen || time.Since(last) >= warnEvery
	if due {
		j.warned[message] = time.Now()
	}
	j.mu.Unlock()
	if due {
		j.logger().Warn(message, args...)
	}
}

func (j *journal) logger() *slog.Logger {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log
}

// close drops what memberlist's timers still say after it has shut down.
func (j *journal) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.log = slog.New(slog.DiscardHandler)
}
