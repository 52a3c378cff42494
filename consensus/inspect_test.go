package consensus

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/crc64"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/varco-limiter/varco/consensus/internal/files"
	"github.com/varco-limiter/varco/consensus/state"
)

// unfinished is what a crash left of a snapshot. A start removes it, and a refusal must not.
const unfinished = snapshotsDir + "/9-9-9" + unfinishedSuffix

// usedDirectory has a snapshot, and a policy in the log after it.
func usedDirectory(t *testing.T, l layout) (path string) {
	path = t.TempDir()
	g, stop := lead(t, path)
	if l == entriesInSegments {
		must(t, g.dir.moveLog(t.Context()))
	}
	must(t, g.raft.Snapshot().Error())
	setPolicy(t, g, `limits: [{name: kept, rate: 1/s}]`)
	eventually(t, "a spare segment", func() bool {
		manifest, _ := os.ReadFile(filepath.Join(path, segmentsDir, "manifest"))
		return l == entriesInBolt || bytes.Contains(manifest, []byte(`"spare":true`))
	})
	stop()
	must(t, os.Mkdir(filepath.Join(path, unfinished), 0o700))
	return path
}

// hashes has every name under a directory, and the hash of each file.
func hashes(t *testing.T, path string) map[string][sha256.Size]byte {
	all := map[string][sha256.Size]byte{}
	must(t, filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(name)
		}
		all[name] = sha256.Sum256(content)
		return err
	}))
	return all
}

// An edit changes a data directory that is not in use.
type edit func(t *testing.T, path string)

func remove(pattern string) edit {
	return func(t *testing.T, path string) {
		paths, _ := filepath.Glob(filepath.Join(path, pattern))
		must(t, os.RemoveAll(paths[0]))
	}
}

func rewrite(pattern string, change func([]byte) []byte) edit {
	return func(t *testing.T, path string) {
		paths, _ := filepath.Glob(filepath.Join(path, pattern))
		data, err := os.ReadFile(paths[0])
		must(t, err)
		must(t, os.WriteFile(paths[0], change(data), 0o600))
	}
}

func replace(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) }
}

// appendEntry adds an entry to the log, and may note it as committed.
func appendEntry(kind raft.LogType, data []byte, committed bool) edit {
	return func(t *testing.T, path string) {
		log, err := openStorage(path, &files.System{}, quiet)
		must(t, err)
		defer log.Close()
		last, err := log.LastIndex()
		must(t, err)
		must(t, log.StoreLog(&raft.Log{Index: last + 1, Term: 1, Type: kind, Data: data}))
		if committed {
			must(t, log.SetUint64(appliedKey, last+1))
		}
	}
}

func entryOfANewerFormat() []byte {
	entry := state.Proposal("c{}").Entry(1)
	entry[4] = state.Format + 1
	binary.BigEndian.PutUint32(entry, crc32.Checksum(entry[4:], crc32.MakeTable(crc32.Castagnoli)))
	return entry
}

func raiseSnapshotFormat(data []byte) []byte {
	data[bytes.IndexByte(data, '\n')+1] = state.Format + 1
	return data
}

// writeNewerSnapshot gives the snapshot a later format, and the checksum to go with it.
func writeNewerSnapshot(t *testing.T, path string) {
	s, err := findSnapshot(path)
	must(t, err)
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	rewrite("snapshots/*/state.bin", func(data []byte) []byte {
		sum.Write(raiseSnapshotFormat(data))
		return data
	})(t, path)
	s.CRC = sum.Sum(nil)
	description, err := json.Marshal(s)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(s.dir, descriptionFile), description, 0o600))
}

func TestADirectoryThatIsRefusedIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	t.Run("with its entries in bolt", func(t *testing.T) {
		wantRefusals(t, entriesInBolt, refusalsOf(entriesInBolt, logFile))
	})
	t.Run("with its entries in segments", func(t *testing.T) {
		const tail, spare, manifest = "log/*0.wal", "log/*1.wal", "log/manifest"
		zero := func(data []byte) []byte { return make([]byte, len(data)) }
		zeroFromPolicy := func(data []byte) []byte {
			clear(data[bytes.Index(data, []byte(`"policy"`)):])
			return data
		}
		cases := refusalsOf(entriesInSegments, tail)
		maps.Copy(cases, map[string]refusal{
			"no segments":            {remove(segmentsDir), isDamaged, "log/manifest is missing"},
			"no manifest":            {remove(manifest), isDamaged, "log/manifest is missing"},
			"a changed manifest":     {rewrite(manifest, replace(`"first":1`, `"first":2`)), isDamaged, "the checksum of log/manifest"},
			"no tail":                {remove(tail), isDamaged, "0.wal is missing"},
			"no spare":               {remove(spare), isDamaged, "1.wal is missing"},
			"a tail cut short":       {rewrite(tail, func(data []byte) []byte { return data[:200] }), isDamaged, "0.wal is cut short"},
			"a tail of zeros":        {rewrite(tail, zero), isDamaged, "0.wal is not the segment"},
			"a tail of noise":        {rewrite(tail, noise), isDamaged, "0.wal is not the segment"},
			"zeros at the log's end": {rewrite(tail, zeroFromPolicy), isDamaged, "the log ends at entry"},
		})
		wantRefusals(t, entriesInSegments, cases)
	})
}

// The operator of a newer directory must not be told, as for damage, to move it away.
const isDamaged, isNewer = "is damaged", "needs the later Varco that last ran on it"

// refusal is an edit, and what a start says of it.
type refusal struct {
	edit           edit
	verdict, cause string
}

func noise(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) }

// refusalsOf returns the cases that both layouts have. entries is the file with the last of those.
func refusalsOf(l layout, entries string) map[string]refusal {
	page := os.Getpagesize()
	return map[string]refusal{
		"no log":          {remove(logFile), isDamaged, "raft.db is missing"},
		"an empty log":    {rewrite(logFile, func([]byte) []byte { return nil }), isDamaged, "raft.db is missing or empty"},
		"a log cut short": {rewrite(logFile, func(data []byte) []byte { return data[:3*page] }), isDamaged, "raft.db is cut short"},
		"a log of noise": {
			rewrite(logFile, func(data []byte) []byte { return append(data[:2*page], noise(data)...) }), isDamaged, "raft.db has pages that make no sense",
		},
		"another file":           {rewrite(logFile, noise), isDamaged, "raft.db: invalid database"},
		"a changed entry":        {rewrite(entries, replace(`"policy"`, `"pOlicy"`)), isDamaged, "checksum"},
		"a bad list of voters":   {appendEntry(raft.LogConfiguration, []byte("noise"), false), isDamaged, "raft.db"},
		"a changed snapshot":     {rewrite("snapshots/*/state.bin", replace(`"cluster"`, `"clUster"`)), isDamaged, "the snapshot's checksum"},
		"a changed format byte":  {rewrite("snapshots/*/state.bin", raiseSnapshotFormat), isDamaged, "the snapshot's checksum"},
		"a snapshot cut short":   {rewrite("snapshots/*/state.bin", func(data []byte) []byte { return data[:len(data)-1] }), isDamaged, "the snapshot's checksum"},
		"a snapshot that grew":   {rewrite("snapshots/*/state.bin", func(data []byte) []byte { return append(data, make([]byte, 1<<16)...) }), isDamaged, "the snapshot's checksum"},
		"a snapshot of nothing":  {remove("snapshots/*/state.bin"), isDamaged, "the snapshot: open"},
		"a bad description":      {rewrite("snapshots/*/meta.json", replace(`{`, `[`)), isDamaged, "cannot be read"},
		"an empty description":   {rewrite("snapshots/*/meta.json", func([]byte) []byte { return []byte("{}") }), isDamaged, "does not describe it"},
		"a newer layout":         {rewrite(logFile, replace(fmt.Sprintf(`"format":%d,"region":"test"`, l), `"format":9,"region":["te"]`)), isNewer, "layout 9; this one reads up to 2"},
		"a newer entry":          {appendEntry(raft.LogCommand, entryOfANewerFormat(), false), isNewer, "of the log: written by a newer version"},
		"an unknown command":     {appendEntry(raft.LogCommand, state.Proposal(`c{"teleport":{}}`).Entry(1), true), isNewer, "teleport"},
		"a newer snapshot":       {writeNewerSnapshot, isNewer, "the snapshot: written by a newer version"},
		"another region's files": {rewrite(logFile, replace(`"region":"test"`, `"region":"roma"`)), "belongs to region", `"roma", not "test"`},
	}
}

func wantRefusals(t *testing.T, l layout, cases map[string]refusal) {
	t.Parallel()
	sound := usedDirectory(t, l)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "data")
			must(t, os.CopyFS(path, os.DirFS(sound)))
			c.edit(t, path)
			before := hashes(t, path)
			wantRefusal := func(by string, err error) {
				if err == nil || !strings.Contains(err.Error(), path+" "+c.verdict) || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "\n") {
					t.Errorf("%s says: %v", by, err)
				}
				if !maps.Equal(hashes(t, path), before) {
					t.Errorf("%s changed the directory", by)
				}
			}

			_, stop, err := alone(t, path)
			if err == nil {
				stop()
			}
			wantRefusal("a start", err)
			// A recovery is given no region, and has words of its own for a directory with no log.
			if name != "another region's files" && name != "no log" {
				_, err = Recover(path, 0, quiet)
				wantRefusal("a recovery", err)
			}
		})
	}
}

func TestAStartClearsUpAfterACrashInASnapshot(t *testing.T) {
	t.Parallel()
	path := usedDirectory(t, entriesInSegments)
	halfRemoved := filepath.Join(path, snapshotsDir, "1-1-1")
	must(t, os.Mkdir(halfRemoved, 0o700))

	g, stop, err := alone(t, path)
	must(t, err)
	defer stop()
	if g.Machine().View().Policies.Current.Named("kept") == nil {
		t.Error("the policy is gone")
	}
	_, err = os.Stat(filepath.Join(path, unfinished))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the unfinished snapshot is still there: %v", err)
	}
}

func TestAFirstStartThatCrashedIsMadeAgain(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	blank, err := bbolt.Open(filepath.Join(path, logFile), 0o600, nil)
	must(t, err)
	must(t, blank.Close())

	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	defer dir.Close()
	if p := dir.Process(); p.ID == "" || p.Incarnation != 1 {
		t.Errorf("it starts as %v", p)
	}
}

// The replica that was read would be behind the log, and the incarnation used twice.
func TestADirectoryThatWasUsedAfterItWasReadIsRefused(t *testing.T) {
	t.Parallel()
	path := usedDirectory(t, entriesInSegments)
	found, err := readDir(path, committedEntries, quiet)
	must(t, err)
	other, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	must(t, other.Close())

	_, err = takeDir(path, found, nil, quiet)
	if err == nil || !strings.Contains(err.Error(), "another process") {
		t.Error(err)
	}
}
