package faults

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/test/history"
)

// mutantSet is the value of -mutants, which alone means all of them.
type mutantSet string

const (
	allMutants   mutantSet = "true"
	quickMutants mutantSet = "quick"
)

var withMutants mutantSet

func init() {
	flag.Var(&withMutants, "mutants", "rebuild the product without each of its safeguards, and require the fault runs to notice; -mutants=quick takes only those that are soon caught")
}

func (s *mutantSet) String() string { return string(*s) }

func (s *mutantSet) IsBoolFlag() bool { return true }

func (s *mutantSet) Set(value string) error {
	if !slices.Contains([]mutantSet{allMutants, quickMutants, "false"}, mutantSet(value)) {
		return errors.New("it takes no value, or quick")
	}
	*s = mutantSet(value)
	return nil
}

// mutantSeeds are enough that each mutant is all but sure to be caught. The runs
// stop at the first that does.
const mutantSeeds = 60

// A mutant is the product with one safeguard taken out of its source.
var mutants = []struct {
	name, file, old, new string
	breaks               history.Promise
	// test is what must notice, if not TestSeeds.
	test string
	// quick says that one of the first few seeds does.
	quick bool
}{
	{
		name: "no charge after a loss", file: "consensus/state/shard.go",
		old: "b.Lose(r, l.At, l.Allowance)", new: "b.Lose(r, l.At, 0)",
		breaks: history.WithinLimit,
	},
	{
		name: "a settle at the prices in force", file: "node/internal/route/reservation.go",
		old: "rule.SettledAt(part.Quote, used)", new: "rule.SettledAt(rule.Prices.Quote(nil), used)",
		breaks: history.WithinLimit,
	},
	{
		// It still waits out the time between two renewals, or no term would last at all.
		name: "no wait before ending a term", file: "consensus/state/view.go",
		old: "const EndAfter = Term + Term/20", new: "const EndAfter = Term / 5",
		breaks: history.WithinLimit,
	},
	{
		name: "no wait for a commit past the allowance", file: "node/internal/promise/ledger.go",
		old: "pastAllowance := l.unlogged+n > c.Rule.Allowance()", new: "pastAllowance := false",
		breaks: history.WithinLimit, quick: true,
	},
	{
		name: "no second look at the term", file: "node/internal/owner/decide.go",
		old: "if term.Covers(o.Now()) {", new: "if true {",
		breaks: history.WithinLimit, test: "TestADecisionAfterTheTermIsTakenBack", quick: true,
	},
	{
		name: "no count kept across a change of period", file: "bucket/periods.go",
		old: "p.Periods = append(p.Periods, old)", new: "_ = old",
		breaks: history.WithinLimit, quick: true,
	},
	{
		name: "no deadline compared in a delta", file: "consensus/internal/delta/script.go",
		old: "&& old.Deadline == next.Deadline", new: "",
		breaks: history.WithinLimit, test: "TestManyHoldsOutliveTheirOwner",
	},
	{
		name: "no starting level for a lease", file: "bucket/lease.go",
		old: "left = max(left, 0)", new: "left = MaxUnits",
		breaks: history.StaysSpent,
	},
	{
		name: "no confinement of a check", file: "bucket/check.go",
		old: "return !c.Reaches(d.Rule.Limit)", new: "return false",
		breaks: history.StaysConfined,
	},
	{
		name: "no doubt about a loss before a ban", file: "bucket/ban.go",
		old: "if short <= lost || o.GaveUp && lost > 0 {", new: "if short <= min(lost, 0) {",
		breaks: history.BansAreEarned,
	},
	{
		name: "no ban without an owner", file: "node/internal/lease/decide.go",
		old: "case actual.Bucket.Banned(rule.Limit) && !leased(actual):", new: "case false:",
		breaks: history.StaysBanned,
	},
	{
		name: "no check in flight taken off a bill", file: "node/internal/route/usage.go",
		old: "if c.Kind == op.Peek || c.Charge != 0 {", new: "if true {",
		breaks: history.NeverOverbilled, test: "TestACheckWhoseAnswerIsLostIsBilledOnce",
	},
	{
		name: "no wait for the commit of usage", file: "bucket/usage/tabs.go",
		old: "return n < 0 || t.unlogged+n > allowance || t.unlogged > 0 && now.Sub(t.since) > maxUnlogged", new: "return n < 0",
		breaks: history.BilledInFull, test: "TestACrashLosesNoUsageThatItsBucketDoesNotHold",
	},
	{
		name: "no other day for a late report", file: "bucket/usage/book.go",
		old: "if isFinal(day.end, in.At) {", new: "if false {",
		breaks: history.StaysFinal, test: "TestALateReportLeavesAFinalRowAlone",
	},
	{
		name: "no flush before a change of home", file: "consensus/state/custody.go",
		old: `v.Turning[p] = o.Owner != ""`, new: `v.Turning[p] = o.Owner == "nobody"`,
		breaks: history.WithinLimit, test: "TestRegionSeeds",
	},
	{
		name: "a whole lease for each region", file: "node/internal/promise/share.go",
		old: "= len(s.Regions), ", new: "= 1, ",
		breaks: history.WithinRegion, test: "TestRegionSeeds",
	},
}

// TestMutantsAreCaught shows that the fault runs can fail. That each edit still
// applies is checked every time, and the rest only with -mutants.
func TestMutantsAreCaught(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", m.file))
			if err != nil {
				t.Fatal(err)
			}
			source, err := os.ReadFile(path)
			if n := bytes.Count(source, []byte(m.old)); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times (%v): make this mutant fit the source again", m.file, m.old, n, err)
			}
			if withMutants != allMutants && (withMutants != quickMutants || !m.quick) {
				t.Skip("it rebuilds the product: pass -mutants")
			}
			binary := buildWith(t, path, bytes.Replace(source, []byte(m.old), []byte(m.new), 1))
			proof := regexp.MustCompile(`seed \d+: broken: ` + regexp.QuoteMeta(string(m.breaks)) + `.*`)
			runs := "-test.run=^" + cmp.Or(m.test, "TestSeeds") + "$"
			for seed := 1; seed <= mutantSeeds; seed++ {
				out, _ := exec.CommandContext(t.Context(), binary, runs, fmt.Sprint("-seeds=", seed)).CombinedOutput()
				if found := proof.Find(out); found != nil {
					t.Logf("caught: %s", found)
					return
				}
			}
			t.Errorf("none of %d seeds broke %q", mutantSeeds, m.breaks)
		})
	}
}

// buildWith builds these tests with one file of the product replaced.
func buildWith(t *testing.T, path string, source []byte) (binary string) {
	dir := t.TempDir()
	mutated, overlay, binary := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "faults.test")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {path: mutated}})
	err := errors.Join(os.WriteFile(mutated, source, 0o600), os.WriteFile(overlay, replace, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", binary).CombinedOutput()
	if err != nil {
		t.Fatalf("the mutant does not build: %v\n%s", err, out)
	}
	return binary
}
