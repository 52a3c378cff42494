package rig

import "sync"

// Disk is a data directory in memory.
type Disk struct {
	mu    sync.Mutex
	notes map[string]string
	fault error
}

// Fail makes writes fail from now on, or with nil work again.
func (d *Disk) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = err
}

// Fault returns what Fail was last given.
func (d *Disk) Fault() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.fault
}

// Note returns a small file, and whether there is one.
func (d *Disk) Note(name string) (string, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	text, ok := d.notes[name]
	return text, ok
}

// WriteNote replaces a small file.
func (d *Disk) WriteNote(name, text string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault != nil {
		return d.fault
	}
	if d.notes == nil {
		d.notes = map[string]string{}
	}
	d.notes[name] = text
	return nil
}
