package state

import (
	"cmp"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Part is one partition's share of a commit.
type Part struct {
	Partition bucket.Partition
	Epoch     Epoch
	Records   []byte
	// Deltas has the records that [Bases.Add] wrote as deltas, and Basis what those rest on.
	Deltas []byte
	Basis  Basis
	// Audit has the entries that [AppendAudit] wrote.
	Audit []byte
	// Usage has the batches that [AppendUsage] wrote. Batches is how many, and does not travel.
	Usage   []byte
	Batches int
	// Release gives the partition up once the records are in: to Heir if that
	// member is still eligible, else to nobody.
	Release bool
	Heir    MemberID
}

// Size returns about how many bytes p takes in a commit.
func (p *Part) Size() int { return len(p.Records) + len(p.Deltas) + len(p.Audit) + len(p.Usage) }

// Commit carries records from their owner. One that is repeated, or arrives after a later one, or
// after its [Basis] has passed, is refused whole. A part whose epoch has passed is left out.
type Commit Proposal

// NewCommit starts a commit.
func NewCommit(from Process, sequence Sequence) Commit {
	return appendSender([]byte{kindCommit}, from, sequence)
}

// Following marks a commit that is sent while the one before it is unanswered. It is refused
// unless that one is the last that the log took from its sender. It needs level 2.
func (c Commit) Following() Commit {
	c[0] = kindFollowing
	return c
}

// Add appends a part.
func (c Commit) Add(p *Part) Commit {
	hasDeltas, hasAudit, hasUsage := len(p.Deltas) > 0, len(p.Audit) > 0, len(p.Usage) > 0
	c = wire.Flags(wire.Int(wire.Int(c, p.Partition), p.Epoch), p.Release, hasDeltas, hasAudit, hasUsage)
	c = wire.Bytes(wire.Bytes(c, p.Heir), p.Records)
	if hasDeltas {
		c = wire.Bytes(wire.Int(wire.Int(c, p.Basis.Revision), p.Basis.Until), p.Deltas)
	}
	if hasAudit {
		c = wire.Bytes(c, p.Audit)
	}
	if hasUsage {
		c = wire.Bytes(c, p.Usage)
	}
	return c
}

func readPart(r *wire.Reader) Part {
	p := Part{Partition: bucket.Partition(r.Below(bucket.Partitions)), Epoch: Epoch(r.Int())}
	var hasDeltas, hasAudit, hasUsage bool
	r.Flags(&p.Release, &hasDeltas, &hasAudit, &hasUsage)
	p.Heir, p.Records = MemberID(r.Bytes()), r.Bytes()
	if hasDeltas {
		p.Basis, p.Deltas = Basis{Revision: RevisionNumber(r.Int()), Until: r.Instant()}, r.Bytes()
	}
	if hasAudit {
		p.Audit = r.Bytes()
	}
	if hasUsage {
		p.Usage = r.Bytes()
	}
	return p
}

// needs returns the level that a region needs to take c, or an error if it is malformed.
func (c Commit) needs() (level Level, _ error) {
	if c[0] == kindFollowing {
		level = Level2
	}
	r := wire.Read(c[1:])
	for readSender(&r); r.More(); {
		part := readPart(&r)
		if part.Deltas != nil || part.Audit != nil || part.Usage != nil {
			level = Level2
		}
		if err := cmp.Or(checkDeltas(part.Deltas), checkUsage(part.Usage)); err != nil {
			return 0, err
		}
		if _, err := readAudit(part.Audit); err != nil {
			return 0, err
		}
		records := wire.Read(part.Records)
		var record Record
		for records.More() {
			record.read(&records)
			level = max(level, levelOf(&record.Bucket))
		}
		if err := records.End(); err != nil {
			return 0, err
		}
	}
	return level, r.End()
}

func appendSender(to []byte, from Process, sequence Sequence) []byte {
	return wire.Int(wire.Int(wire.Bytes(to, from.ID), from.Incarnation), sequence)
}

func readSender(r *wire.Reader) (Process, Sequence) {
	return Process{ID: MemberID(r.Bytes()), Incarnation: Incarnation(r.Int())}, Sequence(r.Int())
}

func (m *Machine) commit(at bucket.Instant, c Commit) (result Result, err error) {
	r := wire.Read(c[1:])
	from, sequence := readSender(&r)
	v := m.View()
	last := m.committed[from.ID]
	if v.Running(from) == nil || sequence <= last || c[0] == kindFollowing && sequence != last+1 {
		return Result{Refusal: Stale}, nil
	}
	if !v.hasBases(at, r) {
		return Result{Refusal: Stale}, nil
	}
	m.committed[from.ID] = sequence

	// A partition may have several parts, and its shard must take them as one.
	parts := &m.parts
	defer m.forgetParts()
	var next *View
	for r.More() {
		p := readPart(&r)
		if v.Owners[p.Partition] != (Ownership{Owner: from.ID, Epoch: p.Epoch}) {
			result.Disowned = append(result.Disowned, p.Partition)
			continue
		}
		parts[p.Partition] = append(parts[p.Partition], p)
		if err := m.auditPart(&p, at); err != nil {
			return Result{}, err
		}
		if !p.Release {
			continue
		}
		if next == nil {
			next = v.draft(m.applying, at)
		}
		if heir := v.Member(p.Heir); heir == nil || !heir.Eligible() {
			p.Heir = ""
		}
		next.setOwner(p.Partition, p.Heir)
	}
	err = r.End()
	in := intake{view: v, index: m.applying, at: at}
	for p := 0; p < bucket.Partitions && err == nil; p++ {
		if len(parts[p]) > 0 {
			err = m.shards[p].store(&in, v.Owners[p].Epoch, parts[p])
		}
	}
	m.hasNews = m.hasNews || in.shared
	m.deltas.applied.Add(in.deltas)
	if in.unmatched > 0 {
		m.deltas.unmatched.Add(in.unmatched)
		result.Refusal = Unmatched
	}
	if next != nil && err == nil {
		m.publish(next)
	}
	return result, err
}

// forgetParts lets go of the entry that they point into.
func (m *Machine) forgetParts() {
	for p := range m.parts {
		if parts := m.parts[p]; len(parts) > 0 {
			clear(parts)
			m.parts[p] = parts[:0]
		}
	}
}
