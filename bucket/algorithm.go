package bucket

// Algorithm is how a limit counts.
type Algorithm uint8

// The algorithms. A new one goes last, since programs may have kept these numbers.
const (
	TokenBucket Algorithm = iota
	LeakyBucket
	FixedWindow
	SlidingLog
	SlidingWindow
	Concurrency
	AnchoredWindow
)

// algorithms has all that the rest of Varco needs to know of each. One without any trait is
// treated as a window: it has a rate and no burst, and a count for each period.
var algorithms = [...]struct {
	// name is what a policy calls it. It is part of a limit's ID, so it can never change.
	name    string
	counter counter
	// refills says that units come back continuously, so that the burst is apart from the rate.
	refills bool
	// aligned says that its windows have edges on the clock of the limit's time zone.
	aligned bool
	// delays says that an admission comes with the time that its caller should wait.
	delays bool
	// blocks says that a unit counts the same whichever moment of a second it is spent in, so
	// that others may spend its units ahead of time.
	blocks bool
	// apart says that when a unit comes back depends on no other unit.
	apart bool
	// logged says that every admission is committed before its answer, so there is no allowance.
	logged bool
}{
	TokenBucket:    {name: "token_bucket", counter: tokens{}, refills: true, blocks: true},
	LeakyBucket:    {name: "leaky_bucket", counter: tokens{}, refills: true, delays: true},
	FixedWindow:    {name: "fixed_window", counter: fixedWindow{}, aligned: true, blocks: true},
	SlidingLog:     {name: "sliding_log", counter: slidingLog{}, apart: true},
	SlidingWindow:  {name: "sliding_window", counter: slidingWindow{}, aligned: true, blocks: true},
	Concurrency:    {name: "concurrency", counter: slots{}, apart: true, logged: true},
	AnchoredWindow: {name: "anchored_window", counter: anchoredWindow{}, logged: true},
}

// Algorithms returns them all, in order.
func Algorithms() (all []Algorithm) {
	for a := range algorithms {
		all = append(all, Algorithm(a))
	}
	return all
}

// String returns the name that a policy uses.
func (a Algorithm) String() string { return algorithms[a].name }

// Refills reports whether a gives units back continuously, and so has a burst
// that is separate from its rate.
func (a Algorithm) Refills() bool { return algorithms[a].refills }

// Aligned reports whether a's windows have edges on the clock of the limit's time zone.
func (a Algorithm) Aligned() bool { return algorithms[a].aligned }

// Delays reports whether a tells an admitted caller how long to wait.
func (a Algorithm) Delays() bool { return algorithms[a].delays }

// HasAllowance reports whether an owner may admit anything under a that the log does not show yet.
func (a Algorithm) HasAllowance() bool { return !algorithms[a].logged }

func (r *Rule) counter() counter { return algorithms[r.Limit.Algorithm].counter }
