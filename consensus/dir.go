package consensus

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/varco-limiter/varco/consensus/internal/files"
	"github.com/varco-limiter/varco/consensus/state"
)

// What a data directory holds.
const (
	// logFile has the identity, and Raft's term and vote. Its lock is the directory's.
	logFile     = "raft.db"
	segmentsDir = "log"
	// markFile is written once the log has an identity. Without it, a log that
	// was deleted or cut to nothing would pass for a first start.
	markFile     = "VARCO"
	snapshotsDir = "snapshots"
)

// layout is where a data directory has the log's entries.
type layout int

const (
	// entriesInBolt has them in logFile. It is all that the first release reads, so a directory
	// keeps it until its region is at level 2.
	entriesInBolt layout = 1
	// entriesInSegments has them in segmentsDir.
	entriesInSegments layout = 2

	newestLayout = entriesInSegments
)

// lockWait is how long another process is given to let go of the log.
const lockWait = 100 * time.Millisecond

var errUsedMeanwhile = errors.New("another process used the directory after it was read")

// Keys of the stable store, beside Raft's own.
var (
	identityKey = []byte("varco.identity")
	appliedKey  = []byte("varco.applied")
)

// identity says where the log is, and a directory without that log is refused: a
// voter that came back empty under its old ID would lose committed entries.
type identity struct {
	Layout layout `json:"format"`
	Region string `json:"region"`
	state.Process
}

// Disk is told before each write to a data directory, and may delay or fail it.
type Disk interface{ BeforeWrite() error }

// Dir is an open, locked and verified data directory.
type Dir struct {
	path      string
	identity  identity
	fs        *files.System
	store     *store
	snapshots *syncingStore
	// machine is the replica that verifying the directory built, and that its Group goes on with.
	machine *state.Machine
	// moveFault is why the last attempt to move the log failed.
	moveFault atomic.Pointer[error]
}

// OpenDir opens or creates the data directory of a member of region, and starts
// a new incarnation of that member. The disk may be nil. A directory that is damaged,
// newer or another region's is refused, and left as it was.
func OpenDir(path, region string, disk Disk, log *slog.Logger) (*Dir, error) {
	err := os.MkdirAll(path, 0o700)
	if err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	found, err := readDir(path, committedEntries, log)
	if err != nil {
		return nil, err
	}
	if found.identity.ID != "" && found.identity.Region != region {
		return nil, fmt.Errorf("the data directory %s belongs to region %q, not %q", path, found.identity.Region, region)
	}
	d, err := takeDir(path, found, disk, log)
	if err != nil {
		return nil, err
	}
	if d.identity.ID == "" {
		d.identity = identity{Layout: entriesInBolt, Region: region, Process: state.Process{ID: state.MemberID(newID())}}
	}
	err = d.incarnate()
	if err != nil {
		d.Close()
		return nil, fmt.Errorf("cannot write to the data directory %s: %w", path, err)
	}
	return d, nil
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// readDir is the first half of opening a directory, and writes nothing.
func readDir(path string, r reach, log *slog.Logger) (found inspection, _ error) {
	err := guarded(log, func() (err error) {
		found, err = inspect(path, r)
		return err
	})
	if err != nil {
		return inspection{}, explain(path, err)
	}
	return found, nil
}

// takeDir is the second half: it locks a directory that was found sound, for writing.
func takeDir(path string, found inspection, disk Disk, log *slog.Logger) (*Dir, error) {
	d := &Dir{path: path, fs: new(files.System), identity: found.identity, machine: found.machine}
	err := guarded(log, func() error { return d.openStores(found.position, disk, log) })
	if err == nil {
		return d, nil
	}
	if d.store != nil {
		d.Close()
	}
	return nil, explain(path, err)
}

// guarded turns a panic into an error. bolt trusts its mapped file, so damage shows as a panic
// or a memory fault.
func guarded(log *slog.Logger, f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if cause != nil {
			log.Debug("cannot read the log", "cause", cause)
			err = fmt.Errorf("%s has pages that make no sense", logFile)
		}
	}()
	return f()
}

// explain tells an operator why a directory did not open, and what to do.
func explain(path string, err error) error {
	var pathErr *fs.PathError
	switch {
	case errors.Is(err, bolterrors.ErrTimeout), errors.Is(err, errUsedMeanwhile):
		return fmt.Errorf("the data directory %s is locked by another process", path)
	case errors.Is(err, state.ErrNewerFormat):
		return fmt.Errorf("the data directory %s needs the later Varco that last ran on it: %w", path, err)
	case errors.As(err, &pathErr) && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot open the data directory %s: %w", path, err)
	}
	return damaged(path, err)
}

// damaged advises for both cases, since the list of members may be just what cannot be read.
func damaged(path string, cause error) error {
	return fmt.Errorf("the data directory %s is damaged (%w): if its region has other members, move it away, and the node joins them as a new member; "+
		"if it was the only one, starting empty returns every quota, so keep the directory, start on a new one, and run 'varco snapshot restore' with a backup",
		path, cause)
}

func (d *Dir) openStores(inspected position, disk Disk, log *slog.Logger) error {
	held, err := openStorage(d.path, d.fs, log)
	if err != nil {
		return err
	}
	d.store = newStore(held, disk, log)
	err = d.openSnapshots(log)
	if err != nil {
		return err
	}

	// bolt cannot turn a reader's lock into a writer's, so for a moment nobody held either.
	now, err := positionOf(held)
	if err != nil {
		return err
	}
	snapshot, err := d.snapshot()
	now.snapshotID = snapshot.ID
	if err == nil && now != inspected {
		return errUsedMeanwhile
	}
	return err
}

func (d *Dir) openSnapshots(log *slog.Logger) error {
	unfinished, _ := fs.Glob(os.DirFS(d.path), snapshotsDir+"/*"+unfinishedSuffix)
	for _, name := range unfinished {
		err := os.RemoveAll(filepath.Join(d.path, name))
		if err != nil {
			return err
		}
	}
	// An older snapshot would be of no use: the log no longer reaches back to it.
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(d.path, 1, raftLogger(log))
	d.snapshots = &syncingStore{SnapshotStore: snapshots, dir: d.path, fs: d.fs}
	return err
}

// applied returns how much of the log is known to be committed.
func (d *Dir) applied() state.Index {
	index, _ := d.store.GetUint64(appliedKey)
	return state.Index(index)
}

// noteApplied records that, for the next start. Raft itself waits to hear it from a
// leader.
func (d *Dir) noteApplied(index state.Index) error {
	if index <= d.applied() {
		return nil
	}
	return d.store.write(func() error { return d.store.storage.SetUint64(appliedKey, uint64(index)) })
}

// snapshot describes the snapshot, and is zero if there is none.
func (d *Dir) snapshot() (raft.SnapshotMeta, error) {
	list, err := d.snapshots.List()
	if err != nil || len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

func (d *Dir) incarnate() error {
	d.identity.Incarnation++
	stored, err := json.Marshal(d.identity)
	if err != nil {
		return err
	}
	if err := d.store.storage.Set(identityKey, stored); err != nil {
		return err
	}
	if has(d.path, markFile) {
		return nil
	}
	return d.WriteNote(markFile, "This is the data directory of a Varco node.\n")
}

// Process returns the member and incarnation that opened d.
func (d *Dir) Process() state.Process { return d.identity.Process }

// Fault returns why a write failed, or nil if none has lately.
func (d *Dir) Fault() error { return d.store.lastFault() }

// MoveFault returns why the log could not be moved into segments. It is nil before the first
// attempt, and once one has succeeded.
func (d *Dir) MoveFault() error {
	if err := d.moveFault.Load(); err != nil {
		return *err
	}
	return nil
}

// UpkeepFault returns why the log cannot prepare its next segment or remove an old one, or nil.
// Appends may still succeed.
func (d *Dir) UpkeepFault() error { return d.store.upkeepFault() }

// Free returns how many more bytes fit on the directory's disk.
func (d *Dir) Free() (uint64, error) { return d.fs.Free(d.path) }

// Note returns the text of a note, and whether there is one.
func (d *Dir) Note(name string) (string, bool) {
	text, err := os.ReadFile(filepath.Join(d.path, name))
	return string(text), !errors.Is(err, fs.ErrNotExist)
}

// WriteNote keeps a small file for the directory's user. Once it returns the
// note survives a crash; a crash before that leaves the old text.
func (d *Dir) WriteNote(name, text string) error {
	if err := d.store.beforeWrite(); err != nil {
		return err
	}
	return d.fs.Replace(filepath.Join(d.path, name), []byte(text))
}

// Close unlocks the directory. Close its Group first.
func (d *Dir) Close() error {
	if d.snapshots != nil {
		d.snapshots.releasing.Wait()
	}
	return d.store.Close()
}
