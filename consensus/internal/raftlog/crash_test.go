package raftlog

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// platter is what a loss of power would leave of a directory at worst: of a file what was synced,
// and of the names those that were synced and have not been removed.
type platter struct {
	// synced is by the names that the files have now, and kept by those that would be left.
	synced, kept map[string][]byte
	// written is what the image on disk has.
	written map[string][]byte
}

func (p *platter) take(t *testing.T, dir string, s files.Step) {
	name := filepath.Base(s.Path)
	switch {
	case s.Op == files.Sync && s.Path == dir:
		p.kept = maps.Clone(p.synced)
	case s.Op == files.Sync:
		content, err := os.ReadFile(s.Path)
		must(t, err)
		p.synced[name] = content
		if _, named := p.kept[name]; named {
			p.kept[name] = content
		}
	case s.Op == files.Rename:
		p.synced[name] = p.synced[name+".new"]
	case s.Op == files.Create, s.Op == files.Remove:
		delete(p.synced, name)
		delete(p.kept, name)
	}
}

// model uses a log at random, and knows what a restart has to find in it. Every entry has a term
// of its own, by which it is known.
type model struct {
	*testing.T
	*rand.Rand
	log     *Log
	dir     string
	platter platter
	failing bool

	first uint64
	terms []uint64
	// sure is how many of the entries must survive. It leaves out those that a call, whether under
	// way or failed, may have deleted.
	sure int
	// possible has the terms of the entries that may be found after those.
	possible map[uint64]bool
	lastTerm uint64
}

func (m *model) last() uint64 { return m.first + uint64(len(m.terms)) - 1 }

// verify opens a directory as a restart would.
func (m *model) verify(dir, after string) {
	l, err := OpenToRead(dir)
	if err != nil {
		m.Fatalf("after %s: %v", after, err)
	}
	defer l.Close()
	first, _ := l.FirstIndex()
	last, _ := l.LastIndex()
	if m.sure > 0 && (first == 0 || first > m.first || last < m.first+uint64(m.sure)-1) {
		m.Fatalf("after %s the log has %d to %d, and lacks some of the %d from %d", after, first, last, m.sure, m.first)
	}
	for index := max(first, m.first); index <= last; index++ {
		var entry raft.Log
		must(m.T, l.GetLog(index, &entry))
		at := int(index - m.first)
		stored := at < len(m.terms) && entry.Term == m.terms[at]
		if !stored && (at < m.sure || !m.possible[entry.Term]) {
			m.Fatalf("after %s, entry %d is one that was replaced or deleted", after, index)
		}
	}
}

// before crashes in both ways before each step, and fails some.
func (m *model) before(s files.Step) error {
	m.verify(m.dir, fmt.Sprint("a kill before ", s))
	if m.failing && m.IntN(12) == 0 {
		return syscall.EIO
	}
	m.platter.take(m.T, m.dir, s)
	if s.Op != files.Write {
		m.verifyPlatter(fmt.Sprint("a loss of power after ", s))
	}
	return nil
}

func (m *model) verifyPlatter(after string) {
	image := m.dir + "-image"
	must(m.T, os.MkdirAll(image, 0o700))
	p := &m.platter
	for name := range p.written {
		if p.kept[name] == nil {
			must(m.T, os.Remove(filepath.Join(image, name)))
		}
	}
	for name, content := range p.kept {
		if !bytes.Equal(content, p.written[name]) {
			overwrite(m.T, filepath.Join(image, name), content)
		}
	}
	p.written = maps.Clone(p.kept)
	m.verify(image, after)
}

func (m *model) append(from uint64) {
	var batch []*raft.Log
	var terms []uint64
	for i := range uint64(1 + m.IntN(3)) {
		m.lastTerm++
		m.possible[m.lastTerm] = true
		batch = append(batch, &raft.Log{Index: from + i, Term: m.lastTerm, Data: make([]byte, m.IntN(2000))})
		terms = append(terms, m.lastTerm)
	}
	gap := from > m.last()+1
	if gap {
		m.sure = 0
	}
	err := m.log.StoreLogs(batch)
	if last, _ := m.log.LastIndex(); gap && (err == nil || last == 0) {
		m.first, m.terms = from, nil
	}
	if err == nil {
		m.terms = append(m.terms, terms...)
		m.sure, m.possible = len(m.terms), map[uint64]bool{}
	}
}

func (m *model) deleteLast(keep int) {
	m.sure = min(m.sure, keep)
	err := m.log.DeleteRange(m.first+uint64(keep), m.last())
	if err == nil {
		m.terms, m.possible = m.terms[:keep], map[uint64]bool{}
	}
}

func (m *model) deleteFirst(count int) {
	m.first, m.terms, m.sure = m.first+uint64(count), m.terms[count:], max(m.sure-count, 0)
	must(m.T, m.log.DeleteRange(0, m.first-1))
}

// restart goes on with whatever a kill would leave.
func (m *model) restart() {
	must(m.T, m.log.Close())
	fs := &files.System{Before: m.before}
	s, err := loadShelf(m.dir, os.O_RDWR, fs)
	must(m.T, err)
	m.log, err = open(s)
	must(m.T, err)
	failing := m.failing
	m.failing = false
	must(m.T, s.adopt())
	m.failing = failing

	first, _ := m.log.FirstIndex()
	last, _ := m.log.LastIndex()
	m.terms, m.possible = nil, map[uint64]bool{}
	if first != 0 {
		m.first = first
	}
	for index := m.first; index <= last; index++ {
		var entry raft.Log
		must(m.T, m.log.GetLog(index, &entry))
		m.terms = append(m.terms, entry.Term)
	}
	m.sure = len(m.terms)
}

func (m *model) act() {
	switch n := m.IntN(100); {
	case n < 50:
		m.append(m.last() + 1)
	case n < 52:
		m.append(m.last() + 10)
	case n < 60 && len(m.terms) > 0:
		m.deleteLast(max(0, len(m.terms)-1-m.IntN(10)))
	case n < 72 && len(m.terms) > 1:
		m.deleteFirst(1 + m.IntN(len(m.terms)-1))
	case n < 78:
		m.restart()
	default:
		// The upkeep runs only here, so that it is often late, and a seed always does the same.
		_ = m.log.shelf.tidy(m.Context())
	}
	m.verifyPlatter("a call")
}

func TestWhatWasStoredSurvivesACrashOrAFailureAtAnyStep(t *testing.T) {
	seeds, calls := uint64(12), 150
	if testing.Short() {
		seeds, calls = 2, 60
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), first: 1, possible: map[uint64]bool{}}
			m.log, m.dir = newLog(t, nil)
			defer func() { m.log.Close() }()
			m.log.shelf.stopUpkeep()
			must(t, m.log.shelf.tidy(t.Context()))
			m.platter.synced = map[string][]byte{}
			for _, path := range append(segmentsIn(t, m.dir), filepath.Join(m.dir, manifestFile), m.dir) {
				m.platter.take(t, m.dir, files.Step{Op: files.Sync, Path: path})
			}
			m.log.shelf.fs.Before, m.failing = m.before, seed%2 == 1
			for range calls {
				m.act()
			}

			// Once the disk works again, so does the log, and it leaves no garbage.
			m.failing = false
			stored := len(m.terms)
			m.append(m.last() + 1)
			must(t, m.log.shelf.tidy(t.Context()))
			if named := len(m.log.shelf.manifest().Segments) + 1; len(m.terms) == stored || len(segmentsIn(t, m.dir)) != named {
				t.Errorf("it took %d more entries, and has %v for %d segments", len(m.terms)-stored, segmentsIn(t, m.dir), named)
			}
		})
	}
}
