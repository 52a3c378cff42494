package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

const cannotWrite = "cannot write to its data directory"

// smallDisk mounts a file system of its own at dir. It returns functions that use up all
// its free space, and give that back.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	t.Helper()
	const size = 16 << 20
	noError(t, os.Mkdir(dir, 0o700))
	proc.SkipIfShort(t, "a tmpfs") // before it is mounted
	proc.Need(t, "the right to mount a tmpfs", unix.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"))
	t.Cleanup(func() { noError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	ballast := filepath.Join(dir, "ballast")
	fill = func() {
		if err := os.WriteFile(ballast, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
	}
	return fill, func() { noError(t, os.Remove(ballast)) }
}

// giveUpReserve turns the zeros at the end of a stopped node's segments into holes. The load of
// a test would take minutes to use up that room.
func giveUpReserve(t *testing.T, dir string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "log", "*.wal"))
	noError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		noError(t, err)
		noError(t, os.Truncate(path, int64(len(bytes.TrimRight(content, "\x00")))))
		noError(t, os.Truncate(path, int64(len(content))))
	}
}

// onFullDisk returns a lone node under load, a while after it said that its disk is full.
// With no other node, nothing but that disk can remember an admission.
func onFullDisk(t *testing.T) (s *scenario, n *proc.Node, free func()) {
	t.Helper()
	c := proc.NewCluster(t, traffic.Policy(exact, loose, leased))
	fill, makeRoom := smallDisk(t, c.DataDir("a"))
	c.Found("a")
	c.Node("a").AwaitLog("moved the log into segments")
	c.Node("a").Stop()
	giveUpReserve(t, c.DataDir("a"))
	c.Start("a")
	c.Settle()
	s, n = underLoad(t, c, exact, loose, leased), c.Node("a")
	filled := s.Now()
	fill()
	n.AwaitProblem(cannotWrite)
	n.AwaitLog("admitting nothing that cannot be recorded.*no space left on device")
	s.load.Await(t, 2*aWhile)
	return s, n, func() {
		makeRoom()
		s.Note(s.targets[n].Name, filled, history.Fault)
	}
}

func TestFullDiskAdmitsNothingUnrecorded(t *testing.T) {
	t.Parallel()
	s, n, free := onFullDisk(t)
	s.crash(func() {
		free()
		s.join("a")
	}, n)
	// What the node admitted and did not record, from a lease too, it would admit again.
	for b, admitted := range s.finish() {
		if admitted > b.Count {
			t.Errorf("%v admitted %d of %d", b, admitted, b.Count)
		}
	}
}

func TestFullDiskRecoversWithoutARestart(t *testing.T) {
	t.Parallel()
	s, n, free := onFullDisk(t)
	from := s.Now()
	free()
	s.settle()
	n.AwaitLog("the data directory takes writes again")
	s.Note(s.targets[n].Name, from, history.Fault, history.Loss)
	s.finish()
}

// limitFiles makes each write of a process fail past a size.
func limitFiles(t *testing.T, n *proc.Node, size uint64) {
	t.Helper()
	var limit unix.Rlimit
	noError(t, unix.Prlimit(n.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(size, limit.Max)
	noError(t, unix.Prlimit(n.PID(), unix.RLIMIT_FSIZE, &limit, nil))
}

func TestOthersTakeOverFromAFailingDisk(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	for _, role := range roles {
		t.Run(role.name, func(t *testing.T) {
			t.Parallel()
			s := startScenario(t)
			victim, from := role.pick(s.Cluster), s.Now()
			limitFiles(t, victim, 0)
			victim.AwaitProblem(cannotWrite)
			s.settle(victim)
			limitFiles(t, victim, unix.RLIM_INFINITY)
			s.settle()
			s.Note(s.targets[victim].Name, from, history.Fault, history.Loss)
			s.finish()
		})
	}
}
