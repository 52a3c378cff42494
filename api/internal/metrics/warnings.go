package metrics

import "github.com/varco-limiter/varco/node"

// warnings is the same on every node of a region.
func (s scrape) warnings(n *node.Node) {
	w := n.Warnings()
	s.counter("varco_warnings_fired_total", "Warnings that the thresholds of notify have made.")(float64(w.Fired))
	s.counter("varco_warnings_expired_total", "Warnings that were given up after three days in the queue.")(float64(w.Expired))
	s.gauge("varco_warnings_waiting", "Warnings that some channel has yet to deliver.")(float64(w.Waiting))
	s.gauge("varco_warnings_oldest_seconds", "How long the oldest of those has waited.")(w.Oldest.Seconds())
	s.gauge("varco_warnings_room", "How many more warnings can fire before new ones are held back.")(float64(w.Room))
	attempts := s.counter("varco_warning_attempts_total", "Attempts to deliver a warning.", "channel", "outcome")
	for _, c := range w.Channels {
		attempts(float64(c.Delivered), string(c.Name), "delivered")
		attempts(float64(c.Failed), string(c.Name), "failed")
	}
}
