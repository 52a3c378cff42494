package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// GetBucket shows a bucket.
func (s *Service) GetBucket(ctx context.Context, r *varcov1.BucketRequest) (*varcov1.Bucket, error) {
	return s.onBucket(ctx, r, s.Node.Bucket)
}

// GetReplica shows a bucket as this node's replica has it.
func (s *Service) GetReplica(_ context.Context, r *varcov1.BucketRequest) (*varcov1.Bucket, error) {
	attributes, err := s.oneSubject(r.Limit, r.Attributes)
	if err != nil {
		return nil, err
	}
	info, err := s.Node.Replica(r.Limit, attributes)
	if err != nil {
		return nil, err
	}
	return s.bucketOf(info), nil
}

// ResetBucket forgets a bucket's use.
func (s *Service) ResetBucket(ctx context.Context, r *varcov1.BucketRequest) (*varcov1.Bucket, error) {
	if _, err := s.subjectToChange(r.Limit, r.Attributes, passing); err != nil {
		return nil, err
	}
	b, err := s.onBucket(node.WithNote(ctx, r.Note), r, s.Node.ResetBucket)
	s.auditSubject(ctx, "bucket reset", err, r.Limit, r.Attributes, fields(r, "note")...)
	return b, err
}

func (s *Service) onBucket(ctx context.Context, r *varcov1.BucketRequest,
	do func(context.Context, string, []bucket.Attribute) (node.BucketInfo, error),
) (*varcov1.Bucket, error) {
	attributes, err := s.oneSubject(r.Limit, r.Attributes)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	info, err := do(ctx, r.Limit, attributes)
	if err != nil {
		return nil, err
	}
	b := s.bucketOf(info)
	b.Shares = s.sharesOf(ctx, &info)
	return b, nil
}

// Grant gives credit.
func (s *Service) Grant(ctx context.Context, r *varcov1.GrantRequest) (*varcov1.GrantResponse, error) {
	attributes, err := s.subjectToChange(r.Limit, r.Attributes, passing)
	if err != nil {
		return nil, err
	}
	expires, err := expiry(r.ExpiresAt)
	if err != nil {
		return nil, err
	}
	units, err := readAmount("units", s.currencyOf(r.Limit), r.Units, r.UnitsText)
	if err != nil {
		return nil, err
	}
	r.Units = int64(units) // for the log
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	grant := node.Grant{ID: r.Id, Units: units, Expires: expires, Note: r.Note}
	info, applied, err := s.Node.Grant(ctx, r.Limit, attributes, grant)
	if applied || err != nil {
		s.auditSubject(ctx, "bucket grant", err, r.Limit, r.Attributes, fields(r, "id", "units", "expires_at", "note")...)
	}
	if err != nil {
		return nil, err
	}
	return &varcov1.GrantResponse{Applied: applied, Bucket: s.bucketOf(info)}, nil
}

// RevokeGrant takes back what is left of a grant.
func (s *Service) RevokeGrant(ctx context.Context, r *varcov1.RevokeGrantRequest) (*varcov1.RevokeGrantResponse, error) {
	attributes, err := s.oneSubject(r.Limit, r.Attributes)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	done, err := s.Node.RevokeGrant(ctx, r.Limit, attributes, r.Id, r.Note)
	if done.Applied || err != nil {
		s.auditSubject(ctx, "bucket revoke", err, r.Limit, r.Attributes, fields(r, "id", "note")...)
	}
	if err != nil {
		return nil, err
	}
	return &varcov1.RevokeGrantResponse{Applied: done.Applied, Credit: creditOf(done.Credit), Bucket: s.bucketOf(done.Bucket)}, nil
}

func creditOf(c bucket.Credit) *varcov1.Credit {
	spent, _ := c.Spent() // A caller tells that it is unknown by Granted.
	return &varcov1.Credit{
		Id: fmt.Sprintf("%016x", uint64(c.ID)), Remaining: int64(c.Left), ExpiresAt: timestampOf(c.Expires),
		GrantId: c.Name, Note: c.Note, Granted: int64(c.Granted), Spent: int64(spent), Revoked: int64(c.Revoked),
	}
}

func (s *Service) attributes(given map[string]string) []bucket.Attribute {
	var attributes []bucket.Attribute
	for _, name := range slices.Sorted(maps.Keys(given)) {
		attributes = append(attributes, bucket.Attribute{Name: name, Value: given[name]})
	}
	if s.Enrich != nil {
		return s.Enrich(attributes)
	}
	return attributes
}

func (s *Service) bucketOf(info node.BucketInfo) *varcov1.Bucket {
	currency := s.currencyOf(info.Limit)
	b := &varcov1.Bucket{
		Limit: info.Limit, Variant: info.Variant, Subject: info.Subject.String(), Owner: info.Owner, Home: info.Home,
		Currency: string(currency), Rate: rateText(currency, info.Rate), Unlimited: info.Unlimited, Capacity: int64(info.Capacity),
		Remaining: int64(info.Remaining), Used: int64(info.Used), Held: int64(info.Held), Debt: int64(info.Debt),
		ResetMs: call.Millis(info.Reset), Stale: info.Stale, Lost: int64(info.Lost), OnlyInRegion: s.onlyInRegion(info.Limit),
	}
	explainRate(b, &info)
	b.Ban = banOf(node.BanInfo{Limit: info.Limit, Subject: info.Subject, Ban: info.Ban}, info.Banned)
	if q := info.Queue; q.Waiters > 0 {
		b.Queue = &varcov1.Queue{
			Limit: b.Limit, Subject: b.Subject, Owner: b.Owner, Currency: b.Currency,
			Waiters: int64(q.Waiters), Tenants: int64(q.Tenants), Units: int64(q.Units), LongestMs: call.Millis(q.Longest),
		}
	}
	for _, c := range info.Credits {
		b.Credits = append(b.Credits, creditOf(c))
	}
	if info.Override != nil {
		b.Override = s.overrideOf(node.OverrideInfo{Limit: info.Limit, Subject: info.Subject, Override: *info.Override})
	}
	return b
}

func rateText(currency bucket.Currency, r bucket.Rate) string {
	if r.Period == 0 {
		return ""
	}
	return currency.Rate(r)
}

// maxYears keeps an expiry within what an Instant can hold.
const maxYears = 100

// expiry reads an expires_at. It is the zero time if there is none.
func expiry(at *timestamppb.Timestamp) (time.Time, error) {
	if at == nil {
		return time.Time{}, nil
	}
	t, now := at.AsTime(), time.Now()
	if !at.IsValid() || t.After(now.AddDate(maxYears, 0, 0)) {
		return t, bucket.Invalid("expires_at", "must be within %d years; leave it out for never", maxYears)
	}
	if !t.After(now) {
		return t, bucket.Invalid("expires_at", "%s has passed already", t.Format(time.RFC3339))
	}
	return t, nil
}

func timestampOf(at bucket.Instant) *timestamppb.Timestamp {
	if at == 0 || at == bucket.Never {
		return nil
	}
	return timestamppb.New(at.Time())
}
