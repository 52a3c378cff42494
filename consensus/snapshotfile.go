package consensus

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

// Raft keeps each snapshot in a directory of its own, with these names.
const (
	descriptionFile  = "meta.json"
	stateFile        = "state.bin"
	unfinishedSuffix = ".tmp"
)

// snapshotFile is a snapshot that Raft's store wrote. A start does not read it through that store,
// which writes to the directory as it opens, and goes over the file twice.
type snapshotFile struct {
	raft.SnapshotMeta
	CRC []byte
	dir string
}

// findSnapshot returns the snapshot that Raft will go by, which is zero if there is none.
func findSnapshot(dataDir string) (snapshotFile, error) {
	entries, err := os.ReadDir(filepath.Join(dataDir, snapshotsDir))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return snapshotFile{}, err
	}
	var found []snapshotFile
	var unreadable error
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasSuffix(entry.Name(), unfinishedSuffix) {
			continue
		}
		s, err := describeSnapshot(filepath.Join(dataDir, snapshotsDir, entry.Name()))
		if err != nil {
			// Beside a sound one, this is what a crash left of the snapshot before it.
			unreadable = fmt.Errorf("%s/%s cannot be read: %w", snapshotsDir, entry.Name(), err)
			continue
		}
		found = append(found, s)
	}
	if len(found) == 0 {
		return snapshotFile{}, unreadable
	}
	return slices.MaxFunc(found, func(a, b snapshotFile) int {
		return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Index, b.Index), cmp.Compare(a.ID, b.ID))
	}), nil
}

func describeSnapshot(dir string) (snapshotFile, error) {
	text, err := os.ReadFile(filepath.Join(dir, descriptionFile))
	if err != nil {
		return snapshotFile{}, err
	}
	s := snapshotFile{dir: dir}
	err = json.Unmarshal(text, &s)
	if err == nil && (s.ID != filepath.Base(dir) || s.Version != raft.SnapshotVersionMax) {
		err = fmt.Errorf("%s does not describe it", descriptionFile)
	}
	return s, err
}

// restore reads the snapshot into a machine, which must be thrown away after an error.
func (s snapshotFile) restore(machine *state.Machine) error {
	file, err := os.Open(filepath.Join(s.dir, stateFile))
	if err != nil {
		return fmt.Errorf("the snapshot: %w", err)
	}
	defer file.Close()
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	refusal := machine.Restore(io.TeeReader(file, sum))
	_, err = io.Copy(sum, file)
	if err != nil {
		return fmt.Errorf("the snapshot: %w", err)
	}
	// The checksum speaks first, since damage can look like a newer format.
	if !bytes.Equal(sum.Sum(nil), s.CRC) {
		return errors.New("the snapshot's checksum is wrong")
	}
	return refusal
}
