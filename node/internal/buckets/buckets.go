// Package buckets lets an operator look at one subject's bucket, reset it, and grant or revoke credit.
// The bucket's owner carries each change out, and answers once it is in the log.
package buckets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/node/internal/bans"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/override"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// Info is one subject's bucket under one limit.
type Info struct {
	Limit, Variant string
	Subject        bucket.Subject
	// Owner is the node that has its partition, if any. Home is its region, for a limit with one.
	Owner, Home string
	Rate        bucket.Rate
	Unlimited   bool
	// Remaining includes credit. Debt is how far Used is past Capacity.
	Capacity, Remaining, Used, Held, Debt bucket.Units
	Reset                                 time.Duration
	Credits                               []bucket.Credit
	Override                              *bucket.Override
	// Scale is what a schedule, demand and Repute make of Rate now; zero without a refill.
	Scale  bucket.Scale
	Repute *bucket.Repute
	// Lost is the most of Used that was charged for a lost node, and that the subject may not have used.
	Lost bucket.Units
	// Ban is the one in force or remembered, if any, and Banned says which.
	Ban    bucket.Ban
	Banned bool
	// Sharing is how a fair bucket is shared. Only an inspection that reaches the owner has it.
	Sharing *bucket.Sharing
	// Queue is the checks that wait for it, which likewise only the owner knows.
	Queue queue.Summary
	// Stale says that the owner is out of reach, and this is what the replica shows.
	Stale bool
}

// Grant is bought credit.
type Grant struct {
	// ID makes a grant that is sent again count once.
	ID    string
	Units bucket.Units
	// Expires is zero for never.
	Expires time.Time
	// Note is for whoever reads the bucket later. It needs feature level 2.
	Note string
}

// Service administers buckets through one node.
type Service struct {
	Replica *replica.Replica
	Router  *route.Router
	Upgrade *upgrade.Tracker
}

// Inspect asks the bucket's owner, or if that is out of reach, this node's replica.
func (s *Service) Inspect(ctx context.Context, limit string, attrs []bucket.Attribute) (Info, error) {
	d, err := s.Replica.Select(limit, attrs)
	if err != nil {
		return Info{}, err
	}
	info, _, err := s.askOwner(ctx, d, op.Request{Kind: op.Inspect})
	return info, err
}

// InspectReplica returns the bucket as this node's replica has it.
func (s *Service) InspectReplica(limit string, attrs []bucket.Attribute) (Info, error) {
	d, err := s.Replica.Select(limit, attrs)
	if err != nil {
		return Info{}, err
	}
	return s.describe(d, route.Inspected{Inspection: s.Router.Replica(d), Stale: s.Replica.Stale()}), nil
}

// Reset forgets what a subject has used.
func (s *Service) Reset(ctx context.Context, limit string, attrs []bucket.Attribute) (Info, error) {
	d, err := s.selectToChange(limit, attrs)
	if err != nil {
		return Info{}, err
	}
	note, err := replica.Note(ctx)
	if err != nil {
		return Info{}, err
	}
	info, _, err := s.askOwner(ctx, d, op.Request{Kind: op.Reset, Origin: op.NewOrigin(s.Replica.Actor(ctx), note)})
	return info, err
}

// Grant gives a subject credit, and reports whether the grant was new to the bucket.
func (s *Service) Grant(ctx context.Context, limit string, attrs []bucket.Attribute, g Grant) (_ Info, applied bool, _ error) {
	d, err := s.selectToChange(limit, attrs)
	if err != nil {
		return Info{}, false, err
	}
	if err := s.validGrant(d, g); err != nil {
		return Info{}, false, err
	}
	credit := bucket.Credit{ID: bucket.CreditNamed(g.ID), Left: g.Units, Expires: bucket.Never}
	note := fmt.Sprintf("amount %s, id %s", d.Rule.Limit.Currency.Amount(g.Units), g.ID)
	if !g.Expires.IsZero() {
		note += ", until " + g.Expires.UTC().Format(time.RFC3339)
		credit.Expires = clock.Postpone(bucket.At(g.Expires), s.Replica.Lead())
	}
	origin := op.NewOrigin(s.Replica.Actor(ctx), withNote(note, g.Note))
	// An ID may be any bytes, as the key of a Kafka message is.
	origin.Grant = bucket.CreditDetails{Name: strings.ToValidUTF8(g.ID, "?"), Note: g.Note, Granted: g.Units}
	return s.askOwner(ctx, d, op.Request{Kind: op.Grant, Credit: credit, Origin: origin})
}

func (s *Service) validGrant(d bucket.Draw, g Grant) error {
	limit, now := d.Rule.Limit, s.Replica.ClockTime()
	own := s.Replica.View().Override(d.Key(), s.Replica.Time())
	switch {
	case g.ID == "" || len(g.ID) > bucket.MaxNameBytes:
		return bucket.Invalid("id", "must have from 1 to %d bytes; it makes a grant that is sent again count once", bucket.MaxNameBytes)
	case g.Units < 1 || g.Units > bucket.MaxUnits:
		return bucket.Invalid("units", "must be from %s to %s", limit.Currency.Number(1), limit.Currency.Amount(bucket.MaxUnits))
	case limit.Algorithm == bucket.Concurrency:
		return bucket.Invalid("limit", "%q counts slots, which are not spent: give the subject more with an override", limit.Name)
	case d.Rule.Counting(own) == nil:
		return bucket.Invalid("limit", "%q is unlimited, so credit would never be spent", limit.Name)
	case !g.Expires.IsZero() && (!g.Expires.After(now) || g.Expires.After(now.AddDate(100, 0, 0))):
		return bucket.Invalid("expires", "must be in the next 100 years, and %s is not", g.Expires.Format(time.RFC3339))
	case g.Note == "":
		return nil
	}
	if err := replica.ValidNote(g.Note); err != nil {
		return err
	}
	return s.requireLevel2("a grant with a note", limit)
}

func (s *Service) selectToChange(limit string, attrs []bucket.Attribute) (bucket.Draw, error) {
	d, err := s.Replica.Select(limit, attrs)
	if err != nil {
		return d, err
	}
	return d, s.Replica.Writable()
}

func (s *Service) askOwner(ctx context.Context, d bucket.Draw, request op.Request) (_ Info, changed bool, _ error) {
	b, err := s.Router.Administer(ctx, d, request)
	if err != nil {
		return Info{}, false, route.Failure(err)
	}
	return s.describe(d, b), b.Changed, nil
}

func (s *Service) describe(d bucket.Draw, b route.Inspected) Info {
	v := s.Replica.View()
	info := Info{
		Limit: d.Rule.Limit.Name, Variant: cmp.Or(b.Variant, d.Rule.Variant), Subject: d.Subject, Rate: b.Rate, Unlimited: b.Unlimited,
		Capacity: b.Capacity, Remaining: b.Remaining, Used: b.Used, Held: b.Held, Debt: max(b.Used-b.Capacity, 0),
		Reset: b.Reset, Credits: b.Credits, Override: v.Override(d.Key(), s.Replica.Time()), Stale: b.Stale,
		Scale: b.Scale, Repute: b.Repute, Lost: b.Lost, Ban: b.Ban, Banned: b.Banned, Sharing: b.Sharing, Queue: b.Queue,
	}
	if lead := s.Replica.Lead(); lead > 0 {
		postponeExpiries(&info, -lead)
	}
	owner := s.Router.OwnerOf(d.Key())
	if m := v.Member(owner); m != nil {
		info.Owner = m.Name
	} else if p := regions.Peer(v, owner); p != nil {
		info.Owner = p.Name
	}
	if custody := v.Homed[d.Rule.Limit.ID]; custody != nil {
		info.Home = string(custody.Holder)
	}
	return info
}

// postponeExpiries works on copies, because info shares its credits and override with the replica.
func postponeExpiries(info *Info, by time.Duration) {
	info.Credits = slices.Clone(info.Credits)
	for i := range info.Credits {
		info.Credits[i].Expires = clock.Postpone(info.Credits[i].Expires, by)
	}
	info.Override = override.Postponed(info.Override, by)
	info.Ban = bans.Postponed(info.Ban, by)
}
