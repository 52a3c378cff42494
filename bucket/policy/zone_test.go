package policy

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func zoned(name string) (*Policy, error) {
	return Parse([]byte("limits: [{name: a, rate: 1/day, algorithm: fixed_window, timezone: " + name + "}]"))
}

// builtInZones opens the archive that time/tzdata is made from.
func builtInZones(t *testing.T) *zip.ReadCloser {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	zones, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { zones.Close() })
	return zones
}

func TestEveryListedZoneIsBuiltIn(t *testing.T) {
	zones, names := builtInZones(t), strings.Fields(zoneNames)
	if len(names) < 500 {
		t.Fatalf("only %d zones are listed", len(names))
	}
	for _, name := range names {
		if !slices.ContainsFunc(zones.File, func(f *zip.File) bool { return f.Name == name }) {
			t.Errorf("%s would load only on a host that has it", name)
		}
	}
}

var hostOnlyZones = []string{
	"Local", "localtime", "Localtime", "posixrules", "Posixrules", "posix/Europe/Rome", "Posix/Europe/Rome",
	"right/Europe/Rome", "Right/UTC", "Europe/Atlantis",
}

// The time package reads ZONEINFO once, so the odd host is a process of its own.
func TestZonesAreTheSameOnEveryHost(t *testing.T) {
	for _, name := range hostOnlyZones {
		if _, err := zoned(name); err == nil || !strings.Contains(err.Error(), "unknown zone") {
			t.Errorf("%s: got %v, want it refused", name, err)
		}
	}
	for typed, want := range map[string]string{
		"Europe/Rome": "Europe/Rome", "europe/rome": "Europe/Rome", "Europe/ROME": "Europe/Rome",
		"america/new_york": "America/New_York", "Etc/GMT+5": "Etc/GMT+5", "utc": "UTC",
	} {
		if p, err := zoned(typed); err != nil || p.Limits[0].Zone.String() != want {
			t.Errorf("%s: want %s; the error is %v", typed, want, err)
		}
	}
	if os.Getenv("VARCO_TEST_ODD_HOST") != "" {
		return
	}
	tokyo, err := fs.ReadFile(builtInZones(t), "Asia/Tokyo")
	if err != nil {
		t.Fatal(err)
	}
	dir, files := t.TempDir(), map[string][]byte{"America/New_York": []byte("broken")}
	for _, name := range append([]string{"Europe/ROME"}, hostOnlyZones...) {
		files[name] = tokyo
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "VARCO_TEST_ODD_HOST=1", "ZONEINFO="+dir)
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("on a host with zones of its own: %v\n%s", err, out)
	}
}
