package state

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket/policy"
)

// Loading a large policy takes hundreds of milliseconds, and every commit behind its entry would wait
// for that. So a replica is shown the proposal before it is proposed, and does that work beside the log.
// This only saves time: an entry has the same effect whether or not it was prepared.

// maxPrepared bounds the proposals that wait for their entries. Some never get one.
const maxPrepared = 16

type preparations struct {
	mu sync.Mutex
	// waiting is oldest first.
	waiting []preparation
	upload  headAhead
	// late counts the policies that were loaded while the log waited.
	late atomic.Int64
}

type preparation struct {
	proposal Proposal
	command  *Command
}

// NeedsPreparing reports whether c carries a policy.
func (c Command) NeedsPreparing() bool {
	return c.Policy != nil || c.Adopt != nil || c.Upload != nil && c.Upload.InHead
}

// Prepare decodes a command and loads its policies, for the entry that will have the same bytes. It
// takes no lock that Apply waits for while it does so. It ignores what it cannot read, which the leader refuses.
func (m *Machine) Prepare(p Proposal) {
	var c Command
	if len(p) == 0 || p[0] != kindCommand || decodeJSON(p[1:], &c) != nil {
		return
	}
	switch {
	case c.Upload != nil:
		m.prepared.upload.follow(c.Upload)
	case c.Policy != nil:
		s := c.Policy
		r := s.revision()
		s.loaded, _ = r.Policy()
		if line := m.View().Policies.Lineage(s.Part); s.loaded != nil && s.mayRepeat(line) {
			s.compared, s.same = line.Latest, s.loaded.SameMeaning(line.Latest)
		}
		m.prepared.add(preparation{p, &c})
	case c.Adopt != nil:
		for i := range c.Adopt.Revisions {
			r := &c.Adopt.Revisions[i]
			r.loaded, _ = r.Policy()
		}
		m.prepared.add(preparation{p, &c})
	}
}

// LoadedLate returns how many policies this replica has loaded while its log waited, because their
// entries were not prepared.
func (m *Machine) LoadedLate() int { return int(m.prepared.late.Load()) }

func (ps *preparations) add(p preparation) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(ps.waiting) == maxPrepared {
		ps.waiting = slices.Delete(ps.waiting, 0, 1)
	}
	ps.waiting = append(ps.waiting, p)
}

// take gives each preparation out once, because putting a policy in force changes its limits.
func (ps *preparations) take(p Proposal) *Command {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	i := slices.IndexFunc(ps.waiting, func(w preparation) bool { return bytes.Equal(w.proposal, p) })
	if i < 0 {
		return nil
	}
	c := ps.waiting[i].command
	ps.waiting = slices.Delete(ps.waiting, i, i+1)
	return c
}

// command returns the command of an entry that is being applied.
func (ps *preparations) command(p Proposal) (*Command, error) {
	if c := ps.take(p); c != nil {
		return c, nil
	}
	c := new(Command)
	return c, decodeJSON(p[1:], c)
}

// load returns what a revision of the entry that is being applied means.
func (m *Machine) load(r *Revision) (*policy.Policy, error) {
	if r.loaded != nil {
		return r.loaded, nil
	}
	m.prepared.late.Add(1)
	return r.Policy()
}
