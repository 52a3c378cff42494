package bucket

// Level is the part of a bucket that every algorithm has. It holds no pointer,
// so tables of it cost the garbage collector nothing.
type Level struct {
	// At is the time that the rest is true of. It never runs backwards, and is
	// zero in a bucket that nobody has touched.
	At   Instant
	Used Units
	// Rest is the algorithm's own: the progress towards the next token, the end of a fixed window, or the
	// previous window's count.
	Rest int64
	// Rate and Under are the rule that the bucket runs by until something moves it.
	Rate  Rate
	Under Mark
}

// Tally is one count: a Level, and the entries if it is a sliding log.
type Tally struct {
	Level
	// Log is a sliding log's entries, oldest first.
	Log []Entry
}

// A counter is one algorithm. It knows how units come back; capacity, holds,
// credit, losses and leases are the same for all, and are Bucket's.
//
// Tallies go in and out by value, so that a decision allocates nothing. A
// counter may append to a Log, and never writes within one.
type counter interface {
	// elapse moves t to a later time, at its own rate.
	elapse(t Tally, r *Rule, to Instant) Tally
	// retune makes t run at rate from now on. What was used stays used.
	retune(t Tally, r *Rule, rate Rate) Tally
	// used is how many units count, rounded up.
	used(t Tally, r *Rule) Units
	// add charges n units at t.At, or refunds them down to none used. t has been through elapse and
	// retune, so it has its time and its rate.
	add(t Tally, n Units) Tally
	// dropOldest takes out the n units that would stop counting first.
	dropOldest(t Tally, r *Rule, n Units) Tally
	// merge adds u, which has the same time and rate, to t.
	merge(t, u Tally) Tally
	// shift moves the times that t keeps in Rest or Log later. Its At has been moved already.
	shift(t Tally, r *Rule, by Instant) Tally
	// until is when used first falls to most, which is not negative.
	until(t Tally, r *Rule, most Units) Instant
}
