package state

import (
	"fmt"

	"github.com/varco-limiter/varco/bucket"
)

// Restore puts a whole upload in the place of the region's state, in one entry. Propose it
// only once the last piece was accepted. Repeated or late, it finds no upload.
//
// Every partition keeps its owner, so none has two, and starts a new epoch. That makes the
// owner drop what it remembers, and the log refuse its records until it has.
type Restore struct {
	ID UploadID `json:"id"`
}

func (m *Machine) restore(v *View, r *Restore) (Refusal, error) {
	u := m.upload
	if u == nil || u.id != r.ID || !u.ended {
		return Stale, nil
	}
	if u.err != nil {
		return "", fmt.Errorf("the snapshot that the region restored: %w", u.err)
	}
	m.upload = nil

	saved, old := u.head.View, *v
	replaced, taken := make([]contents, bucket.Partitions), old.takenFrom(u.head.Saver)
	for p := range bucket.Partition(bucket.Partitions) {
		c := &u.shards[p]
		c.dropReports(taken) // With new IDs, they would be taken again.
		old.Owners[p].Epoch = max(old.Owners[p].Epoch, c.inherit(saved, saved.Owners[p], old.Index)) + 1
		saved.overrides.changed[p] = old.Index
		m.edit(p, func(s *Shard) { replaced[p], s.contents = s.contents, *c })
	}
	for i := range old.Members {
		if member := &old.Members[i]; member.Live {
			member.Ceiling = old.Policies.allowances(member.Ceiling)
		}
	}
	saved.Policies.startAfter(old.Policies.Number)

	// The cluster stays who it is, and no index of the other's log means anything in its own.
	// Whatever else a view has is the snapshot's.
	*v = *saved
	v.Founding, v.Index, v.At, v.Restored = old.Founding, old.Index, old.At, old.Index
	v.Raised = old.Raised
	v.Members, v.Banned, v.Owners, v.Opened = old.Members, old.Banned, old.Owners, old.Opened
	v.Turning, v.Turned, v.Rewritten, v.Regrouped = old.Turning, old.Index, old.Index, 0
	if v.Level() >= Level2 {
		v.At = max(v.At, saved.At) // Or its buckets would stand still until the clocks got there.
		v.dropOrphanedOverrides()
	}
	v.regroup()
	return "", m.rejoin(v, &old, replaced)
}

// inherit makes another cluster's shard one that this log wrote in an entry, and returns
// the last epoch that it mentions.
func (c *contents) inherit(saved *View, o Ownership, entry Index) Epoch {
	// The shard was copied later than the view, and may have seen later owners.
	last := o.Epoch
	for slot := range bucket.Slot(c.records.Len()) {
		last = max(last, *c.records.Note(slot))
	}
	for _, losses := range c.losses {
		last = max(last, losses[len(losses)-1].epoch)
	}
	if owner := saved.Member(o.Owner); owner != nil {
		for id, allowance := range saved.Policies.allowances(owner.Ceiling) {
			if saved.owns(id) {
				c.addLoss(id, loss{last, bucket.Loss{At: saved.At, Allowance: allowance}})
			}
		}
	}
	// Under its old ID a report could seem later than those to come, and the record that
	// includes it would remove them uncounted.
	for key, reports := range c.reported {
		for i := range reports {
			reports[i].ID = firstReport(entry) + ReportID(key.Subject.Lo%reportsPerEntry)
		}
	}
	c.index, c.journal = entry, journal{from: entry}
	return last
}

// startAfter renumbers a history that nobody has seen yet, so that its policy's number is
// past n. Members tell by that alone that a policy is new.
func (p *Policies) startAfter(n RevisionNumber) {
	raise := max(n+1, p.Number) - p.Number
	p.Number += raise
	for i := range p.History {
		p.History[i].Number += raise
	}
	for id, l := range p.retired {
		l.last += raise
		p.retired[id] = l
	}
}
