package lease

import "sync/atomic"

// A gate lets checks use the leases until the node leaves its region. The log takes no report
// from a node that has left, so whatever a lease admitted then would never be counted.
type gate struct {
	sealed atomic.Bool
	// inside counts those who have entered, and may yet add to what is owed.
	inside atomic.Int64
}

// Enter reports whether the leases may still be used. If so, Exit must follow their use.
func (l *Leases) Enter() bool {
	l.gate.inside.Add(1)
	if l.gate.sealed.Load() {
		l.Exit()
		return false
	}
	return true
}

// Exit ends what Enter began.
func (l *Leases) Exit() { l.gate.inside.Add(-1) }

// Seal ends the use of the leases for good, and makes all usage due.
func (l *Leases) Seal() {
	l.gate.sealed.Store(true)
	l.Leave()
}

// Settled reports whether the leases are sealed, and the log has all that they admitted.
func (l *Leases) Settled() bool {
	return l.gate.sealed.Load() && l.gate.inside.Load() == 0 && !l.Owing()
}
