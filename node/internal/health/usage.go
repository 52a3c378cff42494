package health

import (
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/problem"
)

// usageProblems names the limits that have no room for the usage of more subjects.
func usageProblems(m *state.Machine) (all problem.List) {
	meters := m.View().Meters
	if len(meters) == 0 {
		return nil
	}
	census := m.UsageCensus()
	for _, id := range slices.Sorted(maps.Keys(meters)) {
		if meter := meters[id]; census[id].Full && meter.Ended == 0 {
			all.Add("usage "+meter.Name, "limit %q keeps the usage of %d subjects, and has room for about %d: new subjects are still limited, "+
				"but may have no rows, and an export gives only their sum; count by something coarser, or shorten usage.keep",
				meter.Name, census[id].Subjects, usage.MaxSubjects)
		}
	}
	return all
}
