// Package upgrade runs this tree's binary beside the released one, as real processes.
//
// That takes over a minute, so it must be asked for. With VARCO_TEST_UPGRADE=1 the released binary
// is built from the commit in the file released-commit. VARCO_TEST_RELEASED names one that is built already.
package upgrade

import (
	_ "embed"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

const (
	upgradeVariable  = "VARCO_TEST_UPGRADE"
	releasedVariable = "VARCO_TEST_RELEASED"
)

//go:embed released-commit
var releasedCommit string

// The released binary is built once, in a directory that lasts until the tests end.
var (
	buildDir  string
	buildOnce sync.Once
	buildErr  error
)

func TestMain(m *testing.M) {
	// These tests mostly wait for terms and elections, so a core serves several.
	err := flag.Set("test.parallel", "4")
	if err == nil {
		buildDir, err = os.MkdirTemp("", "varco-released-")
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	proc.Main(m)
}

// releasedBinary skips the test in a checkout without the history, or in CI fails it.
func releasedBinary(t *testing.T) string {
	t.Helper()
	given := os.Getenv(releasedVariable)
	if given != "" {
		return given
	}
	if os.Getenv(upgradeVariable) == "" {
		proc.Need(t, "the released binary", fmt.Errorf("set %s=1 to build it from git", upgradeVariable))
	}
	root, commit := proc.Root(t), strings.TrimSpace(releasedCommit)
	proc.Need(t, "the commit "+commit+" in git's history, or "+releasedVariable, run(root, "git", "cat-file", "-e", commit+"^{commit}"))
	buildOnce.Do(func() { buildErr = build(root, commit) })
	noError(t, buildErr)
	return filepath.Join(buildDir, "varco")
}

func build(root, commit string) error {
	err := run(root, "git", "archive", "--output", filepath.Join(buildDir, "source.tar"), commit)
	if err != nil {
		return err
	}
	err = run(buildDir, "tar", "-xf", "source.tar")
	if err != nil {
		return err
	}
	return run(buildDir, "go", "build", "-race=false", "-buildvcs=false", "-o", "varco", "./cmd/varco")
}

func run(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return nil
}

// output runs a command of either binary that has to succeed.
func output(t *testing.T, binary string, args ...string) string {
	t.Helper()
	out, err := proc.CommandOf(binary, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", binary, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// fetch calls a node over HTTP, and returns the status and the body.
func fetch(t *testing.T, n *proc.Node, method, path, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+n.HTTP+path, strings.NewReader(body))
	noError(t, err)
	response, err := http.DefaultClient.Do(request)
	noError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	noError(t, err)
	return response.StatusCode, string(answer)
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
