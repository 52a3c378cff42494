package call

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
)

const parentBeforeFlags = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-"

func traces(t *Tracing, parent string) bool {
	_, span := t.Start(context.Background(), Check, parent)
	return span != nil
}

func TestACallersChoiceGoesBeforeTheRatio(t *testing.T) {
	for _, tc := range []struct {
		parent string
		ratio  float64
		want   bool
	}{
		{parentBeforeFlags + "01", 0, true},
		{parentBeforeFlags + "03", 0, true},
		{parentBeforeFlags + "00", 1, false},
		{parentBeforeFlags + "02", 1, false},
		{"", 0, false},
		{"", 1, true},
		{"garbage-1", 0, false},
	} {
		if got := traces(NewTracing(noop.Tracer{}, tc.ratio), tc.parent); got != tc.want {
			t.Errorf("%q at a ratio of %v: traced is %v", tc.parent, tc.ratio, got)
		}
	}
}

func TestTracingIsBoundedAndFreeForTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracing, traced := NewTracing(noop.Tracer{}, 0), 0
		for range 10_000 {
			if traces(tracing, parentBeforeFlags+"01") {
				traced++
			}
			time.Sleep(100 * time.Microsecond)
		}
		if traced <= maxTraced || traced > 2*maxTraced {
			t.Errorf("%d traced in a second, after a burst of %d", traced, maxTraced)
		}
		for _, parent := range []string{"", parentBeforeFlags + "00", parentBeforeFlags + "01"} {
			if n := testing.AllocsPerRun(100, func() { traces(tracing, parent) }); n > 0 {
				t.Errorf("%q is not traced, and allocates %v times", parent, n)
			}
		}
	})
}
