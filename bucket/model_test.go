package bucket_test

import (
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// model is a limit as its definition reads. It keeps every charge for ever, and works out
// from all of them, in exact fractions, what counts at a time.
type model struct {
	algorithm       bucket.Algorithm
	count, capacity int64
	period          time.Duration
	charges         []charge
	holds           map[bucket.HoldID]charge // at is the deadline
}

type charge struct {
	at    bucket.Instant
	units *big.Rat
}

func whole(n int64) *big.Rat { return big.NewRat(n, 1) }

func (m *model) clone() *model {
	c := *m
	c.charges, c.holds = slices.Clone(m.charges), maps.Clone(m.holds)
	return &c
}

// used counts a hold that has run out as a charge at its deadline.
func (m *model) used(now bucket.Instant) *big.Rat {
	all := slices.Clone(m.charges)
	for _, h := range m.holds {
		if h.at <= now {
			all = append(all, h)
		}
	}
	slices.SortStableFunc(all, func(a, b charge) int { return int(a.at - b.at) })

	used, period := new(big.Rat), int64(m.period)
	var windowEnds bucket.Instant
	for i, c := range all {
		windows := int64(now)/period - int64(c.at)/period
		switch a := m.algorithm; {
		case a.Refills():
			until := now
			if i+1 < len(all) {
				until = all[i+1].at
			}
			refill := new(big.Rat).Mul(big.NewRat(m.count, period), whole(int64(until-c.at)))
			used.Add(used, c.units).Sub(used, refill)
			if used.Sign() < 0 {
				used.SetInt64(0)
			}
		case a == bucket.SlidingLog && now.Sub(c.at) < m.period,
			(a == bucket.FixedWindow || a == bucket.SlidingWindow) && windows == 0:
			used.Add(used, c.units)
		case a == bucket.SlidingWindow && windows == 1:
			used.Add(used, new(big.Rat).Mul(c.units, big.NewRat(period-int64(now)%period, period)))
		case a == bucket.AnchoredWindow:
			if c.at >= windowEnds && c.units.Sign() > 0 {
				windowEnds = c.at.Add(m.period)
			}
			if now < windowEnds {
				used.Add(used, c.units)
			}
		case a > bucket.AnchoredWindow:
			panic("the model has no definition of " + a.String())
		}
	}
	return used
}

// room is what is neither used nor held, and may be a fraction or negative.
func (m *model) room(now bucket.Instant) *big.Rat {
	room := new(big.Rat).Sub(whole(m.capacity), m.used(now))
	for _, h := range m.holds {
		if h.at > now {
			room.Sub(room, h.units)
		}
	}
	return room
}

func (m *model) available(now bucket.Instant) int64 {
	room := m.room(now)
	return new(big.Int).Div(room.Num(), room.Denom()).Int64()
}

func (m *model) charge(now bucket.Instant, n int64) {
	m.charges = append(m.charges, charge{now, whole(n)})
}

func (m *model) settle(now bucket.Instant, id bucket.HoldID, used int64) bool {
	if h, ok := m.holds[id]; !ok || h.at <= now {
		return false
	}
	delete(m.holds, id)
	m.charge(now, used)
	return true
}

// lose charges an allowance, down to empty at most. Only a bucket that refills can be
// charged a fraction.
func (m *model) lose(now bucket.Instant, allowance int64) {
	room := new(big.Rat).Sub(whole(m.capacity), m.used(now))
	if !m.algorithm.Refills() {
		room.SetInt(new(big.Int).Div(room.Num(), room.Denom()))
	}
	if room.Cmp(whole(allowance)) > 0 {
		room = whole(allowance)
	}
	if room.Sign() > 0 {
		m.charges = append(m.charges, charge{now, room})
	}
}
