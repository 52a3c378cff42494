package tenants

import (
	"fmt"
	"slices"
	"time"
)

const ms = time.Millisecond

// Tokens returns the cases on a token bucket of 10,000 units a second, with a burst of one second.
// With lasts set, each call is a reservation.
func Tokens(name string, lasts time.Duration) []Case {
	const rate = 10_000
	// Each greedy tenant asks for several times its share, by a size and a tempo of its own.
	sizes := []int64{100, 20, 60, 150, 10, 40, 200}
	appetites := []float64{3, 2, 8, 4, 2.5}
	return table(Case{Name: name, Rate: rate, Burst: rate, Lasts: lasts}, func(t *Tenant, i int, share float64) {
		appetite := appetites[i%len(appetites)]
		t.Size = sizes[i%len(sizes)]
		if t.Role == Modest {
			appetite, t.Size = 0.5, min(int64(rate*share/40), 100)
		}
		t.Every = time.Duration(float64(t.Size) / (appetite * share * rate) * float64(time.Second))
	})
}

// Requests returns the cases on a token bucket of ten calls a second.
func Requests(name string, burst int64) []Case {
	const rate = 10
	appetites := []float64{3, 2, 8, 4, 2.5}
	return table(Case{Name: name, Rate: rate, Burst: burst}, func(t *Tenant, i int, share float64) {
		appetite := appetites[i%len(appetites)]
		if t.Role == Modest {
			appetite = 0.5
		}
		t.Size, t.Every = 1, time.Duration(float64(time.Second)/(appetite*share*rate))
	})
}

// Slots returns the cases on a concurrency limit of 200 slots, whose calls last two seconds or so.
func Slots(name string) []Case { return SlotsOf(name, 200) }

// SlotsOf is Slots with any number of them.
func SlotsOf(name string, slots int64) []Case {
	const lasts = 2 * time.Second
	appetites := []float64{4, 6, 10, 5, 8}
	return table(Case{Name: name, Slots: slots, Lasts: lasts}, func(t *Tenant, i int, share float64) {
		appetite := appetites[i%len(appetites)]
		if t.Role == Modest {
			appetite = 0.5
		}
		t.Size, t.Every = 1, time.Duration(float64(lasts)/(appetite*share*float64(slots)))
	})
}

// table returns one tenant alone, and a modest one beside 1, 3 and 20 greedy ones. Every third of
// those has a weight of 3. shape gives the i'th its habits, from its share of the limit.
func table(limit Case, shape func(t *Tenant, i int, share float64)) (cases []Case) {
	for _, greedy := range []int{0, 1, 3, 20} {
		c := limit
		c.Name = fmt.Sprintf("%s-%d", limit.Name, greedy)
		c.Tenants = []Tenant{{Name: "modest", Weight: 1, Role: Modest}}
		if greedy == 0 {
			c.Name, c.Tenants[0] = limit.Name+"-alone", Tenant{Name: "alone", Weight: 1}
		}
		weights := 1
		for i := range greedy {
			t := Tenant{Name: fmt.Sprint("greedy", i), Weight: []int{1, 1, 3}[i%3]}
			c.Tenants, weights = append(c.Tenants, t), weights+t.Weight
		}
		for i := range c.Tenants {
			shape(&c.Tenants[i], i, float64(c.Tenants[i].Weight)/float64(weights))
		}
		cases = append(cases, c)
	}
	return cases
}

// Waiting returns c with every n'th of its tenants waiting for its calls, unless it is modest: with
// n = 1 all of them, and with n = 2 a mix.
func (c Case) Waiting(n int) Case {
	c.Name, c.Tenants = fmt.Sprintf("%s-wait%d", c.Name, n), slices.Clone(c.Tenants)
	weights := 0
	for _, t := range c.Tenants {
		weights += t.Weight
	}
	for i := range c.Tenants {
		t := &c.Tenants[i]
		if t.Role == Modest || (len(c.Tenants)-1-i)%n != 0 {
			continue
		}
		// Enough to hold twice its share at once, and more for some than for others.
		atOnce := float64(c.Slots) + float64(c.Rate)*c.Lasts.Seconds()/float64(t.Size)
		t.Workers = 6 + 3*(i%3) + int(2*atOnce*float64(t.Weight)/float64(weights))
		t.Every = ms
	}
	return c
}

// Interactive returns a token bucket whose callers ask for 40% of the rate, in calls so large that
// they need its burst.
func Interactive(name string) Case {
	return Case{Name: name, Rate: 10_000, Burst: 10_000, Tenants: []Tenant{
		{Name: "chat", Weight: 1, Role: Modest, Size: 400, Every: 200 * ms},
		{Name: "search", Weight: 1, Role: Modest, Size: 100, Every: 50 * ms},
	}}
}

// WithBatch returns c with batch work beside its tenants, enough to use up the limit many times.
func (c Case) WithBatch() Case {
	c.Name += "-batch"
	c.Tenants = append(slices.Clone(c.Tenants),
		Tenant{Name: "nightly", Weight: 1, Role: Batch, Size: 50, Every: 2 * ms},
		Tenant{Name: "backfill", Weight: 1, Role: Batch, Size: 80, Every: 3 * ms})
	return c
}
