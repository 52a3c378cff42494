package upgrade

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// These are the steps of docs/operations.md, with the way back taken once.
func TestForwardBackAndForwardAgain(t *testing.T) {
	t.Parallel()
	r := startRegion(t)
	r.operator.work("a")
	wantText(t, r.Node("a").CLI("status"), "1, the only one that this node's version knows")

	// Forward, with the leader last, so that each version leads followers of the other.
	last := r.Leader().Name
	first, second := r.Running(r.Node(last))[0].Name, r.Running(r.Node(last))[1].Name
	r.replace(first, held)
	r.leadBy(released)
	r.operator.work(second)
	r.wantRefusals(first, first+" in region default runs with --hold-upgrade", second+" in region default runs an older Varco", last+" in region default runs an older Varco")
	wantIDUnknown(t, r.Node(second))
	r.replace(second, held)
	backup := r.save(first)
	output(t, releasedBinary(t), "snapshot", "inspect", backup)
	r.catchUpFromSnapshot(last)
	r.leadBy(held)
	r.operator.work(last)
	r.replace(last, held)
	r.wantLevel(1)
	r.wantRefusals(last, "a in region default runs with --hold-upgrade", "b in region default runs with", "c in region default runs with")

	for _, name := range []string{"a", "b", "c"} {
		r.replace(name, released)
	}

	// Forward again. One node that holds is enough.
	r.replace("a", held)
	r.replace("b", current)
	r.replace("c", current)
	r.wantLevel(1)
	r.wantRefusals("b", "a in region default runs with --hold-upgrade")
	r.replace("a", current)
	for _, n := range r.Running() {
		awaitUpgrade(t, n, "the level rise", finished)
	}
	r.operator.work("b")
	wantChargedOnce(t, map[string]string{"dial": "charged"}, r.Running()...)

	r.wantNoWayBack("c")
	r.operator.work("c")
	r.wantNotAdmitted("d")
	r.finish()

	// The backup from before the rise still opens, and there the last round has yet to begin.
	r.Node("a").CLI("snapshot", "restore", "--yes", "--force", backup)
	wantPasses(t, 0, 1, contract(0).Request().Attributes, r.Node("a"))
	wantPasses(t, 1, 1, contract(len(r.operator.reservations)-1).Request().Attributes, r.Node("a"))
}

// wantRefusals requires that a node refuses what needs level 2, and names who is behind.
func (r *region) wantRefusals(via string, behind ...string) {
	r.t.Helper()
	n := r.Node(via)
	// Gossip takes a moment to tell of the node that started last.
	awaitUpgrade(r.t, n, "who is behind", func(u *varcov1.Upgrade) bool { return len(u.Behind) == len(behind) })
	wantText(r.t, n.CLI("status"), behind...)
	wantChargeRefused(r.t, n, map[string]string{"dial": "refused"}, behind...)

	out, code := proc.Run(r.t, "snapshot", "restore", "--yes", "--force", "--addr", n.GRPC,
		filepath.Join(proc.Root(r.t), "test", "fixtures", "testdata", "format-2", "snapshot"))
	if code != 1 {
		r.t.Fatalf("a restore of format 2 exited with %d: %s", code, out)
	}
	wantText(r.t, out, behind...)
}

func (r *region) save(via string) (path string) {
	r.t.Helper()
	path = filepath.Join(r.t.TempDir(), "varco.snapshot")
	r.Node(via).CLI("snapshot", "save", path)
	return path
}

// catchUpFromSnapshot keeps the only node of the release down until the others have cut their
// logs, so that it must load what this tree wrote. So must they, when they go back.
func (r *region) catchUpFromSnapshot(name string) {
	r.t.Helper()
	r.stop(name)
	leader := r.Leader()
	// The log is cut once it has 16 MiB, but for its last 512 entries. Each admission of exact
	// is an entry of its own, and long policies make up the bytes.
	for i := range 520 {
		r.Check(r.targets[leader.Name], i, traffic.Bucket{Quota: exact, Subject: fmt.Sprint("filler", i/int(exact.Count))})
	}
	source := policyOf(len(r.operator.reservations))
	for i := range 30 {
		padded := fmt.Appendf(nil, "%s#%d%s\n", source, i, strings.Repeat(".", 450_000))
		proc.Eventually(r.t, "a long policy to be applied", func() error {
			_, err := leader.Admin.ApplyPolicy(r.t.Context(), &varcov1.ApplyPolicyRequest{Source: padded})
			return err
		})
	}
	for _, n := range r.Running() {
		proc.Eventually(r.t, n.Name+" to write a snapshot", func() error { return r.findSnapshot(n.Name) })
	}
	if r.findSnapshot(name) == nil {
		r.t.Fatalf("%s has a snapshot of its own", name)
	}
	r.start(name, released)
	noError(r.t, r.findSnapshot(name))
}

func (r *region) findSnapshot(name string) error {
	found, _ := filepath.Glob(filepath.Join(r.DataDir(name), "snapshots", "*[0-9]", "meta.json"))
	if len(found) == 0 {
		return errors.New(name + " has no snapshot")
	}
	return nil
}

// wantNoWayBack starts the release on a risen data directory, and then this tree again.
func (r *region) wantNoWayBack(name string) {
	r.t.Helper()
	id := r.memberID(name)
	r.Node(name).AwaitLog("moved the log into segments")
	r.stop(name)
	before := r.filesOf(name)
	r.Binary = releasedBinary(r.t)
	old := proc.Start(r.t, "the release on a risen directory", r.Command(name))
	code := old.Wait()
	if code != 1 {
		r.t.Errorf("the release exited with %d", code)
	}
	wantText(r.t, old.Log(), "needs the later Varco that last ran on it", "format 2; this one reads up to 1")
	if !maps.Equal(r.filesOf(name), before) {
		r.t.Errorf("the release changed the directory of %s", name)
	}
	r.start(name, current)
	if r.memberID(name) != id {
		r.t.Errorf("%s came back as another member", name)
	}
}

// filesOf returns the content of each file in a data directory but raft.db. The release commits an
// empty transaction to that before it reads anything.
func (r *region) filesOf(name string) map[string]string {
	files, dir := map[string]string{}, os.DirFS(r.DataDir(name))
	noError(r.t, fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == "raft.db" {
			return err
		}
		content, err := fs.ReadFile(dir, path)
		files[path] = string(content)
		return err
	}))
	return files
}

// memberID returns nothing if the region has no member of that name.
func (r *region) memberID(name string) string {
	for _, m := range r.Node("a").Status().Members {
		if m.Name == name {
			return m.Id
		}
	}
	return ""
}

// wantNotAdmitted starts the release with an empty data directory.
func (r *region) wantNotAdmitted(name string) {
	r.t.Helper()
	old := released.start(r.t, r.Cluster, name)
	r.Node("a").AwaitProblem("cannot bear this region's feature level 2, so it is not admitted")
	// A leader admits a node within moments of seeing it, and this takes seconds.
	r.load.Await(r.t, 3*aWhile)
	if r.memberID(name) != "" {
		r.t.Errorf("%s is a member", name)
	}
	code, body := fetch(r.t, old, http.MethodGet, "/readyz", "")
	if code != http.StatusServiceUnavailable {
		r.t.Errorf("%s is ready: %d %s", name, code, body)
	}
	old.Kill()
}
