package load

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

type recorder struct{ seen []Subject }

func (r *recorder) Call(subjects []Subject, t *Tally) {
	r.seen = append(r.seen, subjects...)
	for range subjects {
		t.Count(Answer{Allowed: true})
	}
}

func TestRunSendsExactlyTheChecks(t *testing.T) {
	var a, b recorder
	result := Run(t.Context(), []Caller{&a, &b}, Plan{PerCall: 3, Subjects: 4, InOrder: true, Checks: 10})
	got := slices.Sorted(slices.Values(append(a.seen, b.seen...)))
	if want := []Subject{0, 0, 0, 1, 1, 1, 2, 2, 3, 3}; !slices.Equal(got, want) || result.Allowed != 10 {
		t.Errorf("got %d, with %d allowed; want %d", got, result.Allowed, want)
	}
}

func TestTemplateIsRefilledAndResized(t *testing.T) {
	request := template{encode: func(checks int) []byte { return bytes.Repeat([]byte("<"+Hole+">"), checks) }}
	for _, subjects := range [][]Subject{{1, 2}, {3, 4}, {5}} {
		want := ""
		for _, s := range subjects {
			want += "<" + s.String() + ">"
		}
		if got := string(request.fill(subjects)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAMissingAnswerIsAFailure(t *testing.T) {
	caller := wire{
		template{encode: func(checks int) []byte { return bytes.Repeat([]byte(Hole), checks) }},
		func(_ []byte, _ int, t *Tally) error { t.Count(Answer{Allowed: true}); return nil },
	}
	var tally Tally
	caller.Call([]Subject{1, 2, 3}, &tally)
	if want := (Tally{Allowed: 1, Failed: 2, Err: errMiscount}); tally != want {
		t.Errorf("got %+v, want %+v", tally, want)
	}
}

func TestAllAllowed(t *testing.T) {
	good := Tally{Allowed: 5, MostRemaining: 9}
	if err := good.AllAllowed(10); err != nil {
		t.Error(err)
	}
	for _, flaw := range []Tally{{Denied: 1}, {Degraded: 1}, {MostRemaining: 10}, {Failed: 1, Err: errors.New("lost")}} {
		if flaw.Add(good); flaw.AllAllowed(10) == nil {
			t.Errorf("%+v passed", flaw)
		}
	}
	if new(Tally).AllAllowed(10) == nil {
		t.Error("no checks at all passed")
	}
}
