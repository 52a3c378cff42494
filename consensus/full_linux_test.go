package consensus

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/consensus/internal/raftlog"
)

// These tests make the system itself refuse a write, each in a process of its own.

func TestAWriteThatStopsHalfWayIsMadeGood(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		runChild(t, nil)
		return
	}
	var unlimited syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &unlimited))
	survive(t, t.TempDir(), syscall.EFBIG,
		// No write may pass this offset, not even within a file that is longer.
		func() error {
			return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: raftlog.SegmentBytes*3/4 + 1, Max: unlimited.Max})
		},
		func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &unlimited) })
}

func TestADiskThatIsReallyFullIsLivedThrough(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		runChild(t, &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		})
		return
	}
	path := t.TempDir()
	err := syscall.Mount("tmpfs", path, "tmpfs", 0, "size=24m")
	if err != nil {
		os.Exit(cannotMount)
	}
	defer func() { must(t, syscall.Unmount(path, syscall.MNT_DETACH)) }()
	hog := filepath.Join(path, "hog")
	survive(t, filepath.Join(path, "data"), syscall.ENOSPC,
		func() error {
			err := os.WriteFile(hog, make([]byte, 24<<20), 0o600)
			if errors.Is(err, syscall.ENOSPC) {
				return nil
			}
			return errors.Join(err, errors.New("the disk did not fill"))
		},
		func() error { return os.Remove(hog) })
}

// cannotMount is the exit code of a child that the system gives no file system of its own.
const cannotMount = 77

func runChild(t *testing.T, attributes *syscall.SysProcAttr) {
	if testing.Short() {
		t.Skip("it waits for a fault to end")
	}
	t.Parallel()
	cmd := child(t, "1")
	cmd.SysProcAttr = attributes
	out, err := cmd.CombinedOutput()
	if attributes != nil && (cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == cannotMount) {
		t.Skipf("it needs a mount in a user namespace: %v", err)
	}
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}

// survive has a group of one commit until the disk refuses, and again once it has room.
func survive(t *testing.T, path string, refusal error, fill, makeRoom func() error) {
	g, stop := lead(t, path)
	raise(t, g)
	setPolicy(t, g, `limits: [{name: before, rate: 1/s}]`)
	must(t, fill())
	commit := func(size int) bool { return logBallast(t, g, size) == nil }
	eventually(t, "a commit to fail", func() bool { return !commit(200 << 10) })
	committed := g.Machine().Applied()
	if !errors.Is(g.dir.Fault(), refusal) {
		t.Fatalf("the fault is %v", g.dir.Fault())
	}

	// These are shorter than the write that failed, so they do not hide what it left.
	must(t, makeRoom())
	eventually(t, "the fault to end", func() bool { return commit(10) && g.dir.Fault() == nil })
	setPolicy(t, g, `limits: [{name: after, rate: 1/s}]`)
	stop()

	g, stop, err := alone(t, path)
	must(t, err)
	defer stop()
	if p := g.Machine().View().Policies; p.Number != 2 || g.Machine().Applied() <= committed {
		t.Errorf("it starts with revision %d, at entry %d", p.Number, g.Machine().Applied())
	}
}
