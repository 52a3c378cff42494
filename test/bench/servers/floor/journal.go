package main

import (
	"log"
	"os"
	"runtime"
	"sync"
	"syscall"
)

const (
	// recordBytes is about what Varco logs for a check.
	recordBytes = 50
	// journalBytes are filled with zeros first, so that a sync has no metadata to write.
	journalBytes = 8 << 20
	pageBytes    = 4096
)

// A journal is the least that a durable answer takes: its callers share a write and a sync.
type journal struct {
	file   *os.File
	wanted chan struct{}

	mu sync.Mutex
	// synced is closed once the records of those who wait now are on disk.
	synced  chan struct{}
	waiting int
}

func openJournal(path string) *journal {
	j := &journal{file: must(os.Create(path)), wanted: make(chan struct{}, 1), synced: make(chan struct{})}
	for range journalBytes / pageBytes {
		must(j.file.Write(make([]byte, pageBytes)))
	}
	j.sync()
	go j.run()
	return j
}

// record returns once a record is on disk.
func (j *journal) record() {
	j.mu.Lock()
	synced := j.synced
	j.waiting++
	if j.waiting == 1 {
		j.wanted <- struct{}{}
	}
	j.mu.Unlock()
	<-synced
}

func (j *journal) run() {
	records, offset := make([]byte, journalBytes/2), 0
	for range j.wanted {
		runtime.Gosched() // as Varco does, to gather a larger group
		j.mu.Lock()
		synced, size := j.synced, min(j.waiting*recordBytes, len(records))
		j.synced, j.waiting = make(chan struct{}), 0
		j.mu.Unlock()
		must(j.file.WriteAt(records[:size], int64(offset)))
		j.sync()
		close(synced)
		offset = (offset + size) % (journalBytes / 2)
	}
}

func (j *journal) sync() {
	if err := syscall.Fdatasync(int(j.file.Fd())); err != nil {
		log.Fatal(err)
	}
}
