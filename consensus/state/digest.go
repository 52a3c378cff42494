package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// digestBytes is the size past which the rest waits for the next digest. Checks share its
// connection, and wait behind it.
const digestBytes = 256 << 10

// Query is what one region asks another, again and again: all that it has yet to hear.
type Query struct {
	Region  bucket.Region `json:"region"`
	Cluster string        `json:"cluster"`
	// Level is its View.Raised. The answer has no record that it could not read.
	Level Level `json:"level,omitempty"`
	// Revisions are the ones that it has, and Floor the oldest that it would keep.
	Revisions []Stamp `json:"revisions"`
	Floor     Stamp   `json:"floor"`
	// Parts has the same for the parts of the policy that it may lack revisions of.
	Parts map[string]Holding `json:"parts,omitempty"`
	// Progress is how far it has followed the region that it asks.
	Progress Progress `json:"progress"`
	// Wanted has the limits that it wants copies of.
	Wanted []bucket.LimitID `json:"wanted,omitempty"`
	// Taken has the limits that it decides, each with the last report that it took.
	Taken map[bucket.LimitID]ReportID `json:"taken,omitempty"`
	// Tokens is the version of the other's tokens that it has merged, or empty if it takes none.
	Tokens string `json:"tokens,omitempty"`
}

// Progress is a place in another region's log, which any of its replicas can go on from.
type Progress struct {
	Cluster string `json:"cluster"`
	// Seen is the entry of its last digest, and Merged that of the custodies last merged.
	Seen   Index `json:"seen"`
	Merged Index `json:"merged"`
	Round  Round `json:"round"`
}

// Round is one pass through the partitions, for the records that changed after Since. It
// takes one digest, or many when there is much to catch up on.
type Round struct {
	Limits []bucket.LimitID `json:"limits,omitempty"`
	Since  Index            `json:"since"`
	// Until is the entry at which a round in progress began, at the time Began.
	Until     Index            `json:"until,omitempty"`
	Began     bucket.Instant   `json:"began,omitempty"`
	Partition bucket.Partition `json:"partition,omitempty"`
	After     *position        `json:"after,omitempty"`
}

// Digest answers a Query.
type Digest struct {
	Region  bucket.Region `json:"region"`
	Cluster string        `json:"cluster"`
	// Heritage outlasts a recovery, and is new only if the region was founded again from nothing.
	Heritage string         `json:"heritage"`
	Index    Index          `json:"index"`
	At       bucket.Instant `json:"at"`
	Policy   Stamp          `json:"policy"`
	Peers    []Peer         `json:"peers,omitempty"`
	// Level is its View.Raised.
	Level Level `json:"level,omitempty"`
	// Parts is nil unless both regions are past level 1.
	Parts map[string]PartSummary `json:"parts,omitzero"`
	// Hears says that it follows the region that asked, and Copied of which limits.
	Hears  bool             `json:"hears,omitempty"`
	Copied []bucket.LimitID `json:"copied,omitempty"`
	// Follows has the time up to which it has each region's records.
	Follows map[bucket.Region]bucket.Instant `json:"follows,omitempty"`
	// Custody is as of the entry Regrouped, and left out if that was merged already.
	Regrouped Index                      `json:"regrouped"`
	Custody   map[bucket.LimitID]Custody `json:"custody,omitempty"`

	// Round is how far the copies are after Pages. Released has the limits that are the
	// asker's from then on.
	Round    Round            `json:"round"`
	Pages    []Page           `json:"pages,omitempty"`
	Released []bucket.LimitID `json:"released,omitempty"`
	// Reports has usage of the limits that the asker decides.
	Reports []byte `json:"reports,omitempty"`
}

// Peer is a member of another region.
type Peer struct {
	ID MemberID `json:"id"`
	Contact
}

// Query returns what to ask another region.
func (v *View) Query(of bucket.Region) *Query {
	q := &Query{Region: v.Region, Cluster: v.Cluster, Level: v.Raised, Progress: v.Abroad[of].Progress}
	main := v.Policies.Lineage("").holding()
	q.Revisions, q.Floor, q.Parts = main.Revisions, main.Floor, v.partsToAsk(of)
	q.Taken = map[bucket.LimitID]ReportID{}
	for id, k := range v.Homed {
		if v.Decides(id) {
			q.Taken[id] = k.taken(of, q.Progress.Cluster)
		} else if v.wants(id, of) {
			q.Wanted = append(q.Wanted, id)
		}
	}
	slices.Sort(q.Wanted)
	return q
}

// wants reports whether a region's records of a limit may replace the ones here.
func (v *View) wants(id bucket.LimitID, from bucket.Region) bool {
	k := v.Homed[id]
	return k != nil && k.Source() == from && (!k.Owed || !v.IsTurning())
}

// News returns a channel that is closed when there may be more to tell q, or nil if there
// is already.
func (m *Machine) News(q *Query) <-chan struct{} {
	news, v, p := m.news.Load(), m.View(), &q.Progress
	if p.Cluster != v.Cluster || news.index > p.Round.Since || p.Round.Until != 0 ||
		!slices.Equal(v.sourcedHere(q.Wanted), p.Round.Limits) || v.Lacking(q) != nil {
		return nil
	}
	return news.next
}

// news is the last entry that other regions might care about.
type news struct {
	index Index
	next  chan struct{}
}

func (m *Machine) announce(index Index) {
	old := m.news.Swap(&news{index, make(chan struct{})})
	if old != nil {
		close(old.next)
	}
}

// sourcedHere returns those of the limits whose records are this region's.
func (v *View) sourcedHere(limits []bucket.LimitID) []bucket.LimitID {
	return slices.DeleteFunc(slices.Clone(limits), func(id bucket.LimitID) bool {
		k := v.Homed[id]
		return k == nil || k.Source() != v.Region
	})
}

// Digest answers q from a replica that is current as of the given time. It returns nil if
// q has heard from one that was further on.
func (m *Machine) Digest(q *Query, at bucket.Instant) *Digest {
	applied, v := m.Applied(), m.View()
	d := &Digest{Region: v.Region, Cluster: v.Cluster, Level: v.Raised, Index: applied, At: at, Policy: v.Policies.Stamp(), Regrouped: v.Regrouped}
	d.Parts = v.summariesFor(q)
	d.Heritage = fmt.Sprintf("%.8x", sha256.Sum256(v.Key))
	for i := range v.Members {
		d.Peers = append(d.Peers, Peer{v.Members[i].ID, v.Members[i].Contact})
	}
	d.Follows = map[bucket.Region]bucket.Instant{}
	for region, a := range v.Abroad {
		d.Follows[region] = a.Current
	}
	if a := v.Abroad[q.Region]; a.Cluster == q.Cluster {
		d.Hears = true
		if a.Round.Since > 0 {
			d.Copied = a.Round.Limits
		}
	}
	known := q.Progress.Cluster == v.Cluster
	if known && q.Progress.Seen > applied {
		return nil
	}
	if !known || q.Progress.Merged != v.Regrouped {
		d.Custody = map[bucket.LimitID]Custody{}
		for id, k := range v.Homed {
			d.Custody[id] = k.Custody
		}
	}
	if known {
		m.copyOut(v, q, d)
		d.Reports = m.reportsOut(v, q, applied)
	}
	return d
}

// copyOut goes on with the asker's round, or begins the next.
func (m *Machine) copyOut(v *View, q *Query, d *Digest) {
	r, limits := q.Progress.Round, v.sourcedHere(q.Wanted)
	// The journals have nothing of a limit from before it was this region's.
	if slices.ContainsFunc(limits, func(id bucket.LimitID) bool { return !slices.Contains(r.Limits, id) }) ||
		max(r.Since, r.Until) < v.Rewritten {
		r = Round{}
	}
	r.Limits = limits
	if r.Until == 0 {
		r.Until, r.Began = d.Index, d.At
	}
	for room := digestBytes; len(limits) > 0 && r.Partition < bucket.Partitions; {
		if room <= 0 {
			d.Round = r
			return
		}
		page := m.shards[r.Partition].page(v, &r, room, q.Level)
		if page.Whole || page.Records != nil || page.Overrides != nil {
			d.Pages, room = append(d.Pages, page), room-page.size()
		}
		r.After = page.Last
		if r.After == nil {
			r.Partition++
		}
	}
	d.Round = Round{Limits: limits, Since: r.Until, Began: r.Began}
	for _, id := range limits {
		if k := v.Homed[id]; k.From != "" && k.Holder == q.Region && !v.IsTurning() && v.Turned <= r.Until {
			d.Released = append(d.Released, id)
		}
	}
}

// reportsOut returns the oldest reports that the asker has not taken. While the partitions
// turn, an owner may have one in a record that it has yet to commit.
func (m *Machine) reportsOut(v *View, q *Query, applied Index) (encoded []byte) {
	if v.IsTurning() || len(q.Taken) == 0 {
		return nil
	}
	var due []*Reported
	wanted := func(id bucket.LimitID) bool {
		_, asked := q.Taken[id]
		return asked && !v.Decides(id)
	}
	for p := range m.shards {
		for key, reports := range m.shards[p].Reports(wanted) {
			reports = reports.After(q.Taken[key.Limit])
			for i := 0; i < len(reports) && reports[i].ID < firstReport(applied+1); i++ {
				due = append(due, &reports[i])
			}
		}
	}
	slices.SortStableFunc(due, func(a, b *Reported) int { return cmp.Compare(a.ID, b.ID) })
	for i, r := range due {
		if len(encoded) >= digestBytes && r.ID != due[i-1].ID {
			break
		}
		usage := r.Usage
		usage.Used = readableAt(q.Level, usage.Used)
		encoded = appendUsage(wire.Int(encoded, r.ID), &usage)
	}
	return encoded
}
