package tenants

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// inBook decides as a replay does.
func inBook(t *testing.T, source string) Limiter {
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	book := bucket.NewBook()
	var mu sync.Mutex
	return func(_ context.Context, c Call) (bool, func() error, error) {
		mu.Lock()
		defer mu.Unlock()
		draws, err := p.Match(c.Check(), nil)
		var d bucket.Decision
		if c.TTL == 0 {
			book.Decide(draws, bucket.At(time.Now()), &d)
			return d.Allowed, nil, err
		}
		r := book.Reserve(draws, bucket.At(time.Now()), c.TTL, &d)
		return d.Allowed, func() error {
			mu.Lock()
			defer mu.Unlock()
			return book.Settle(r, nil, bucket.At(time.Now()))
		}, err
	}
}

func play(t *testing.T, c Case, source string) *Result { return playFor(t, c, source, 30*time.Second) }

func playFor(t *testing.T, c Case, source string, measured time.Duration) (r *Result) {
	synctest.Test(t, func(t *testing.T) {
		var err error
		r, err = c.Run(t.Context(), inBook(t, source), 1, measured/6, measured)
		if err != nil {
			t.Fatal(err)
		}
	})
	t.Log(r)
	return r
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("plays half a minute of calls for each case")
	}
}

func TestEveryTenantGetsItsShare(t *testing.T) {
	skipIfShort(t)
	for _, c := range slices.Concat(Tokens("checks", 0), Tokens("reserves", 100*ms), Slots("slots")) {
		for _, miss := range play(t, c, Policy(c)).Misses() {
			t.Errorf("%s: %s", c.Name, miss)
		}
	}
}

// A modest tenant among twenty calls once in seven seconds here, so these cases are long.
func TestASmallBucketServesAModestTenant(t *testing.T) {
	skipIfShort(t)
	for _, c := range slices.Concat(Requests("burst10", 10)[1:], Requests("burst100", 100)[1:]) {
		r := playFor(t, c, Policy(c), time.Duration(4+len(c.Tenants))*time.Minute)
		if r.Modest() < MinModest {
			t.Errorf("too few modest calls passed: %v", r)
		}
		if misses := r.Misses(); c.Burst == 100 && misses != nil {
			t.Errorf("%s: %q", c.Name, misses)
		}
	}
}

// The targets cannot hold with so few slots. These are the floors that docs/fairness.md gives.
func TestFewSlotsAreStillShared(t *testing.T) {
	skipIfShort(t)
	for _, c := range slices.Concat(SlotsOf("slots10", 10)[1:], SlotsOf("slots50", 50)[1:]) {
		r := playFor(t, c, Policy(c), 100*time.Minute/time.Duration(c.Slots))
		if r.Used() < 0.85 || r.Modest() < 0.8 || r.Jain() < 0.9 {
			t.Errorf("under the floors: %v", r)
		}
	}
}

func TestWithoutFairSharesTheTargetsAreMissed(t *testing.T) {
	skipIfShort(t)
	for _, c := range []Case{Tokens("checks", 0)[2], Slots("slots")[2]} {
		source, _, _ := strings.Cut(Policy(c), ", fair:")
		if r := play(t, c, source+"}"); r.Modest() >= MinModest || r.Jain() >= MinJain {
			t.Errorf("the case does not need fairness: %v", r)
		}
	}
}

func TestBatchWorkGetsOnlyWhatIsLeft(t *testing.T) {
	skipIfShort(t)
	for _, c := range []Case{Interactive("interactive"), Tokens("checks", 0)[2]} {
		without, with := play(t, c, Policy(c)), play(t, c.WithBatch(), Policy(c.WithBatch()))
		if math.Abs(with.Interactive()/without.Interactive()-1) > MaxBatchCosts {
			t.Errorf("%s: interactive calls had %.3f of the rate, and %.3f beside batch work", c.Name, without.Interactive(), with.Interactive())
		}
		for _, miss := range with.Misses() {
			t.Errorf("%s: %s", with.Case.Name, miss)
		}
	}
}
