package cluster

import (
	"fmt"
	"time"
)

// Limit is a token bucket that refills by Count in each Period.
type Limit struct {
	Name   string // also that of the attribute by which Varco counts
	Count  int64
	Period time.Duration
	Burst  int64
	// Allowance is Varco's, as its policy spells it. Empty is the default.
	Allowance string
	// Home is the region that counts it for all, if any.
	Home string
	// Unit is what Varco counts, if not checks. Only such a limit holds units for a reservation.
	Unit string
	// Log makes it a sliding log of Count in each Period, with no Burst. Only Varco has one.
	Log bool
	// Slots makes it a concurrency limit of Count, with no Period. Only Varco has one.
	Slots bool
	// Fair makes it one bucket that the subjects share as tenants. Only Varco has one.
	Fair bool
}

// Audit is a limit that every cluster has beside its own: one small enough to run
// out of, and too slow to refill.
var Audit = Limit{Name: "audit", Count: 5, Period: 24 * time.Hour, Burst: 5}

// Refill returns the whole units that a bucket earns in d.
func (l Limit) Refill(d time.Duration) int64 {
	return int64(float64(l.Count) * float64(d) / float64(l.Period))
}

// yaml returns l as an entry of Varco's policy.
func (l Limit) yaml() string {
	if l.Slots {
		return fmt.Sprintf("  - {name: %s, per: %[1]s, algorithm: concurrency, max: %d}\n", l.Name, l.Count)
	}
	entry := fmt.Sprintf("  - name: %s\n    rate: %d/%.0fs\n", l.Name, l.Count, l.Period.Seconds())
	if l.Fair {
		entry += fmt.Sprintf("    match: {%s: \"*\"}\n    fair: {by: %[1]s}\n", l.Name)
	} else {
		entry += "    per: " + l.Name + "\n"
	}
	if l.Log {
		entry += "    algorithm: sliding_log\n"
	} else {
		entry += fmt.Sprintf("    burst: %d\n", l.Burst)
	}
	if l.Unit != "" {
		entry += "    unit: " + l.Unit + "\n"
	}
	if l.Allowance != "" {
		entry += "    allowance: " + l.Allowance + "\n"
	}
	if l.Home != "" {
		entry += "    home: " + l.Home + "\n"
	}
	return entry
}
