package metrics

import "github.com/varco-limiter/varco/node"

// adaptive is the same on every node of a limit's region.
func (s scrape) adaptive(n *node.Node) {
	var (
		state    = s.gauge("varco_adaptive_state", "Whether an adaptive limit is in each state.", "limit", "state")
		scale    = s.gauge("varco_adaptive_scale", "What demand multiplies its rate by, or would if it is only watched.", "limit")
		changes  = s.counter("varco_adaptive_changes_total", "Changes of that scale.", "limit")
		demand   = s.gauge("varco_adaptive_demand", "Units a second that its subjects ask for, without the heaviest.", "limit", "series")
		subjects = s.gauge("varco_adaptive_subjects", "Its subjects in the last step.", "limit", "outcome")
	)
	for _, a := range n.Adaptive() {
		name, m := a.Limit.Name, a.Model
		for _, each := range node.AdaptiveStates {
			state(truth(a.State() == each), name, string(each))
		}
		if m == nil {
			continue
		}
		scale(a.Scale.Factor(), name)
		changes(float64(a.Moves), name)
		subjects(m.Last.Subjects-m.Last.Denied, name, "within")
		subjects(m.Last.Denied, name, "ran_out")
		seconds := m.Every.Seconds()
		demand(m.Last.Units/seconds, name, "measured")
		demand(m.Usual/seconds, name, "usual")
		if f := m.Forecast; f != nil {
			demand(f.Low/seconds, name, "forecast_low")
			demand(f.Expected/seconds, name, "forecast")
			demand(f.High/seconds, name, "forecast_high")
		}
	}
}
