package state

import (
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// regionsFeature is what this region has heard from the others. The asking and answering is in
// digest.go, and the copying of records in copies.go.
var regionsFeature = feature{
	local: []string{"Abroad"},
	apply: func(m *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Import != nil:
			return m.importDigest(v, c.Import)
		case c.Retire != nil:
			return v.retire(c.Retire), nil
		}
		return "", errNotMine
	},
	needs: func(c *Command) (Level, error) {
		if c.Import == nil {
			return Level1, nil
		}
		return c.Import.needs()
	},
	afterRestore: func(v, _ *View) {
		// The copies are now the backup's, so all must come again. Counting an import refuses
		// any digest that is on its way.
		v.Abroad = maps.Clone(v.Abroad)
		for region, a := range v.Abroad {
			a.Progress, a.Imports = Progress{Cluster: a.Cluster}, a.Imports+1
			v.Abroad[region] = a
		}
	},
}

// Abroad is what a region knows of another, from its digests.
type Abroad struct {
	Progress
	// Heritage is as in its last Digest.
	Heritage string `json:"heritage"`
	// Level is zero unless both it and this region are past level 1.
	Level Level `json:"level,omitempty"`
	// Imports counts its digests.
	Imports Sequence `json:"imports"`
	// Heard is when the last one came, and Current the time up to which the copies have
	// all of its records.
	Heard   bucket.Instant `json:"heard"`
	Current bucket.Instant `json:"current"`
	Policy  Stamp          `json:"policy"`
	Peers   []Peer         `json:"peers"`
	// Parts is as in its last Digest.
	Parts map[string]PartSummary `json:"parts,omitempty"`
	// Hears says that it has heard from this region too, and Follows is its Current for each.
	Hears   bool                             `json:"hears"`
	Follows map[bucket.Region]bucket.Instant `json:"follows,omitempty"`
}

// Import takes another region's digest. Without Peers or Parts, those are as before.
type Import struct {
	Digest
	// After is how many had been imported when its query was made. One that is sent twice,
	// or arrives late, is refused.
	After Sequence `json:"after"`
}

// unpack returns the records of each page, and the reports.
func (d *Digest) unpack() (records [][]Record, reports []Reported, err error) {
	records = make([][]Record, len(d.Pages))
	for i := range d.Pages {
		page := &d.Pages[i]
		records[i], err = readRecords(page.Records)
		if err != nil {
			return nil, nil, err
		}
		if page.Partition >= bucket.Partitions || slices.ContainsFunc(page.Overrides, func(o *SetOverride) bool { return o == nil || o.Override == nil }) {
			return nil, nil, wire.ErrMalformed
		}
	}
	r := wire.Read(d.Reports)
	for r.More() {
		reports = append(reports, Reported{ID: ReportID(r.Int()), Usage: readUsage(&r)})
	}
	return records, reports, r.End()
}

func (d *Digest) needs() (level Level, _ error) {
	pages, reports, err := d.unpack()
	if d.Level != 0 || d.Parts != nil {
		level = Level2
	}
	for i := 0; i < len(d.Pages) && err == nil; i++ {
		for _, set := range d.Pages[i].Overrides {
			level = max(level, set.needs())
		}
	}
	for _, records := range pages {
		for i := range records {
			level = max(level, levelOf(&records[i].Bucket))
		}
	}
	for i := range reports {
		level = max(level, levelOf(&reports[i].Used))
	}
	return level, err
}

func (m *Machine) importDigest(v *View, in *Import) (Refusal, error) {
	records, reports, err := in.unpack()
	if err != nil {
		return "", err
	}
	a, known := v.Abroad[in.Region]
	switch {
	case in.After != a.Imports || in.Region == v.Region:
		return Stale, nil
	case !known && len(v.Abroad) >= bucket.MaxRegions-1:
		return Full, nil
	case a.Cluster != in.Cluster:
		if a.Heritage != in.Heritage && a.Current != 0 {
			m.offerCopies(v, &in.Digest)
		}
		a.Progress, a.Heritage, a.Parts = Progress{Cluster: in.Cluster}, in.Heritage, nil
	}
	a.Imports, a.Seen, a.Heard, a.Policy = a.Imports+1, in.Index, v.At, in.Policy
	a.Hears, a.Follows, a.Level = in.Hears, in.Follows, in.Level
	if in.Peers != nil {
		a.Peers = in.Peers
	}
	if in.Parts != nil {
		a.Parts = in.Parts
	}
	if m.mergeAgreed(v, a, &in.Digest) {
		a.Merged = in.Regrouped
	}

	a.Round = in.Round
	a.Round.Limits = slices.DeleteFunc(slices.Sorted(slices.Values(in.Round.Limits)), func(id bucket.LimitID) bool { return !v.wants(id, in.Region) })
	cleared := m.makeWayForCopies(v, a.Round.Limits)
	if cleared {
		a.Round = Round{} // The records that were here are gone, so all must come.
	}
	if a.Round.Since > 0 && a.Round.Until == 0 {
		a.Current = a.Round.Began
	}
	m.copyIn(v, in.Pages, records, a.Round.Limits)
	v.receive(in.Region, slices.DeleteFunc(in.Released, func(id bucket.LimitID) bool { return !has(a.Round.Limits, id) }))
	m.takeReports(v, &in.Digest, reports)

	v.Abroad = editable(v.Abroad)
	v.Abroad[in.Region] = a
	return "", nil
}

// makeWayForCopies turns this region's own records of some limits into reports for their holder, before
// the holder's copies overwrite them. It reports whether there were such limits.
func (m *Machine) makeWayForCopies(v *View, limits []bucket.LimitID) bool {
	owed := slices.DeleteFunc(slices.Clone(limits), func(id bucket.LimitID) bool { return !v.Homed[id].Owed })
	for _, id := range owed {
		v.editHomed()
		v.Homed[id] = &Keeping{Custody: v.Homed[id].Custody}
	}
	if len(owed) > 0 {
		m.editAll(func(s *Shard) { s.convertToReports(v, owed) })
	}
	return len(owed) > 0
}

// copyIn stores the copies of some limits, in place of what was here.
func (m *Machine) copyIn(v *View, pages []Page, records [][]Record, limits []bucket.LimitID) {
	for i := range pages {
		page := &pages[i]
		if page.Overrides != nil {
			v.overrides = v.overrides.replacing(page.Partition, limits, page.Overrides, v.Index)
		}
		m.edit(page.Partition, func(s *Shard) { s.copyIn(page, records[i], limits, v.Owners[page.Partition].Epoch) })
	}
}

// takeReports makes another region's reports this one's, each once.
func (m *Machine) takeReports(v *View, from *Digest, reports []Reported) {
	last := map[bucket.LimitID]ReportID{}
	for _, r := range reports {
		id := r.Key.Limit
		if k := v.Homed[id]; k != nil && v.Decides(id) && r.ID > k.taken(from.Region, from.Cluster) {
			last[id] = max(last[id], r.ID)
			m.edit(r.Key.Subject.Partition(), func(s *Shard) { s.addReport(Reported{ID: firstReport(v.Index), Usage: r.Usage}) })
		}
	}
	for id, report := range last {
		next := *v.Homed[id]
		next.Taken = editable(next.Taken)
		v.editHomed()
		next.Taken[from.Region], v.Homed[id] = Taken{from.Cluster, report}, &next
	}
}

// Needs reports whether the policy names a region, or a limit's buckets are there.
func (v *View) Needs(region bucket.Region) bool {
	for id, k := range v.Homed {
		if (k.Holder == region || k.From == region) && v.Policies.InForce(id) != nil {
			return true
		}
	}
	return v.Policies.Current != nil && slices.Contains(v.Policies.Current.Regions, region)
}

// Retire forgets another region that is not needed. It is heard anew if it comes back.
type Retire struct {
	Region bucket.Region `json:"region"`
}

func (v *View) retire(r *Retire) Refusal {
	if v.Needs(r.Region) {
		return Needed
	}
	v.Abroad = maps.Clone(v.Abroad)
	delete(v.Abroad, r.Region)
	return ""
}

// HasReportsForOthers reports whether any usage waits for another region.
func (m *Machine) HasReportsForOthers() bool {
	v := m.View()
	for p := 0; p < len(m.shards) && len(v.Homed) > 0; p++ {
		if m.shards[p].hasReportsOf(func(id bucket.LimitID) bool { return !v.Decides(id) }) {
			return true
		}
	}
	return false
}

// Reported returns how many buckets have usage that waits for an owner, here or elsewhere.
func (m *Machine) Reported() (buckets int) {
	for p := range m.shards {
		buckets += int(m.shards[p].reports.Load())
	}
	return buckets
}
