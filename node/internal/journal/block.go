package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/varco-limiter/varco/bucket/wire"
)

// A block is one minute as the disk has it:
//
//	magic, the length of the body, its CRC-32C
//	body: id, minute, and then entries
//	entry: the number of its cause, the cause itself if that is new, fingerprint, count
type block struct {
	id     uint64
	minute Minute
	data   []byte
}

const (
	// magic names the format, and lets a reader find the next block after a damaged one.
	magic       = "VDJ1"
	headerBytes = len(magic) + 4 + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// block returns m in at most so many bytes. The entries that do not fit are counted as unnamed.
func (m *minute) block(most int) block {
	data := wire.Int(wire.Hash(append([]byte(magic), make([]byte, headerBytes-len(magic))...), m.id), m.start)
	numbers := map[*Cause]int{}
	write := func(e entry, room int) (fits bool) {
		number, known := numbers[e.cause]
		if !known {
			number = len(numbers)
		}
		longer := wire.Int(data, number)
		if !known {
			longer = appendCause(longer, e.cause)
		}
		longer = wire.Int(wire.Hash(longer, e.subject), e.count)
		if len(longer) > room {
			return false
		}
		data, numbers[e.cause] = longer, number
		return true
	}

	// An eighth of the room is for saying what was left out.
	full, left := false, map[*Cause]int64{}
	for place, i := range m.byClaim() {
		e := m.entries[i]
		if !full {
			full = place >= maxEntries || !write(e, most-most/8)
		}
		if full {
			left[e.cause] += e.count
		}
	}
	leftOfLimit := map[Cause]int64{}
	for cause, count := range left {
		leftOfLimit[cause.withoutSubject()] += count
	}
	for cause, count := range leftOfLimit {
		write(entry{entryKey{unnamed, &cause}, count}, most)
	}

	body := data[headerBytes:]
	binary.BigEndian.PutUint32(data[len(magic):], uint32(len(body)))
	binary.BigEndian.PutUint32(data[len(magic)+4:], crc32.Checksum(body, castagnoli))
	return block{m.id, m.start, data}
}

// blocksOf returns the whole blocks of a file, and whether it has anything else.
func blocksOf(file []byte) (blocks []block, damaged bool) {
	for len(file) > 0 {
		if b, ok := firstBlock(file); ok {
			blocks, file = append(blocks, b), file[len(b.data):]
			continue
		}
		damaged = true
		next := bytes.Index(file[1:], []byte(magic))
		if next < 0 {
			break
		}
		file = file[1+next:]
	}
	return blocks, damaged
}

func firstBlock(file []byte) (_ block, ok bool) {
	if len(file) < headerBytes || string(file[:len(magic)]) != magic {
		return block{}, false
	}
	length, sum := binary.BigEndian.Uint32(file[len(magic):]), binary.BigEndian.Uint32(file[len(magic)+4:])
	body := file[headerBytes:]
	if length > largeMinuteBytes || int(length) > len(body) || crc32.Checksum(body[:length], castagnoli) != sum {
		return block{}, false
	}
	r := wire.Read(body[:length])
	b := block{id: r.Hash(), minute: Minute(r.Int()), data: file[:headerBytes+int(length)]}
	return b, !r.Failed()
}

// entries yields those of b.
func (b block) entries(yield func(entry) bool) {
	r := wire.Read(b.data[headerBytes:])
	r.Hash()
	r.Int()
	var causes []*Cause
	for r.More() {
		number := r.Below(len(causes) + 1)
		if number == len(causes) {
			causes = append(causes, new(readCause(&r)))
		}
		e := entry{entryKey{Fingerprint(r.Hash()), causes[number]}, r.Int()}
		if r.Failed() || !yield(e) {
			return
		}
	}
}
