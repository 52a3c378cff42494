package extsort

import (
	"bufio"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A scratch is a file of runs. Each is compressed, since the directory for temporary
// files is often in memory. A record is varints, which are its key less the one
// before and its length, and then its data.
type scratch struct {
	file *os.File
	// named says that the file is still in its directory.
	named bool
	runs  []*io.SectionReader
	size  int64
}

func newScratch() (*scratch, error) {
	file, err := os.CreateTemp("", "varco-sort-")
	if err != nil {
		return nil, scratchError(err)
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	err = os.Remove(file.Name())
	return &scratch{file: file, named: err != nil}, nil
}

func scratchError(err error) error {
	return fmt.Errorf("cannot sort in a scratch file; set TMPDIR to a directory with room: %w", err)
}

func (f *scratch) close() {
	if f == nil {
		return
	}
	f.file.Close()
	if f.named {
		os.Remove(f.file.Name())
	}
}

// addRun writes the records that each visits, which are in order.
func (f *scratch) addRun(each func(Visit) error) error {
	buffered := bufio.NewWriterSize(f.file, 64<<10)
	packed, _ := flate.NewWriter(buffered, flate.BestSpeed) // only a wrong level fails
	var last Key
	var record []byte
	err := each(func(key Key, data []byte) error {
		record = record[:0]
		for i := range key {
			record = binary.AppendVarint(record, key[i]-last[i])
		}
		last = key
		record = append(binary.AppendVarint(record, int64(len(data))), data...)
		_, err := packed.Write(record)
		if err != nil {
			return scratchError(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = errors.Join(packed.Close(), buffered.Flush())
	if err != nil {
		return scratchError(err)
	}
	end, err := f.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return scratchError(err)
	}
	f.runs = append(f.runs, io.NewSectionReader(f.file, f.size, end-f.size))
	f.size = end
	return nil
}

// A cursor is a run, stopped at a record.
type cursor struct {
	source *bufio.Reader
	key    Key
	data   []byte
}

func newCursor(run io.Reader) *cursor { return &cursor{source: bufio.NewReader(flate.NewReader(run))} }

// next returns io.EOF after the last record.
func (c *cursor) next() error {
	for i := range c.key {
		step, err := binary.ReadVarint(c.source)
		if err != nil {
			return err
		}
		c.key[i] += step
	}
	length, err := binary.ReadVarint(c.source)
	if err != nil {
		return err
	}
	c.data = slices.Grow(c.data[:0], int(length))[:length]
	_, err = io.ReadFull(c.source, c.data)
	return err
}
