package varcov1_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// generate runs the generator on a copy of the definitions, in which each old text of
// admin.proto is replaced by the next. It returns the directory of the results.
func generate(t *testing.T, oldAndNew ...string) (dir string, output []byte, err error) {
	t.Helper()
	definitions, generator, dir := t.TempDir(), t.TempDir(), t.TempDir()
	// Copying the generator too tells go test that a cached result depends on it.
	for to, from := range map[string]string{definitions: "../proto", generator: "../internal/generate"} {
		if err := os.CopyFS(to, os.DirFS(from)); err != nil {
			t.Fatal(err)
		}
	}
	admin := filepath.Join(definitions, "varco/v1/admin.proto")
	text, err := os.ReadFile(admin)
	if err == nil {
		err = os.WriteFile(admin, []byte(strings.NewReplacer(oldAndNew...).Replace(string(text))), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	output, err = exec.CommandContext(t.Context(), "go", "-C", generator, "run", ".", definitions, dir).CombinedOutput()
	return dir, output, err
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	dir, output, err := generate(t)
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	compared, results := 0, os.DirFS(dir)
	err = fs.WalkDir(results, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, err := fs.ReadFile(results, path)
		if got, _ := os.ReadFile(filepath.Join("../..", path)); !bytes.Equal(got, want) {
			t.Errorf("%s is stale: run go generate ./api/varcov1", path)
		}
		compared++
		return err
	})
	if err != nil || compared == 0 {
		t.Errorf("compared %d files: %v", compared, err)
	}
}

func TestTheGeneratorRefusesWhatHTTPCannotServe(t *testing.T) {
	_, output, err := generate(t, "service Admin {", `
		message Odd { float share = 1; Odd inner = 2; map<int32, string> labels = 3; }
		service Admin {
		  // Pathless does it.
		  rpc Pathless(StatusRequest) returns (StatusResponse);
		  // Twin does it.
		  rpc Twin(StatusRequest) returns (Odd) { option (http_path) = "/v1/admin/status"; }
		  rpc Silent(StatusRequest) returns (StatusResponse) { option (http_path) = "/v1/admin/silent"; }
		  // Tail does it.
		  rpc Tail(Revision) returns (stream Member) { option (http_path) = "/v1/admin/tail"; }`)
	for _, want := range []string{
		"Admin.Pathless: give it { option (http_path)", "Admin.Status: Twin has the path", "Admin.Silent: give it a comment",
		"Odd.share: the HTTP API has no float", "Odd: it contains itself", "Odd.labels: the HTTP API has maps only with strings",
		"Member: over HTTP a stream is a file", "Revision: it is in both a request and an answer",
	} {
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("no %q in %s", want, output)
		}
	}
}
