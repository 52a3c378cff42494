package deploy

import (
	"os"
	"path/filepath"
	"testing"
)

// TestInstallFromAGitURL tests the last commit, and so shows a file that was never added.
// TestTheOperationsPage installs from an archive.
func TestInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	url, home := "file://"+clone(t), t.TempDir()
	source := filepath.Join(home, "source")
	must(t, command(home, nil, "git", "clone", "--quiet", "--depth", "1", url, source))
	must(t, command(source, []string{"GOBIN=" + home, "CGO_ENABLED=0"}, "go", "install", "./cmd/varco"))
	noError(t, os.RemoveAll(source))

	varco := filepath.Join(home, "varco")
	noError(t, os.WriteFile(filepath.Join(home, "policy.yaml"), []byte("limits: [{name: login, per: user, rate: 1/day}]"), 0o600))
	n := serve(t, "varco", command(home, local, varco, "serve", "--name", "a", "--policy", "policy.yaml"))
	at := []string{"VARCO_ADDR=" + n.grpc}
	must(t, command(home, at, varco, "wait"))
	wantText(t, must(t, command(home, at, varco, "check", "user=ada")), "allowed")
	again := command(home, at, varco, "check", "user=ada")
	if output, _ := again.CombinedOutput(); again.ProcessState.ExitCode() != 1 {
		t.Errorf("a second check exited with %d: %s", again.ProcessState.ExitCode(), output)
	}
	n.Stop()
}

func TestAReleaseThatFailsLeavesNothing(t *testing.T) {
	t.Parallel()
	root := clone(t)
	for _, c := range []struct{ version, target, want string }{
		{"v1", "windows/amd64", "is no target"},
		{"v1", "linux", "is no target"},
		{"v1", "linux/abacus", "linux/abacus"},
		{"v1 beta", "linux/amd64", "cannot name a release"},
	} {
		dist := filepath.Join(t.TempDir(), "dist")
		output, err := command(root, []string{"VERSION=" + c.version, "DIST=" + dist}, "deploy/release.sh", c.target).CombinedOutput()
		if _, absent := os.Stat(dist); err == nil || absent == nil {
			t.Errorf("%s for %s was released", c.version, c.target)
		}
		wantText(t, string(output), c.want)
	}
}
