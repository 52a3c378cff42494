package raftlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"time"

	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/types"
)

const manifestFile = "manifest"

// manifest says which segments make up the log. Its file is a line of JSON, and a line with the
// CRC-32C of that.
type manifest struct {
	// Salt makes the seeds of this log's segments differ from any other's.
	Salt         uint32 `json:"salt"`
	SegmentBytes int64  `json:"segment_bytes"`
	// Segments is in the order of the entries. The last is the tail.
	Segments []span `json:"segments"`
	// NextID is the ID of the segment after the tail. Spare says that its file is ready. The log
	// moves on to it without saving the manifest, so a start looks for entries there too.
	NextID uint64 `json:"next_id"`
	Spare  bool   `json:"spare"`
}

// span is the part of a segment that is in the log.
type span struct {
	ID uint64 `json:"id"`
	// Base is the index of the first record in the file, and First of the first that is not deleted.
	Base  uint64 `json:"base"`
	First uint64 `json:"first"`
	// Last is zero for the tail.
	Last uint64 `json:"last,omitempty"`
}

// dropped reports whether a segment has been in the log, and no longer is.
func (m manifest) dropped(id uint64) bool {
	_, listed := slices.BinarySearchFunc(m.Segments, id, func(s span, id uint64) int { return cmp.Compare(s.ID, id) })
	return id < m.NextID && !listed
}

func checksumLine(text []byte) []byte {
	return fmt.Appendf(nil, "%08x\n", crc32.Checksum(text, castagnoli))
}

func (m manifest) encode() ([]byte, error) {
	text, err := json.Marshal(m)
	return slices.Concat(text, []byte("\n"), checksumLine(text)), err
}

func readManifest(path string) (m manifest, _ error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return manifest{}, describeMissing(path, err)
	}
	text, sum, _ := bytes.Cut(content, []byte("\n"))
	if !bytes.Equal(sum, checksumLine(text)) {
		return manifest{}, fmt.Errorf("the checksum of %s is wrong", shortName(path))
	}
	err = json.Unmarshal(text, &m)
	if err != nil || len(m.Segments) == 0 {
		return manifest{}, fmt.Errorf("%s does not describe a log", shortName(path))
	}
	return m, nil
}

func describeMissing(path string, err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is missing", shortName(path))
	}
	return err
}

// state returns the segments as raft-wal describes them.
func (m manifest) state() types.PersistentState {
	state := types.PersistentState{NextSegmentID: m.NextID}
	for _, s := range m.Segments {
		info := types.SegmentInfo{ID: s.ID, BaseIndex: s.Base, MinIndex: s.First, MaxIndex: s.Last, Codec: wal.CodecBinaryV1}
		if s.Last != 0 {
			info.SealTime = time.Unix(0, 0) // raft-wal asks only whether there is one.
		}
		state.Segments = append(state.Segments, info)
	}
	return state
}

// with returns the manifest of another state of the same log.
func (m manifest) with(state types.PersistentState) manifest {
	m.Spare = m.Spare && m.NextID == state.NextSegmentID
	m.NextID = state.NextSegmentID
	m.Segments = make([]span, len(state.Segments))
	for i, s := range state.Segments {
		m.Segments[i] = span{ID: s.ID, Base: s.BaseIndex, First: s.MinIndex, Last: s.MaxIndex}
	}
	return m
}
