package warning

import "github.com/varco-limiter/varco/bucket"

// Use is how a subject stands in one window, by its usage and not by its bucket. So nothing that a
// lost node, an unreturned block or an expired hold cost the bucket is in it.
type Use struct {
	// Used includes what came from credit.
	Used bucket.Units
	// Capacity is that of the subject's rule, without credit. It is zero for an unlimited one.
	Capacity bucket.Units
	// Refused is the cost of a check that was denied for lack of units, or zero.
	Refused bucket.Units
}

// NearlyAll is how much a subject must have used before a denial says that it has run out. Below
// that, the check was large, and smaller ones still pass.
const NearlyAll bucket.Percent = 90

// Reaches reports whether u is at or past a threshold.
//
// Where costs vary, as with money, a quota is never used to its last unit: the check that would
// pass it is denied. Such a denial counts as using all of it, but only if Used alone explains it.
func (u Use) Reaches(threshold bucket.Percent) bool {
	if u.Capacity <= 0 {
		return false
	}
	ranOut := u.Refused > 0 && u.Refused > u.Capacity-u.Used && NearlyAll.ReachedBy(u.Used, u.Capacity)
	return threshold.ReachedBy(u.Used, u.Capacity) || ranOut && threshold <= 100
}
