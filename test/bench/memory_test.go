package main

import (
	"math"
	"testing"
)

func TestARecordCostsWhatALoggedCheckDoesAboveAnUnloggedOne(t *testing.T) {
	f := figures{"varco1/unlogged": {{cpu: 1.5}}, "varco1/unlogged-x10": {{cpu: 2}}}
	for name, want := range map[string]float64{
		"varco1/logged": 500_000, "varco1/logged-x10": 1e6 / 1.5, "varco3/logged": math.NaN(), "varco1/unlogged": math.NaN(),
	} {
		if got := f.recordsPerSecond(name, sample{cpu: 3.5}); figure(got) != figure(want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
