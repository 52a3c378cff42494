package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestABadOrNewerBackupIsRefusedAndLeftAsItWas(t *testing.T) {
	t.Parallel()
	n, path := proc.StartNode(t, policyOf(0)), filepath.Join(t.TempDir(), "varco.snapshot")
	n.CLI("snapshot", "save", path)
	saved, err := os.ReadFile(path)
	noError(t, err)
	// A restore would give these three back.
	usedUp := map[string]string{"window": "ada"}
	wantPasses(t, 3, 3, usedUp, n)

	sound := string(saved)
	with := func(at int, b byte) string { return sound[:at] + string([]byte{b}) + sound[at+1:] }
	formatAt, last := strings.IndexByte(sound, '\n')+1, len(sound)-1
	for cause, file := range map[string]string{
		"is written by a newer version of Varco": with(formatAt, state.Format+1),
		"is damaged: its checksum is wrong":      with(last, ^sound[last]),
		"is damaged: it is cut short":            sound[:len(sound)/2],
		"is not a file of":                       policyOf(0),
	} {
		proc.WriteFile(t, path, file)
		for _, command := range [][]string{{"snapshot", "inspect", path}, {"snapshot", "restore", "--yes", "--force", "--addr", n.GRPC, path}} {
			out, code := proc.Run(t, command...)
			wantText(t, out, path+" "+cause)
			after, err := os.ReadFile(path)
			noError(t, err)
			if code != 1 || string(after) != file {
				t.Errorf("%v exited with %d, and the file is the same: %v", command, code, string(after) == file)
			}
		}
		wantPasses(t, 0, 1, usedUp, n)
	}
}
