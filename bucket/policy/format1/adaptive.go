package format1

import (
	"math/big"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// turnedOff reports whether a key that takes a map or a flag is left out or false.
func (n *node) turnedOff() bool { return n == nil || n.kind == scalar && !n.flag() }

func (l *draft) requireMovable(n *node) {
	n.require(l.refills() && !l.CallerRate, "a refill that the policy sets")
}

func (l *draft) adaptive(n *node, rate compiled.Rate) compiled.Adaptive {
	if n.turnedOff() {
		return compiled.Adaptive{}
	}
	l.requireMovable(n)
	fs := n.fields("min max confidence every few watch")
	l.tunings = append(l.tunings, fs)
	a := compiled.Adaptive{Min: rate, Max: rate}
	if fs["min"] != nil {
		a.Min = fs["min"].rate(&l.Limit)
	}
	if fs["max"] != nil {
		a.Max = fs["max"].rate(&l.Limit)
	}
	n.require((fs["min"] != nil || fs["max"] != nil) && rate.Count > 0 && a.Min.Count > 0, "a min or a max, and rates above zero")
	// Both ends are rounded towards the rate.
	low, exact := scaleOf(a.Min, rate)
	if !exact {
		low++
	}
	a.Low = max(low, 1)
	a.High, _ = scaleOf(a.Max, rate)
	n.require(a.Low <= unscaled && unscaled <= a.High, "a rate from the min to the max")
	return a
}

// scaleOf returns r as a scale of base, rounded down.
func scaleOf(r, base compiled.Rate) (scale bucket.Scale, exact bool) {
	ratio := big.NewRat(int64(r.Count)*unscaled, int64(r.Period))
	ratio.Quo(ratio, big.NewRat(int64(base.Count), int64(base.Period)))
	if ratio.Cmp(big.NewRat(maxScale, 1)) > 0 {
		return maxScale, true
	}
	return bucket.Scale(new(big.Int).Quo(ratio.Num(), ratio.Denom()).Int64()), ratio.IsInt()
}

// tuning reads what holds for all of a limit's rules, wherever it was set.
func (l *draft) tuning() *compiled.Tuning {
	if l.tunings == nil {
		return nil
	}
	stated := func(key string) (first *node) {
		for _, fs := range l.tunings {
			if first == nil {
				first = fs[key]
			}
			fs[key].require(fs[key] == nil || fs[key].raw == first.raw, "one "+key+" for the whole limit")
		}
		return first
	}
	every := stated("every")
	t := &compiled.Tuning{
		Confidence: stated("confidence").confidence(),
		Every:      every.duration(10*time.Second, time.Second, time.Hour),
		Few:        int(stated("few").whole(10, 1, 100_000)),
		Watch:      stated("watch").flag(),
	}
	every.require(t.Every%time.Second == 0 && time.Hour%t.Every == 0, "whole seconds that divide an hour")
	return t
}

func (n *node) confidence() float64 {
	if n == nil {
		return 0.95
	}
	thousandths, percent := n.percentage()
	confidence := float64(thousandths) / 1000
	if percent {
		confidence = float64(thousandths) / 100_000
	}
	n.require(0.5 <= confidence && confidence <= 0.999, "a confidence from 0.5 to 0.999")
	return confidence
}

func (l *draft) reputation(n *node) *compiled.Reputation {
	if n.turnedOff() {
		return nil
	}
	l.requireMovable(n)
	var fs fields
	if n.kind != scalar {
		fs = n.fields("min max half_life")
	}
	return &compiled.Reputation{
		Min:      fs["min"].scale(unscaled/2, 1, unscaled),
		Max:      fs["max"].scale(2*unscaled, unscaled, maxScale),
		HalfLife: fs["half_life"].duration(7*day, 10*time.Second, 366*day),
	}
}
