package consensus

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/varco-limiter/varco/consensus/internal/raftlog"
	"github.com/varco-limiter/varco/consensus/state"
)

// reach is how much of the log goes into a replica. All of it is verified.
type reach int

const (
	// committedEntries are those that the directory's last user had applied.
	committedEntries reach = iota
	allEntries
)

// position is enough of a data directory to tell whether another process has used it since.
type position struct {
	identity identity
	// first and last are the ends of the log, and applied is how much of it is known to be committed.
	first, last, applied uint64
	snapshotID           string
}

// inspection is what a sound data directory holds.
type inspection struct {
	position
	machine *state.Machine
}

// inspect reads and verifies a data directory, and writes nothing to it. So one that is refused
// stays as it was, for a later Varco or for whoever tries to repair it.
func inspect(path string, r reach) (inspection, error) {
	found := inspection{machine: state.NewMachine()}
	log, err := openLogToRead(path)
	if err != nil {
		return inspection{}, err
	}
	if log != nil {
		defer log.Close()
		found.position, err = positionOf(log)
		if err != nil {
			return inspection{}, err
		}
	}
	if found.identity.ID == "" {
		sign := signOfUse(path)
		if sign != "" {
			return inspection{}, fmt.Errorf("%s is missing or empty, though %s shows that a node has run here", logFile, sign)
		}
	}

	snapshot, err := findSnapshot(path)
	if err != nil {
		return inspection{}, err
	}
	found.snapshotID = snapshot.ID
	err = found.checkWhole(snapshot.Index)
	if err != nil {
		return inspection{}, err
	}
	if snapshot.ID != "" {
		err = snapshot.restore(found.machine)
		if err != nil {
			return inspection{}, err
		}
	}

	for index := snapshot.Index + 1; index <= found.last; index++ {
		command, err := readEntry(log, index)
		if err != nil {
			return inspection{}, fmt.Errorf("entry %d of the log: %w", index, err)
		}
		if command == nil || r == committedEntries && index > found.applied {
			continue
		}
		_, err = found.machine.Apply(state.Index(index), command)
		if err != nil {
			return inspection{}, err
		}
	}
	return found, nil
}

// checkWhole returns an error unless the log and the snapshot, which ends at an index or is
// missing, have all entries between them.
func (p position) checkWhole(snapshot uint64) error {
	switch {
	case p.first > snapshot+1:
		return fmt.Errorf("the snapshot that %s follows is missing from %s", logFile, snapshotsDir)
	case p.applied <= max(p.last, snapshot):
		return nil
	case p.last == 0 && snapshot == 0:
		// A log that was cut to nothing behind its snapshot looks just like one that was wiped.
		return fmt.Errorf("the log is empty, but had entry %d: either it was wiped, or the snapshot that %s follows is missing from %s",
			p.applied, logFile, snapshotsDir)
	}
	// No crash tore the last entries: they had been applied.
	return fmt.Errorf("the log ends at entry %d, but had entry %d: its end was wiped, or an older copy was put back", p.last, p.applied)
}

// signsOfUse match what is written only once the log has an identity, so that no crash in a first
// start leaves one. The last three are the notes that a node keeps.
var signsOfUse = []string{
	markFile, nextLogFile, segmentsDir + "/manifest", segmentsDir + "/????????????????.wal", snapshotsDir + "/*-*-*/" + stateFile,
	"cluster", "leases", "policy-file",
}

// signOfUse names something in a directory that shows that a member has run on it, or nothing.
func signOfUse(path string) string {
	for _, pattern := range signsOfUse {
		names, _ := fs.Glob(os.DirFS(path), pattern) // It fails only for a bad pattern.
		if len(names) > 0 {
			return names[0]
		}
	}
	// A first start makes this before the identity, but after the file for it.
	if has(path, snapshotsDir) && !has(path, logFile) {
		return snapshotsDir
	}
	return ""
}

func has(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// openLogToRead returns nil if nothing was ever stored in the log, as after a crash in a first start.
func openLogToRead(dir string) (*storage, error) {
	path := filepath.Join(dir, logFile)
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	options := &bbolt.Options{ReadOnly: true, Timeout: lockWait}
	blank, err := readHeader(path, info.Size(), options)
	if err != nil || blank {
		return nil, err
	}
	bolt, err := raftbolt.New(raftbolt.Options{Path: path, BoltOptions: options})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", logFile, err)
	}
	return newStorage(dir, bolt, raftlog.OpenToRead)
}

// readHeader looks for two things that Raft's store would trip over: a file that is shorter than
// its header says, and a blank one, which lacks the store's tables.
func readHeader(path string, size int64, options *bbolt.Options) (blank bool, err error) {
	db, err := bbolt.Open(path, 0, options)
	if err != nil {
		return false, fmt.Errorf("%s: %w", logFile, err)
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if size < tx.Size() {
			return fmt.Errorf("%s is cut short: it has %d of its %d bytes", logFile, size, tx.Size())
		}
		table, _ := tx.Cursor().First()
		blank = table == nil
		return nil
	})
	return blank, err
}

// positionOf reads all of a position but the snapshot.
func positionOf(log *storage) (p position, err error) {
	p.identity, err = identityOf(log)
	if err != nil {
		return position{}, err
	}
	p.first, err = log.FirstIndex()
	if err != nil {
		return position{}, err
	}
	p.applied, _ = log.GetUint64(appliedKey) // It is missing until something has been applied.
	p.last, err = log.LastIndex()
	return p, err
}

// identityOf returns the zero identity for a log that has none yet.
func identityOf(log raft.StableStore) (id identity, _ error) {
	stored, err := log.Get(identityKey)
	if errors.Is(err, raftbolt.ErrKeyNotFound) {
		return identity{}, nil
	}
	if err == nil {
		err = json.Unmarshal(stored, &id)
	}
	// A later layout may have changed the other fields, so this comes before their error.
	if id.Layout > newestLayout {
		return identity{}, fmt.Errorf("%w (layout %d; this one reads up to %d)", state.ErrNewerFormat, id.Layout, newestLayout)
	}
	if err != nil {
		return identity{}, fmt.Errorf("%s has no readable identity: %w", logFile, err)
	}
	return id, nil
}

// readEntry verifies an entry. It returns nil for one of Raft's own.
func readEntry(log raft.LogStore, index uint64) (command []byte, _ error) {
	var entry raft.Log
	err := log.GetLog(index, &entry)
	if err != nil {
		return nil, err
	}
	if entry.Type == raft.LogConfiguration {
		// This panics on damage. Here that becomes a refusal; once Raft has started, it would be a crash.
		raft.DecodeConfiguration(entry.Data)
	}
	if entry.Type != raft.LogCommand {
		return nil, nil
	}
	return entry.Data, state.Verify(entry.Data)
}
