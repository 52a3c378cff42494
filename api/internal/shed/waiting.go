package shed

// MaxWaiting is how many checks that one node has received may wait for their turns. A request counts
// as all of its checks, or as one for each KiB if that is more.
const MaxWaiting = 20_000

// Waiting returns how much of MaxWaiting is taken.
func (l *Load) Waiting() int64 { return l.waiting.Load() }

// Transfer returns a ticket that takes t's place. Leaving t then does nothing.
func (t *Ticket) Transfer() Ticket {
	next := *t
	t.weight = 0
	return next
}

// Wait takes a call that is about to sleep out of the load, and reports whether there was room for it
// among those that wait. If so, the call ends with leave.
func (t *Ticket) Wait() (leave func(), ok bool) {
	load, checks := t.load, t.weight-callWeight
	if load.waiting.Add(checks) > MaxWaiting {
		load.waiting.Add(-checks)
		return nil, false
	}
	t.Leave()
	t.weight = 0
	return func() { load.waiting.Add(-checks) }, true
}
