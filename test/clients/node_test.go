package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestNode(t *testing.T) {
	proc.SkipIfShort(t, "Node")
	source := filepath.Join(proc.Root(t), "api", "typescript")
	compiler := filepath.Join(source, "node_modules", ".bin", "tsc")
	_, err := os.Stat(compiler)
	proc.Need(t, "the packages that `npm ci` installs in api/typescript", err)
	// Types are checked in .ci/typescript, and that is most of the compiler's time.
	output, err := exec.Command(compiler, "--project", source, "--noCheck").CombinedOutput()
	if err != nil {
		t.Fatalf("tsc: %v\n%s", err, output)
	}
	runScenarios(t, httpPort, programRunner(t, exec.Command("node", "runner.mjs")))
}
