package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/varco-limiter/varco/test/history"
)

var withMutants = flag.Bool("mutants", false, "rebuild the product without each of its safeguards, and require the fault runs to notice")

// mutantSeeds are enough that each mutant is all but sure to be caught. The runs
// stop at the first that does.
const mutantSeeds = 60

// A mutant is the product with one safeguard taken out of its source.
var mutants = []struct {
	name, file, old, new string
	breaks               history.Promise
	// regions says that only the runs on three regions can show it.
	regions bool
}{
	{
		name: "no charge after a loss", file: "consensus/state/shard.go",
		old: "b.Lose(r, l.At, l.Allowance)", new: "b.Lose(r, l.At, 0)",
		breaks: history.WithinLimit,
	},
	{
		// It still waits out the time between two renewals, or no term would last at all.
		name: "no wait before ending a term", file: "consensus/state/view.go",
		old: "const EndAfter = Term + Term/20", new: "const EndAfter = Term / 5",
		breaks: history.WithinLimit,
	},
	{
		name: "no starting level for a lease", file: "bucket/lease.go",
		old: "left = max(left, 0)", new: "left = MaxUnits",
		breaks: history.StaysSpent,
	},
	{
		name: "no flush before a change of home", file: "consensus/state/custody.go",
		old: `v.Turning[p] = o.Owner != ""`, new: `v.Turning[p] = o.Owner == "nobody"`,
		breaks: history.WithinLimit, regions: true,
	},
	{
		name: "a whole lease for each region", file: "node/internal/promise/share.go",
		old: "= len(s.Regions), ", new: "= 1, ",
		breaks: history.WithinRegion, regions: true,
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
			if !*withMutants {
				t.Skip("it rebuilds the product: pass -mutants")
			}
			binary := buildWith(t, path, bytes.Replace(source, []byte(m.old), []byte(m.new), 1))
			proof := regexp.MustCompile(`seed \d+: broken: ` + regexp.QuoteMeta(string(m.breaks)) + `.*`)
			runs := "-test.run=^TestSeeds$"
			if m.regions {
				runs = "-test.run=^TestRegionSeeds$"
			}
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
	if err := errors.Join(os.WriteFile(mutated, source, 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("the mutant does not build: %v\n%s", err, out)
	}
	return binary
}
