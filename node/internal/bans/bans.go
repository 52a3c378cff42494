// Package bans lets an operator list the subjects that limits have banned, and lift a ban.
//
// A ban is part of its bucket's record (bucket/ban.go). Its owner starts it, and answers once it is in
// the log (owner/bans.go). So every replica has every ban that a caller was told of, and lists them.
package bans

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/paging"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/route"
)

// Info is one subject's ban under one limit. Its times go by the clocks.
type Info struct {
	Limit   string
	Subject bucket.Subject
	bucket.Ban
}

// Service administers bans through one node.
type Service struct {
	Replica *replica.Replica
	Router  *route.Router
}

// Page returns some of the bans in force, and whether more follow. With attributes, it has only the
// subjects that those name, under each limit that counts by them.
func (s *Service) Page(q paging.Query, attributes []bucket.Attribute) (page []Info, more bool) {
	if q.After == (paging.Position{}) {
		s.Replica.CatchUp() // A ban that was just announced may not be here yet. If this fails, the replica is stale.
	}
	limits := s.limits(q.Of)
	named := map[bucket.Key]bool{}
	for _, name := range limits {
		if d, err := s.Replica.Select(name, attributes); err == nil {
			named[d.Key()] = true
		}
	}
	first := paging.Page[bucket.Ban]{Query: q}
	s.eachInForce(limits, func(limit string, key bucket.Key, ban bucket.Ban) {
		if len(attributes) == 0 || named[key] {
			first.Offer(paging.Position{Limit: limit, Subject: key.Subject}, ban)
		}
	})
	items, more := first.Items()
	lead := s.Replica.Lead()
	for _, item := range items {
		page = append(page, Info{Limit: item.Limit, Subject: item.Subject, Ban: Postponed(item.Value, -lead)})
	}
	return page, more
}

// Count returns how many bans are in force under each limit that has `ban`, by its name.
func (s *Service) Count() map[string]int {
	limits, counts := s.limits(nil), map[string]int{}
	for _, name := range limits {
		counts[name] = 0
	}
	s.eachInForce(limits, func(limit string, _ bucket.Key, _ bucket.Ban) { counts[limit]++ })
	return counts
}

// limits returns the names of the limits that enforce bans, or of the chosen ones among them.
func (s *Service) limits(chosen func(limit string) bool) map[bucket.LimitID]string {
	p := s.Replica.Policy()
	if p == nil {
		return nil
	}
	names := map[bucket.LimitID]string{}
	for _, l := range p.Limits {
		if l.Bans() && (chosen == nil || chosen(l.Name)) {
			names[l.ID] = l.Name
		}
	}
	return names
}

func (s *Service) eachInForce(limits map[bucket.LimitID]string, visit func(limit string, _ bucket.Key, _ bucket.Ban)) {
	if len(limits) == 0 {
		return
	}
	now := s.Replica.Time()
	for p := range bucket.Partition(bucket.Partitions) {
		s.Replica.Machine.Shard(p).Bans(func(key bucket.Key, ban bucket.Ban) {
			if name, wanted := limits[key.Limit]; wanted && now < ban.Until {
				visit(name, key, ban)
			}
		})
	}
}

// Lift ends a subject's ban, and forgets its earlier ones and what it has used. It reports whether a ban
// was in force: if not, it changes nothing. The note goes to the audit trail.
func (s *Service) Lift(ctx context.Context, limit string, subject bucket.Subject, note string) (lifted bool, _ error) {
	if err := s.Replica.Writable(); err != nil {
		return false, err
	}
	var l *bucket.Limit
	if p := s.Replica.Policy(); p != nil {
		l = p.Named(limit)
	}
	switch {
	case l == nil:
		_, err := s.Replica.Select(limit, nil) // It says which limit may have been meant.
		return false, err
	case !l.Bans():
		return false, bucket.Invalid("limit", "%q bans nobody; if an operator has blocked the subject, delete that override", limit)
	}
	if err := replica.ValidNote(note); err != nil {
		return false, err
	}
	request := op.Request{Kind: op.Lift, Origin: op.NewOrigin(s.Replica.Actor(ctx), note)}
	b, err := s.Router.Administer(ctx, bucket.Draw{Rule: l.Rules[0], Subject: subject}, request)
	return b.Changed, route.Failure(err)
}

// Postponed returns a ban with each of its times later by so much.
func Postponed(ban bucket.Ban, by time.Duration) bucket.Ban {
	ban.Since = clock.Postpone(ban.Since, by)
	ban.Until = clock.Postpone(ban.Until, by)
	ban.Forgotten = clock.Postpone(ban.Forgotten, by)
	return ban
}
