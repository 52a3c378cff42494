package tenants

import (
	"fmt"
	"math"
	"time"
)

// The targets.
const (
	MinUsed       = 0.97
	MinModest     = 0.98
	MinJain       = 0.99
	MaxBatchCosts = 0.05
)

// Got is what one tenant asked for and was given.
type Got struct {
	Calls, Passed, Tokens int64
	// Held is how long its reservations lasted, added up.
	Held time.Duration
}

// Result has a Got for each of the case's tenants.
type Result struct {
	Case     Case
	Measured time.Duration
	Got      []Got
}

// part returns a tenant's part of the rate, or of the slots.
func (r *Result) part(tenant int) float64 {
	if r.Case.Slots > 0 {
		return r.Got[tenant].Held.Seconds() / (float64(r.Case.Slots) * r.Measured.Seconds())
	}
	return float64(r.Got[tenant].Tokens) / (float64(r.Case.Rate) * r.Measured.Seconds())
}

// Used returns the part of the rate, or of the slots, that all tenants had.
func (r *Result) Used() (used float64) {
	for i := range r.Got {
		used += r.part(i)
	}
	return used
}

// Interactive is Used without the batch work.
func (r *Result) Interactive() (used float64) {
	for i, t := range r.Case.Tenants {
		if t.Role != Batch {
			used += r.part(i)
		}
	}
	return used
}

// Modest returns the part of the modest tenants' calls that passed, or NaN if there are none.
func (r *Result) Modest() float64 {
	var calls, passed float64
	for i, t := range r.Case.Tenants {
		if t.Role == Modest {
			calls += float64(r.Got[i].Calls)
			passed += float64(r.Got[i].Passed)
		}
	}
	return passed / calls
}

// Jain returns Jain's index of what the greedy tenants got for each unit of weight: 1 if all got the
// same, and 1/n if one got everything. Where there are none it is that of the batch work.
func (r *Result) Jain() float64 {
	for _, role := range []Role{Greedy, Batch} {
		var n, sum, squares float64
		for i, t := range r.Case.Tenants {
			if t.Role == role {
				x := r.part(i) / float64(t.Weight)
				n, sum, squares = n+1, sum+x, squares+x*x
			}
		}
		if n > 0 {
			return sum * sum / (n * squares)
		}
	}
	return math.NaN()
}

// Misses says which targets r falls short of.
func (r *Result) Misses() (misses []string) {
	atLeast := func(what string, got, least float64) {
		if got < least {
			misses = append(misses, fmt.Sprintf("%s is %.4f, under %v", what, got, least))
		}
	}
	atLeast("the part that was used", r.Used(), MinUsed)
	atLeast("the part of the modest calls that passed", r.Modest(), MinModest)
	atLeast("Jain's index", r.Jain(), MinJain)
	return misses
}

func (r *Result) String() string {
	return fmt.Sprintf("%s: used %.4f, modest passed %.4f, Jain %.4f", r.Case.Name, r.Used(), r.Modest(), r.Jain())
}
