// Package proc runs the varco binary, and other programs, as real processes for a test.
//
// Everything listens on 127.0.0.1, on ports that the system picks. A process ends with
// the test that started it, and a test that fails prints its log. A package that uses
// the binary calls Main from its TestMain.
package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// BinaryVariable names a varco binary to test in place of one built from this tree.
const BinaryVariable = "VARCO_TEST_BINARY"

// Patience bounds every wait. It only ends a test that would hang: it is no target.
const Patience = time.Minute

// buildDir holds the binary until Main returns.
var buildDir string

// Main runs a package's tests, and then removes the binary.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "varco-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var root = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/varco-limiter/varco").Output()
	return strings.TrimSpace(string(dir)), err
})

// Root returns the top of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	if err != nil {
		t.Fatalf("cannot find the repository: %v", err)
	}
	return dir
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		_, err := os.Stat(path)
		return path, err
	}
	if buildDir == "" {
		return "", errors.New("this package's TestMain must call proc.Main")
	}
	dir, err := root()
	if err != nil {
		return "", err
	}
	// The go command keeps a result until a file that the test looked at changes, and
	// it cannot see what a child process reads.
	for _, source := range []string{"go.mod", "api", "bucket", "cmd", "consensus", "node", "ring"} {
		if err := filepath.WalkDir(filepath.Join(dir, source), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	path := filepath.Join(buildDir, "varco")
	build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", path, "./cmd/varco")
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

// Binary returns a varco binary, built once and without the race detector.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatalf("no varco binary: %v", err)
	}
	return path
}

// Eventually waits until a condition returns nil, and fails with its last error if it
// never does.
func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Need skips the test if err says that something outside the repository is absent. With
// CI=true it fails instead.
func Need(t testing.TB, what string, err error) {
	t.Helper()
	SkipIfShort(t, what)
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatalf("this test needs %s: %v", what, err)
	default:
		t.Skipf("this test needs %s: %v", what, err)
	}
}

// SkipIfShort skips, under -short, a test that needs something outside the repository.
func SkipIfShort(t testing.TB, what string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out what needs %s", what)
	}
}

// Long skips, under -short, a test whose processes run for more than a few seconds.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the long runs of real processes")
	}
}

// WriteFile writes a file that only its owner can read.
func WriteFile(t testing.TB, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
