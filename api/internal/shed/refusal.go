package shed

import (
	"errors"
	"sync"
	"time"
)

const (
	// ShortestDelay is how long a refused caller is asked to stay away, at least. HTTP can name no less.
	ShortestDelay Refusal = 1
	// LongestDelay bounds how long a node that has recovered goes without its callers.
	LongestDelay Refusal = 8

	// returnsApart spaces the returns of large batches. Refusing one takes about 0.1 ms, most of it
	// to read the request, so 400 a second take a twenty-fifth of a core.
	returnsApart = time.Second / 400
)

// ErrOverloaded is what every Refusal is.
var ErrOverloaded = errors.New("this node is overloaded, and counted nothing of this call: try another, or wait")

// A Refusal is the error of a call that was shed. Its value is the seconds to stay away for.
type Refusal uint8

func (Refusal) Error() string { return ErrOverloaded.Error() }
func (Refusal) Unwrap() error { return ErrOverloaded }

// Delay returns how long the caller is asked to stay away.
func (r Refusal) Delay() time.Duration { return time.Duration(r) * time.Second }

// Each returns f of every Refusal, at its index. A front end encodes its refusals once with it, because
// one must cost far less than the work that it spares.
func Each[T any](f func(Refusal) T) (all [LongestDelay + 1]T) {
	for r := ShortestDelay; r <= LongestDelay; r++ {
		all[r] = f(r)
	}
	return all
}

// A timetable gives each refused caller the next free time to come back. With one delay for all,
// the refusals of a large enough crowd would take the whole node.
type timetable struct {
	mu   sync.Mutex
	free time.Time
}

func (t *timetable) book(now time.Time) Refusal {
	t.mu.Lock()
	defer t.mu.Unlock()
	wait := min(max(t.free.Sub(now), ShortestDelay.Delay()), LongestDelay.Delay())
	t.free = now.Add(wait + returnsApart)
	return Refusal(wait.Round(time.Second) / time.Second)
}
