package main

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	f := figures{
		"a":             {{cpu: 9, throughput: 300}, {cpu: 2, throughput: 300}, {cpu: 1, throughput: 300}},
		"b":             {{cpu: 8, throughput: 100}},
		"b" + unbatched: {{cpu: 4, throughput: 200}},
		"c":             {{cpu: 4, throughput: 600}},
		"c" + unbatched: {{cpu: 8, throughput: 100}},
		"d" + unbatched: {{cpu: 1}},
		"brief":         {{cpu: 0}},
	}
	for _, c := range []struct {
		target target
		ratio  float64
		want   verdict
	}{
		{target{"the lower CPU is the better", cpu, "a", atMost, 0.25, "b"}, 0.5, missed},
		{target{"whichever twin has it", cpu, "a", atMost, 0.5, "c"}, 0.5, met},
		{target{"the higher throughput is the better", throughput, "a", atLeast, 1.5, "b"}, 1.5, met},
		{target{"whichever twin has that", throughput, "a", atLeast, 1, "c"}, 0.5, missed},
		{target{"a twin alone", cpu, "a", atMost, 1, "d"}, 2, missed},
		{target{"a number", cpu, "a", under, 3, ""}, 2, met},
		{target{"equal is not under", cpu, "a", under, 2, ""}, 2, missed},
		{target{"no row", cpu, "z", atMost, 1, "b"}, 0, notMeasured},
		{target{"no other row", cpu, "a", atMost, 1, "z"}, 0, notMeasured},
		{target{"no tick", cpu, "brief", atMost, 1, "b"}, 0, notMeasured},
		{target{"no tick of the other's", cpu, "a", atMost, 1, "brief"}, 0, notMeasured},
	} {
		if ratio, got := c.target.judge(f); got != c.want || got != notMeasured && ratio != c.ratio {
			t.Errorf("%s: got %v, %s; want %v, %s", c.target.work, ratio, got, c.ratio, c.want)
		}
	}
}

func rowNames(t *testing.T, args ...string) (names []string) {
	o, err := parseOptions(args, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range (&bench{options: o}).chosenRows() {
		names = append(names, r.name)
	}
	return names
}

func TestEveryTargetHasItsRows(t *testing.T) {
	names := rowNames(t, "-sections", "all")
	for _, target := range targets {
		if !slices.Contains(names, target.row) || target.of != "" && !slices.Contains(names, target.of) {
			t.Errorf("no row for %+v", target)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
		t.Errorf("two rows share a name: %s", names)
	}
}

func TestFlagsChooseRows(t *testing.T) {
	got := rowNames(t, "-sections", "speed,faults", "-systems", "varco,redis", "-rows", "1/batch|kill")
	if want := []string{"varco1/batch", "redis1/batch", "varco3/kill"}; !slices.Equal(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, args := range []string{"-sections sped", "-systems varco,", "-rows (", "-rounds 0", "-buckets 5", "speed"} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}

func TestSoakIsHeldToTheLimit(t *testing.T) {
	// In 2.1 s each of 10 subjects has its burst of 10, and earns 31 more.
	for allowed, ok := range map[int64]bool{99: false, 100: true, 410: true, 411: false} {
		if err := (soakReport{ElapsedMillis: 2100, Decisions: 1000, Allowed: allowed}).verify(1000, 10); (err == nil) != ok {
			t.Errorf("%d admitted: got %v", allowed, err)
		}
	}
	if (soakReport{Decisions: 1000, Allowed: 100, Degraded: 1}).verify(1000, 10) == nil {
		t.Error("a degraded answer passed")
	}
}

func TestFigure(t *testing.T) {
	for want, v := range map[string]float64{
		"0": 0, "0.0625": 0.0625, "1.25": 1.25, "13.2": 13.24, "170": 169.6, "1,002,030": 1002030, "-1,500": -1500, "–": math.NaN(),
	} {
		if got := figure(v); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
