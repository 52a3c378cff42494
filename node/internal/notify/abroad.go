package notify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// Usage stays in the region that counted it. So a shared limit's home lacks the denials that other
// regions answered and, after a move, a part of each subject's window. Its leader asks for those.
// Without an answer it goes by its own part, which makes a warning late and never false.

const (
	// askAbroadEvery is how often it asks what has changed.
	askAbroadEvery = 2 * time.Second
	// pageSize is how many parts are enough for one answer. It ends between partitions.
	pageSize = 1000
)

type question struct {
	Limits []bucket.LimitID `json:"limits"`
	// Cursors has one for each region that is to answer.
	Cursors map[bucket.Region]cursor `json:"cursors"`
}

// A cursor is a place in one pass over a region's partitions.
type cursor struct {
	// Era changes when the region's entries count anew, or its usage is replaced.
	Era string `json:"era"`
	// Since leaves out what has not changed after that entry, and Until is the next pass's Since.
	Since state.Index      `json:"since"`
	Until state.Index      `json:"until"`
	From  bucket.Partition `json:"from"`
}

type page struct {
	Parts []part `json:"parts"`
	// Next has a From of zero once the pass is over.
	Next cursor `json:"next"`
}

// A part is what one region has counted in one window of a bucket.
type part struct {
	Window  window       `json:"window"`
	Used    bucket.Units `json:"used"`
	Refused bucket.Units `json:"refused"`
}

type window struct {
	Key        bucket.Key
	Start, End bucket.Instant
}

// abroad is what the other regions have counted of the shared limits that this one decides.
type abroad map[bucket.Region]*counted

type counted struct {
	cursor cursor
	parts  map[window]part
}

func (a abroad) addTo(s usage.Standing) usage.Standing {
	for _, region := range a {
		for i := range s.Windows {
			w := &s.Windows[i]
			p := region.parts[window{s.Key, w.Start, w.End}]
			w.Used += p.Used
			w.Refused = max(w.Refused, p.Refused)
		}
	}
	return s
}

func (s *Service) inquiry() *regions.Inquiry[question, page] {
	return &regions.Inquiry[question, page]{Kind: op.ReadWindows, Replica: s.Replica, Peers: s.Peers, Reaches: s.Reaches, Answer: s.answer}
}

// Register has a server tell other regions what this one has counted.
func (s *Service) Register(server rpc.Server) { s.inquiry().Register(server) }

func (s *Service) answer(q question) page {
	at, asked := q.Cursors[s.Replica.Region]
	if !asked {
		return page{}
	}
	v, applied := s.Replica.View(), s.Replica.Machine.Applied()
	if era := fmt.Sprint(v.Cluster, "+", v.Restored); era != at.Era {
		at = cursor{Era: era}
	}
	// Each page may come from another replica, so a pass is only as current as the least of them.
	if at.From == 0 || applied < at.Until {
		at.Until = applied
	}
	var parts []part
	for ; at.From < bucket.Partitions && len(parts) < pageSize; at.From++ {
		for _, standing := range s.Replica.Machine.Shard(at.From).UsageSince(at.Since) {
			for _, w := range standing.Windows {
				if slices.Contains(q.Limits, standing.Key.Limit) && v.At < state.WarningLapses(w.Start, w.End) {
					parts = append(parts, part{window{standing.Key, w.Start, w.End}, w.Used, w.Refused})
				}
			}
		}
	}
	if at.From >= bucket.Partitions {
		at = cursor{Era: at.Era, Since: at.Until}
	}
	return page{Parts: parts, Next: at}
}

// askAbroad brings w up to date with every other region that is in reach.
func (s *Service) askAbroad(ctx context.Context, v *state.View, w *watch) {
	q := question{Cursors: map[bucket.Region]cursor{}}
	for id := range v.Notifying {
		if v.Homed[id] != nil && v.Decides(id) {
			q.Limits = append(q.Limits, id)
		}
	}
	// A home moves some time after its policy does. What was passed over until then is wanted now.
	slices.Sort(q.Limits)
	if w.abroad == nil || !slices.Equal(q.Limits, w.shared) {
		w.shared, w.abroad = q.Limits, abroad{}
	}
	for region := range v.Abroad {
		if w.abroad[region] == nil {
			w.abroad[region] = &counted{parts: map[window]part{}}
		}
		maps.DeleteFunc(w.abroad[region].parts, func(w window, _ part) bool { return state.WarningLapses(w.Start, w.End) <= v.At })
		q.Cursors[region] = w.abroad[region].cursor
	}
	for len(q.Limits) > 0 && len(q.Cursors) > 0 {
		unfinished := map[bucket.Region]cursor{}
		for _, reply := range s.inquiry().AskAll(ctx, q, false) {
			if _, asked := q.Cursors[reply.Region]; !asked || reply.Err != nil {
				continue
			}
			w.take(reply.Region, reply.Answer)
			if next := reply.Answer.Next; next.From > 0 {
				unfinished[reply.Region] = next
			}
		}
		q.Cursors = unfinished
	}
}

// take keeps a region's page, and has w look again wherever a part has come.
func (w *watch) take(region bucket.Region, answer page) {
	c := w.abroad[region]
	if answer.Next.Era != c.cursor.Era {
		clear(c.parts)
	}
	c.cursor = answer.Next
	for _, p := range answer.Parts {
		c.parts[p.Window] = p
		w.seen[p.Window.Key.Subject.Partition()] = 0
	}
}
