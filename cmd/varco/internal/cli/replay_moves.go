package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/varco-limiter/varco/bucket/replay"
)

// listedMoves is how many of a limit's changes a replay prints. Its JSON has more.
const listedMoves = 20

// printMoves prints what demand did to the limits' rates in a replay.
func printMoves(w io.Writer, limits []replay.LimitSummary) {
	for _, l := range limits {
		a := l.Adaptive
		if a == nil {
			continue
		}
		fmt.Fprintln(w)
		if a.Count == 0 {
			say(w, "Demand never moved the rate of %s.", l.Name)
			continue
		}
		var t table
		t.row("RATE OF "+l.Name, "FROM", "CAUSE", "REASON")
		for _, m := range a.Moves[:min(a.Count, listedMoves)] {
			t.row(m.Rate, m.At.Format(time.RFC3339), watchedLabel(string(m.Cause), a.Watch), m.Reason)
		}
		t.print(w)
		if a.Count > listedMoves {
			say(w, "and %d more; the scale went from x%g to x%g", a.Count-listedMoves, a.Lowest, a.Highest)
		}
	}
}

func watchedLabel(cause string, watched bool) string {
	if watched {
		return cause + " (watched)"
	}
	return cause
}
