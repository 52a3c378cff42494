package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Workshop is a temporary directory for the servers' binaries and data.
type Workshop struct {
	// Profiling builds Varco so that Cluster.Profile works.
	Profiling bool

	dir      string
	source   string // this module's directory
	binaries map[System]string
	subnets  byte // given out so far
}

// NewWorkshop makes a directory under parent, which must be on a disk.
func NewWorkshop(ctx context.Context, parent string) (*Workshop, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(parent, &fs); err != nil {
		return nil, fmt.Errorf("%s: %w", parent, err)
	}
	if kind := uint32(fs.Type); kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC {
		return nil, fmt.Errorf("%s is in memory, where Varco's log would cost nothing: choose a directory on a disk", parent)
	}
	source, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/varco-limiter/varco/test/bench").Output()
	if err != nil {
		return nil, fmt.Errorf("the benchmark builds its servers, so run it in test/bench: go list: %w", err)
	}
	w := &Workshop{source: strings.TrimSpace(string(source)), binaries: map[System]string{}}
	w.dir, err = os.MkdirTemp(parent, "varco-bench-")
	return w, err
}

// Close removes the directory.
func (w *Workshop) Close() { os.RemoveAll(w.dir) }

// Binary returns the path of a system's server, which it builds the first time.
func (w *Workshop) Binary(ctx context.Context, s System) (path string, err error) {
	if built, ok := w.binaries[s]; ok {
		return built, nil
	}
	path = filepath.Join(w.dir, string(s))
	switch s {
	case Redis:
		if path, err = exec.LookPath("redis-server"); err != nil {
			err = fmt.Errorf("install redis-server, or leave it out of -systems: %w", err)
		}
	case Varco:
		err = w.buildVarco(ctx, path)
	default:
		err = build(ctx, w.source, "-o", path, "./servers/"+string(s))
	}
	if err != nil {
		return "", err
	}
	w.binaries[s] = path
	return path, nil
}

// buildVarco builds in Varco's own module, with its versions of every dependency.
func (w *Workshop) buildVarco(ctx context.Context, path string) error {
	root, args := filepath.Join(w.source, "..", ".."), []string{"-o", path}
	if w.Profiling {
		overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{
			filepath.Join(root, "cmd", "varco", "bench_profile.go"): filepath.Join(w.source, "servers", "profile", "profile.go"),
		}})
		if err != nil {
			return err
		}
		file := filepath.Join(w.dir, "overlay.json")
		if err := os.WriteFile(file, overlay, 0o644); err != nil {
			return err
		}
		args = append(args, "-tags", "profile", "-overlay", file)
	}
	return build(ctx, root, append(args, "./cmd/varco")...)
}

func build(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build"}, args...)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
