package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestSystemdFindsNoFaultInTheUnit(t *testing.T) {
	t.Parallel()
	analyze, err := exec.LookPath("systemd-analyze")
	proc.Need(t, "systemd-analyze", err)
	// It wants the program to be there, and does not run it.
	self, err := os.Executable()
	noError(t, err)
	unit := filepath.Join(t.TempDir(), "varco.service")
	proc.WriteFile(t, unit, strings.ReplaceAll(read(t, "deploy/systemd/varco.service"), "/usr/local/bin/varco", self))

	// A key that it does not know is only a warning.
	if said := must(t, exec.Command(analyze, "verify", unit)); strings.Contains(said, "varco.service") {
		t.Error(said)
	}
}
