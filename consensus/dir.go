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
	"time"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/varco-limiter/varco/consensus/state"
)

// What a data directory holds.
const (
	logFile = "raft.db"
	// markFile is written once the log has an identity. Without it, a log that
	// was deleted or cut to nothing would pass for a first start.
	markFile     = "VARCO"
	snapshotsDir = "snapshots"

	dirFormat = 1
)

// lockWait is how long another process is given to let go of the log.
const lockWait = 100 * time.Millisecond

// Keys of the stable store, beside Raft's own.
var (
	identityKey = []byte("varco.identity")
	appliedKey  = []byte("varco.applied")
)

// identity is in the log's own file, so that neither can outlive the other: a
// voter that came back empty under its old ID would lose committed entries.
type identity struct {
	Format int    `json:"format"`
	Region string `json:"region"`
	state.Process
}

// Disk is told before each write to a data directory, and may delay or fail it.
type Disk interface{ BeforeWrite() error }

// Dir is an open, locked and verified data directory.
type Dir struct {
	path      string
	identity  identity
	store     *store
	snapshots raft.SnapshotStore
}

// OpenDir opens or creates the data directory of a member of region, and starts
// a new incarnation of that member. The disk may be nil.
func OpenDir(path, region string, disk Disk, log *slog.Logger) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	d, err := openDir(path, disk, log)
	if err != nil {
		return nil, err
	}
	if d.identity.ID == "" {
		d.identity = identity{Region: region, Process: state.Process{ID: state.MemberID(newID())}}
	}
	if d.identity.Region != region {
		err = fmt.Errorf("the data directory %s belongs to region %q, not %q", path, d.identity.Region, region)
	} else if err = d.incarnate(); err != nil {
		err = fmt.Errorf("cannot write to the data directory %s: %w", path, err)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

func openDir(path string, disk Disk, log *slog.Logger) (*Dir, error) {
	d := &Dir{path: path}
	err := d.load(disk, log)
	if err == nil {
		return d, nil
	}
	if d.store != nil {
		d.Close()
	}
	var pathErr *fs.PathError
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("the data directory %s is locked by another process", path)
	case errors.Is(err, state.ErrNewerFormat):
		return nil, newer(path, err)
	case errors.As(err, &pathErr) && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("cannot open the data directory %s: %w", path, err)
	}
	return nil, damaged(path, err)
}

func newer(path string, cause error) error {
	return fmt.Errorf("the data directory %s needs the later Varco that last ran on it: %w", path, cause)
}

func damaged(path string, cause error) error {
	return fmt.Errorf("the data directory %s is damaged (%w): move it away, and the node joins its region again as a new member", path, cause)
}

func (d *Dir) load(disk Disk, log *slog.Logger) (err error) {
	// bolt trusts its mapped file: damage shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			log.Debug("cannot read the log", "cause", cause)
			err = fmt.Errorf("%s has pages that make no sense", logFile)
		}
	}()

	_, unmarked := os.Stat(filepath.Join(d.path, markFile))
	if info, err := os.Stat(filepath.Join(d.path, logFile)); err == nil && info.Size() > 0 {
		if err := checkLength(filepath.Join(d.path, logFile), info.Size()); err != nil {
			return err
		}
	} else if unmarked == nil {
		return fmt.Errorf("%s is missing or empty", logFile)
	}
	bolt, err := raftbolt.New(raftbolt.Options{
		Path:                    filepath.Join(d.path, logFile),
		BoltOptions:             &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", logFile, err)
	}
	d.store = newStore(bolt, disk, log)

	switch stored, err := bolt.Get(identityKey); {
	case errors.Is(err, raftbolt.ErrKeyNotFound) && unmarked != nil:
	case err != nil:
		return fmt.Errorf("%s has no identity: %w", logFile, err)
	default:
		if err := json.Unmarshal(stored, &d.identity); err != nil {
			return fmt.Errorf("%s has no readable identity: %w", logFile, err)
		}
	}
	if d.identity.Format > dirFormat {
		return fmt.Errorf("%w (format %d; this one reads up to %d)", state.ErrNewerFormat, d.identity.Format, dirFormat)
	}
	return d.loadSnapshots(log)
}

// checkLength holds the log's size against its header, which is all that bolt reads
// of a file that it will not write.
func checkLength(path string, size int64) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return fmt.Errorf("%s: %w", logFile, err)
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if size < tx.Size() {
			return fmt.Errorf("%s is cut short: it has %d of its %d bytes", logFile, size, tx.Size())
		}
		return nil
	})
}

func (d *Dir) loadSnapshots(log *slog.Logger) error {
	unfinished, _ := fs.Glob(os.DirFS(d.path), snapshotsDir+"/*.tmp")
	for _, name := range unfinished {
		if err := os.RemoveAll(filepath.Join(d.path, name)); err != nil {
			return err
		}
	}
	// An older snapshot would be of no use: the log no longer reaches back to it.
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(d.path, 1, raftLogger(log))
	if err != nil {
		return err
	}
	d.snapshots = trickling{snapshots, d.path}
	return d.entries(func(_ state.Index, entry []byte) error { return state.Verify(entry) })
}

// entries calls f for each command that the log has after the snapshot.
func (d *Dir) entries(f func(state.Index, []byte) error) error {
	snapshot, err := d.snapshot()
	if err != nil {
		return err
	}
	last, err := d.store.LastIndex()
	if err != nil {
		return err
	}
	first, err := d.store.FirstIndex()
	if err != nil {
		return err
	}
	// A log that was cut to nothing behind its snapshot would pass for a new one.
	if first > snapshot.Index+1 || snapshot.ID == "" && d.applied() > state.Index(last) {
		return fmt.Errorf("the snapshot that %s follows is missing from %s, or cannot be read", logFile, snapshotsDir)
	}
	for index := snapshot.Index + 1; index <= last; index++ {
		var entry raft.Log
		err := d.store.GetLog(index, &entry)
		if err == nil && entry.Type == raft.LogCommand {
			err = f(state.Index(index), entry.Data)
		}
		if err != nil {
			return fmt.Errorf("entry %d of the log: %w", index, err)
		}
	}
	return nil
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
	return d.store.write(func() error { return d.store.BoltStore.SetUint64(appliedKey, uint64(index)) })
}

// snapshot describes the snapshot, and is zero if there is none.
func (d *Dir) snapshot() (raft.SnapshotMeta, error) {
	list, err := d.snapshots.List()
	if err != nil || len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

// replica reads the snapshot, and the log up to and including an entry.
func (d *Dir) replica(through state.Index) (*state.Machine, error) {
	machine := state.NewMachine()
	err := d.restore(machine)
	if err == nil {
		err = d.entries(func(index state.Index, entry []byte) (err error) {
			if index <= through {
				_, err = machine.Apply(index, entry)
			}
			return err
		})
	}
	switch {
	case errors.Is(err, state.ErrNewerFormat):
		return nil, newer(d.path, err)
	case err != nil:
		return nil, damaged(d.path, err)
	}
	return machine, nil
}

func (d *Dir) restore(machine *state.Machine) error {
	snapshot, err := d.snapshot()
	if err != nil {
		return err
	}
	if snapshot.ID == "" {
		// The list leaves out a snapshot whose description cannot be read.
		if unlisted, _ := fs.Glob(os.DirFS(d.path), snapshotsDir+"/*"); len(unlisted) > 0 {
			return fmt.Errorf("%s cannot be read", unlisted[0])
		}
		return nil
	}
	_, file, err := d.snapshots.Open(snapshot.ID)
	if err != nil {
		return fmt.Errorf("the snapshot: %w", err)
	}
	defer file.Close()
	return machine.Restore(file)
}

func (d *Dir) incarnate() error {
	d.identity.Format = dirFormat
	d.identity.Incarnation++
	stored, err := json.Marshal(d.identity)
	if err != nil {
		return err
	}
	if err := d.store.BoltStore.Set(identityKey, stored); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(d.path, markFile)); err == nil {
		return nil
	}
	return d.WriteNote(markFile, "This is the data directory of a Varco node.\n")
}

// Process returns the member and incarnation that opened d.
func (d *Dir) Process() state.Process { return d.identity.Process }

// Fault returns why a write failed, or nil if none has lately.
func (d *Dir) Fault() error { return d.store.lastFault() }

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
	path := filepath.Join(d.path, name)
	err := os.WriteFile(path+".new", []byte(text), 0o600)
	if err == nil {
		err = syncPath(path + ".new")
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err == nil {
		err = syncPath(d.path)
	}
	return err
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Close unlocks the directory. Close its Group first.
func (d *Dir) Close() error { return d.store.Close() }
