package export

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node/internal/regions"
)

// These keep a page, even escaped as JSON, within a frame between nodes and a message of gRPC.
const (
	// MaxPage is the most rows in a page.
	MaxPage = 5000
	// maxTextBytes ends a page early, where its attributes are long.
	maxTextBytes = 256 << 10
)

// Position is where a page ended.
type Position struct {
	// After is the last subject that has had all of its rows, if any has.
	After *bucket.Subject `json:"after,omitempty"`
	// Last is the last row so far, without its attributes and counts, if its subject has more.
	Last *usage.Row `json:"last,omitempty"`
}

func textBytes(row *usage.Row) (n int) {
	for _, a := range row.Attributes {
		n += len(a.Name) + len(a.Value)
	}
	return n
}

// packed readies a region's page to be sent: only a subject's first row has its attributes.
func packed(page usage.Page) usage.Page {
	bytes := 0
	for i := range page.Rows {
		switch row := &page.Rows[i]; {
		case i > 0 && row.Subject == page.Rows[i-1].Subject:
			row.Attributes = nil
		case bytes > maxTextBytes:
			page.Rows, page.Next = page.Rows[:i], &page.Rows[i-1].Subject
			return page
		default:
			bytes += textBytes(row)
		}
	}
	return page
}

// unpacked undoes what packed did to the rows.
func unpacked(rows []usage.Row) []usage.Row {
	for i := 1; i < len(rows); i++ {
		if rows[i].Subject == rows[i-1].Subject {
			rows[i].Attributes = rows[i-1].Attributes
		}
	}
	return rows
}

// merge makes one page of the regions' own.
func merge(q *Query, here bucket.Region, replies []regions.Reply[usage.Page]) (page Page) {
	var rows []usage.Row
	// Past the end of a region's page, that region's share of a row would be missing.
	var through *bucket.Subject
	// A row is final once it is in every region, even those that have no share of it yet.
	finalUntil := bucket.Never.Time()
	for _, reply := range replies {
		page.noteDoubt(here, &reply)
		own := reply.Answer
		rows = append(rows, unpacked(own.Rows)...)
		if own.Next != nil && (through == nil || usage.CompareSubjects(*own.Next, *through) < 0) {
			through = own.Next
		}
		if own.FinalUntil.Before(finalUntil) { // That of a region without an answer is zero.
			finalUntil = own.FinalUntil
		}
		if q.Position == nil {
			page.Unlisted = page.Unlisted.Plus(own.Unlisted)
		}
		page.addMeters(own.Meters)
	}
	if through != nil {
		rows = slices.DeleteFunc(rows, func(row usage.Row) bool { return usage.CompareSubjects(row.Subject, *through) > 0 })
		page.Next = &Position{After: through}
	}
	page.fill(q, summed(rows, finalUntil))
	return page
}

func (p *Page) noteDoubt(here bucket.Region, reply *regions.Reply[usage.Page]) {
	switch {
	case reply.Err != nil:
		p.Missing = append(p.Missing, Missing{reply.Region, reply.Err})
	case reply.Stale && reply.Region == here:
		p.Stale = true
	case reply.Stale:
		p.Missing = append(p.Missing, Missing{reply.Region, errCutOff})
	}
}

func (p *Page) addMeters(meters []*usage.Meter) {
	for _, m := range meters {
		if m != nil && !slices.ContainsFunc(p.Meters, func(had *usage.Meter) bool { return had.ID == m.ID }) {
			p.Meters = append(p.Meters, m)
		}
	}
}

// summed puts rows in order, and adds up the regions' shares of each.
func summed(rows []usage.Row, finalUntil time.Time) []usage.Row {
	slices.SortStableFunc(rows, usage.CompareRows)
	sums := rows[:0]
	for _, row := range rows {
		if last := len(sums) - 1; last >= 0 && usage.CompareRows(sums[last], row) == 0 {
			sums[last].Counts = sums[last].Plus(row.Counts)
			continue
		}
		row.Final = !row.End.After(finalUntil)
		sums = append(sums, row)
	}
	return sums
}

// fill takes the rows that follow q's position, until the page is full.
func (p *Page) fill(q *Query, rows []usage.Row) {
	complete, bytes := q.After, 0
	for i, row := range rows {
		if i > 0 && row.Subject != rows[i-1].Subject {
			complete = &rows[i-1].Subject
		}
		if at := q.Position; at != nil && at.Last != nil && usage.CompareRows(row, *at.Last) <= 0 {
			continue
		}
		if len(p.Rows) == q.Size || bytes > maxTextBytes {
			last := p.Rows[len(p.Rows)-1]
			p.Next = &Position{After: complete, Last: &usage.Row{Subject: last.Subject, Start: last.Start, End: last.End, Currency: last.Currency}}
			return
		}
		p.Rows, bytes = append(p.Rows, row), bytes+textBytes(&row)
	}
}
