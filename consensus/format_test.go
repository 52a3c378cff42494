package consensus

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

// Its operator must not be told, as for damage, to move the directory away.
func TestALogWithANewerEntryAsksForThatVersion(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	entry := state.Proposal("c{}").Entry(1)
	entry[4] = state.Format + 1
	binary.BigEndian.PutUint32(entry, crc32.Checksum(entry[4:], crc32.MakeTable(crc32.Castagnoli)))
	must(t, errors.Join(dir.store.StoreLog(&raft.Log{Index: 1, Term: 1, Data: entry}), dir.Close()))

	_, err = OpenDir(path, "test", nil, quiet)
	if !errors.Is(err, state.ErrNewerFormat) || !strings.Contains(err.Error(), path+" needs the later Varco") {
		t.Error(err)
	}
}
