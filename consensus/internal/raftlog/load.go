package raftlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// loadShelf opens a log's files with a flag of os.OpenFile, and verifies every entry. It writes nothing.
func loadShelf(dir string, flag int, fs *files.System) (*shelf, error) {
	m, err := readManifest(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, err
	}
	s := newShelf(dir, m, fs)
	for _, span := range m.Segments {
		err = s.loadSegment(span, flag)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if m.Spare {
		err = s.loadSpare(flag)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *shelf) loadSegment(span span, flag int) error {
	file, err := os.OpenFile(s.path(span.ID), flag, 0)
	if err != nil {
		return describeMissing(s.path(span.ID), err)
	}
	segment := s.newSegment(span.ID, file)
	segment.base = span.Base
	s.segments[span.ID] = segment
	data, err := segment.read(s.segmentBytes)
	if err != nil {
		return err
	}
	return segment.scan(data, span.Last)
}

// loadSpare makes the spare the tail, if the log had moved on to it.
func (s *shelf) loadSpare(flag int) error {
	m := &s.current
	tailSpan := &m.Segments[len(m.Segments)-1]
	tail := s.segments[tailSpan.ID]
	next := max(tail.base, tail.LastIndex()+1)
	spareSpan := span{ID: m.NextID, Base: next, First: next}
	err := s.loadSegment(spareSpan, flag)
	if err != nil {
		return err
	}
	if spare := s.segments[m.NextID]; spare.LastIndex() == 0 && !spare.dirty {
		return nil
	}
	// The log moves on only after an append that succeeded.
	if tail.dirty || tail.LastIndex() == 0 {
		return tail.badEntry(next)
	}
	tailSpan.Last = tail.LastIndex()
	m.Segments = append(m.Segments, spareSpan)
	m.NextID, m.Spare, s.unsaved = m.NextID+1, false, true
	return nil
}

// adopt takes over from the last process. If that was killed, what it wrote last may be only in
// the system's cache, and from now on counts as stored. It may also have left garbage.
func (s *shelf) adopt() error {
	m := s.current
	err := s.fs.SyncData(s.segments[m.Segments[len(m.Segments)-1].ID].file)
	if err == nil {
		err = s.fs.SyncDir(s.dir)
	}
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		id, isSegment := segmentID(entry.Name())
		if isSegment && m.dropped(id) {
			s.garbage = append(s.garbage, id)
		}
	}
	return err
}

// segmentID reads the name of a file, and reports whether it is a segment's.
func segmentID(name string) (id uint64, _ bool) {
	_, err := fmt.Sscanf(name, segmentName, &id)
	return id, err == nil && name == fmt.Sprintf(segmentName, id)
}

// CheckRemovable returns an error if there is anything at a path but the files of a log, be that
// whole or not.
func CheckRemovable(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name := entry.Name()
		_, isSegment := segmentID(name)
		if !isSegment && name != manifestFile && name != manifestFile+files.Unfinished {
			return fmt.Errorf("%s is not Varco's, and must be moved away", filepath.Join(dir, name))
		}
	}
	return err
}
