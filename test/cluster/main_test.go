// Package cluster tests real varco processes as a user would: through the command, HTTP
// and gRPC alone.
package cluster

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for terms and elections, so a core serves several.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	proc.Main(m)
}

// publicData returns a file of the public data sets, which lie beside the repository.
func publicData(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(proc.Root(t), "..", "shared", "data", name))
	if err != nil {
		t.Skipf("the public data is not beside this checkout: %v", err)
	}
	return string(text)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
