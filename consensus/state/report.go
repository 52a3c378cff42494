package state

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Usage is what a member did to one bucket without its owner.
type Usage struct {
	Key  bucket.Key
	Rule bucket.RuleRef
	// Used has the admissions that still count, and the holds that were granted.
	Used bucket.Bucket
	// Amendments are for holds that are the owner's, or were reported before.
	Amendments []bucket.Amendment
}

// Reports is the usage that waits for the owner of one bucket, in the log's order.
type Reports []Reported

// After returns the reports that came after one.
func (rs Reports) After(id ReportID) Reports {
	for len(rs) > 0 && rs[0].ID <= id {
		rs = rs[1:]
	}
	return rs
}

// Amend applies every amendment to b, which has yet to be brought up to date.
func (rs Reports) Amend(b *bucket.Bucket, r *bucket.Rule) {
	for i := range rs {
		for _, a := range rs[i].Amendments {
			b.Amend(r, a)
		}
	}
}

// Merge adds what was used and held to b.
func (rs Reports) Merge(b *bucket.Bucket, r *bucket.Rule) {
	for i := range rs {
		if rs[i].Used.At != 0 {
			used := rs[i].Used.Clone()
			rs[i:].Amend(&used, r)
			b.Merge(r, used)
		}
	}
}

// ReportID rises with the entry that carried a report. One bucket's reports of one ID
// reach a shard together.
type ReportID uint64

// reportsPerEntry lets an entry that makes very many reports number them apart, so that
// another region can take them a few at a time.
const reportsPerEntry = 1 << 12

func firstReport(entry Index) ReportID { return ReportID(entry) * reportsPerEntry }

// Reported is usage that the log has, and that no record includes yet.
type Reported struct {
	ID ReportID
	Usage
}

// Report carries usage to the owners, through the log. Its sender repeats it,
// unchanged, until it hears the result; only the first copy counts.
type Report Proposal

// NewReport starts a report.
func NewReport(from Process, sequence Sequence) Report {
	return appendSender([]byte{kindReport}, from, sequence)
}

// Add appends usage.
func (r Report) Add(u *Usage) Report { return appendUsage(r, u) }

// needs returns the level that a region needs to take r, or an error if it is malformed.
func (r Report) needs() (level Level, _ error) {
	body := wire.Read(r[1:])
	for readSender(&body); body.More(); {
		usage := readUsage(&body)
		level = max(level, levelOf(&usage.Used))
	}
	return level, body.End()
}

func appendUsage(to []byte, u *Usage) []byte {
	to = wire.Bucket(wire.RuleRef(wire.Key(to, u.Key), u.Rule), &u.Used)
	to = wire.Int(to, len(u.Amendments))
	for _, a := range u.Amendments {
		to = wire.Amendment(to, a)
	}
	return to
}

func readUsage(r *wire.Reader) Usage {
	u := Usage{Key: r.Key(), Rule: r.RuleRef(), Used: r.Bucket()}
	for range r.Len() {
		u.Amendments = append(u.Amendments, r.Amendment())
	}
	return u
}

// takeReport reads a report's sender, and returns a draft that has had the report, or why it is refused.
func (m *Machine) takeReport(at bucket.Instant, r *wire.Reader) (*View, Refusal) {
	from, sequence := readSender(r)
	v := m.View().draft(m.applying, at)
	member := v.Running(from)
	if member == nil {
		return nil, NotFound
	}
	if sequence <= member.Reported {
		return nil, Stale
	}
	member.Reported = sequence
	return v, ""
}

func (m *Machine) report(at bucket.Instant, body []byte) (Result, error) {
	r := wire.Read(body)
	v, refusal := m.takeReport(at, &r)
	if refusal != "" {
		return Result{Refusal: refusal}, nil
	}

	var usage [bucket.Partitions][]Usage
	for r.More() {
		u := readUsage(&r)
		p := u.Key.Subject.Partition()
		usage[p], m.hasNews = append(usage[p], u), m.hasNews || !v.Decides(u.Key.Limit)
	}
	if err := r.End(); err != nil {
		return Result{}, err
	}
	for p := range usage {
		if usage[p] != nil {
			m.shards[p].report(m.applying, usage[p])
		}
	}
	m.publish(v)
	return Result{}, nil
}
