// Package deploy tests what takes Varco to production: the release, the systemd unit, the
// Kubernetes manifests, and the commands of docs/operations.md.
package deploy

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

// read returns a file of the repository.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(proc.Root(t), path))
	noError(t, err)
	return string(text)
}

// clone returns the repository, which must be a clone.
func clone(t *testing.T) string {
	t.Helper()
	root := proc.Root(t)
	proc.Need(t, "a git repository", exec.Command("git", "-C", root, "rev-parse", "HEAD").Run())
	// The go command keeps a result until a file that the test itself looked at changes.
	for _, source := range []string{"api", "bucket", "cmd", "consensus", "deploy", "node", "ring"} {
		noError(t, filepath.WalkDir(filepath.Join(root, source), func(path string, _ fs.DirEntry, err error) error {
			if filepath.Base(path) == "node_modules" {
				return filepath.SkipDir
			}
			return err
		}))
	}
	return root
}

// command runs in a directory, with more variables and none of the user's own for Varco.
func command(dir string, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	own := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "VARCO_") })
	cmd.Dir, cmd.Env = dir, append(own, env...)
	return cmd
}

// must runs a command that has to succeed, and returns its output.
func must(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

var absolute = regexp.MustCompile(`(^|[\s=:<>'"])/`)

// confined makes every absolute path in a text one under the working directory.
func confined(text string) string { return absolute.ReplaceAllString(text, "$1./") }

// local are the settings that keep a node on free ports of 127.0.0.1, and a busy machine
// from looking like an outage.
var local = []string{
	"VARCO_BIND=127.0.0.1", "VARCO_HTTP_PORT=0", "VARCO_GRPC_PORT=0", "VARCO_PEER_PORT=0", "VARCO_GOSSIP_PORT=0",
	"VARCO_PEER_TIMEOUT=1s",
}

// node is a running `varco serve`.
type node struct {
	*proc.Process
	grpc, gossip string
}

func serve(t *testing.T, name string, cmd *exec.Cmd) *node {
	t.Helper()
	p := proc.Start(t, name, cmd)
	at := p.AwaitLog(`msg=listening .*grpc=(\S+) .*gossip=(\S+)\s`)
	return &node{Process: p, grpc: at[1], gossip: at[2]}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
