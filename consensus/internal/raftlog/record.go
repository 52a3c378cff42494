package raftlog

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// A record is one entry in a segment. Its numbers are big-endian.
//
//	4 bytes  CRC-32C of the next 20
//	4        CRC-32C of the entry
//	4        the entry's length
//	4        how many records come before this one in its append
//	8        the entry's index
//	         the entry, in raft-wal's encoding
//	1        endMark
const (
	headerBytes = 24
	// endMark is not zero, so a record that was written to its end can be told from one that was not.
	endMark = 0xff
	// sectorBytes is the least that a disk writes whole or not at all.
	sectorBytes = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seed starts every checksum of one segment. It is random, so that neither another segment's
// records nor bytes that a caller put in an entry can pass for this one's.
type seed uint32

func (s seed) sum(data []byte) uint32 { return crc32.Update(uint32(s), castagnoli, data) }

type header struct {
	entrySum, length, before uint32
	index                    uint64
}

func (h header) recordBytes() int { return headerBytes + int(h.length) + 1 }

func (s seed) appendRecord(to []byte, index uint64, before int, entry []byte) []byte {
	start := len(to)
	to = binary.BigEndian.AppendUint32(to, 0)
	to = binary.BigEndian.AppendUint32(to, s.sum(entry))
	to = binary.BigEndian.AppendUint32(to, uint32(len(entry)))
	to = binary.BigEndian.AppendUint32(to, uint32(before))
	to = binary.BigEndian.AppendUint64(to, index)
	binary.BigEndian.PutUint32(to[start:], s.sum(to[start+4:]))
	return append(append(to, entry...), endMark)
}

// header reads the header at the start of data, and reports whether it is sound.
func (s seed) header(data []byte) (header, bool) {
	if len(data) < headerBytes {
		return header{}, false
	}
	h := header{
		entrySum: binary.BigEndian.Uint32(data[4:]),
		length:   binary.BigEndian.Uint32(data[8:]),
		before:   binary.BigEndian.Uint32(data[12:]),
		index:    binary.BigEndian.Uint64(data[16:]),
	}
	return h, h.index != 0 && binary.BigEndian.Uint32(data) == s.sum(data[4:headerBytes])
}

// entry reads the record at the start of data, and reports whether it is sound and has that index.
func (s seed) entry(data []byte, index uint64) ([]byte, bool) {
	h, sound := s.header(data)
	if !sound || h.index != index || len(data) < h.recordBytes() {
		return nil, false
	}
	entry := data[headerBytes : h.recordBytes()-1]
	return entry, s.sum(entry) == h.entrySum && data[h.recordBytes()-1] == endMark
}

// torn reports whether a crash can explain why the record of an index is not sound. rest is the
// file from that record, which is at offset, to its last byte that is not zero.
//
// An append begins only once the one before it is on disk, and writes over zeros. So a torn one
// is the last, and what it lacks reads as zeros: its end, or whole sectors.
func (s seed) torn(rest []byte, offset int64, index uint64) bool {
	if s.hasAppendAfter(rest, index) {
		return false
	}
	size := headerBytes
	if h, sound := s.header(rest); sound {
		size = h.recordBytes()
	}
	if size > len(rest) {
		return true
	}
	for from, to := 0, sectorBytes-int(offset%sectorBytes); from < size; from, to = to, to+sectorBytes {
		if len(trimZeros(rest[from:min(to, len(rest))])) == 0 {
			return true
		}
	}
	return false
}

// hasAppendAfter looks everywhere in data for a record of an append that began after an index.
func (s seed) hasAppendAfter(data []byte, index uint64) bool {
	for at := range data {
		h, sound := s.header(data[at:])
		if sound && h.index-uint64(h.before) > index {
			return true
		}
	}
	return false
}

// zeros is never written to.
var zeros [16 << 10]byte

func trimZeros(data []byte) []byte {
	for bytes.HasSuffix(data, zeros[:]) {
		data = data[:len(data)-len(zeros)]
	}
	return bytes.TrimRight(data, "\x00")
}

// label starts a segment's file, so that one that was wiped does not pass for an empty one.
func (s seed) label() []byte {
	return binary.BigEndian.AppendUint32([]byte(labelText), uint32(s))
}

const (
	labelText  = "varco log 1\n"
	labelBytes = int64(len(labelText)) + 4
)
