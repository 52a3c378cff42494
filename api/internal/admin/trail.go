package admin

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

const (
	defaultAuditPage = 100
	// auditTokenFormat spells a position as a page token.
	auditTokenFormat = "%016x%016x"
)

// ListAudit returns a page of the audit trail.
func (s *Service) ListAudit(ctx context.Context, r *varcov1.ListAuditRequest) (*varcov1.ListAuditResponse, error) {
	q, err := s.auditQuery(access.CallerOf(ctx), r)
	if err != nil {
		return nil, err
	}
	page, err := s.Node.Audit(ctx, q)
	if err != nil {
		return nil, err
	}
	response := &varcov1.ListAuditResponse{Stale: page.Stale}
	for _, e := range page.Entries {
		response.Entries = append(response.Entries, auditEntryOf(e))
	}
	if page.Next != (state.AuditPosition{}) {
		response.NextPageToken = fmt.Sprintf(auditTokenFormat, page.Next.At, page.Next.ID)
	}
	for _, gap := range page.Gaps {
		response.Dropped = append(response.Dropped, &varcov1.AuditGap{Region: string(gap.Region), Lane: gap.Lane.String(), Until: timestampOf(gap.Until)})
	}
	for _, unread := range page.Unread {
		response.Unread = append(response.Unread, &varcov1.UnreadRegion{Region: string(unread.Region), Reason: unread.Cause.Error()})
	}
	return response, nil
}

func (s *Service) auditQuery(caller access.Caller, r *varcov1.ListAuditRequest) (q node.AuditQuery, err error) {
	q = node.AuditQuery{
		By: strings.TrimSpace(r.By), Action: strings.Join(strings.Fields(r.Action), " "), Limit: r.Limit,
		Scope: caller.Limits, Size: int(cmp.Or(r.PageSize, defaultAuditPage)),
	}
	if r.PageSize < 0 {
		return q, bucket.Invalid("page_size", "must not be negative")
	}
	for field, text := range map[string]string{"by": r.By, "action": r.Action, "limit": r.Limit} {
		if len(text) > bucket.MaxNameBytes {
			return q, bucket.Invalid(field, "has %d bytes; the most is %d", len(text), bucket.MaxNameBytes)
		}
	}
	if r.Limit != "" {
		if err := caller.Reach(r.Limit); err != nil {
			return q, err
		}
	}
	q.Since, err = instantOf("since", r.Since)
	if err != nil {
		return q, err
	}
	q.Until, err = instantOf("until", r.Until)
	if err != nil {
		return q, err
	}
	if q.Until != 0 && q.Until <= q.Since {
		return q, bucket.Invalid("until", "must be later than since")
	}
	q.Before, err = auditPositionOf(r.PageToken)
	if err != nil {
		return q, err
	}
	q.Subjects, err = s.auditedSubjects(caller, r)
	return q, err
}

// instantOf reads a time that bounds a search. It is zero for none.
func instantOf(field string, at *timestamppb.Timestamp) (bucket.Instant, error) {
	switch t := at.AsTime(); {
	case at == nil:
		return 0, nil
	case !at.IsValid() || t.After(time.Now().AddDate(maxYears, 0, 0)):
		return 0, bucket.Invalid(field, "must be no more than %d years ahead", maxYears)
	case !t.After(time.Unix(0, 0)):
		return 1, nil // No entry is older, and an Instant need not hold it.
	default:
		return bucket.At(t), nil
	}
}

func auditPositionOf(token string) (p state.AuditPosition, _ error) {
	if token == "" {
		return p, nil
	}
	_, err := fmt.Sscanf(token, auditTokenFormat, &p.At, &p.ID)
	if err != nil || p.At <= 0 || token != fmt.Sprintf(auditTokenFormat, p.At, p.ID) {
		return p, bucket.Invalid("page_token", "must be the next_page_token of the page before")
	}
	return p, nil
}

// auditedSubjects returns the hashes that a request's subject may have in the trail.
func (s *Service) auditedSubjects(caller access.Caller, r *varcov1.ListAuditRequest) (hashes []string, _ error) {
	if r.Subject == "" && len(r.Attributes) == 0 {
		return nil, nil
	}
	if r.Subject != "" {
		if len(r.Attributes) > 0 {
			return nil, bucket.Invalid("subject", "give this or the attributes, not both")
		}
		hash, err := hex.DecodeString(strings.TrimSpace(r.Subject))
		if err != nil || len(hash) != 16 {
			return nil, bucket.Invalid("subject", "must be 32 hexadecimal digits, as an entry shows it")
		}
		return []string{hex.EncodeToString(hash)}, nil
	}
	// The limit of the request may have left the policy. Any other with its `per` gives the same hash.
	if p := s.Node.Policy(); p != nil {
		attributes := s.attributes(r.Attributes)
		for _, l := range p.Limits {
			draw, err := p.Select(l.Name, attributes)
			_, needsAttributes := p.Select(l.Name, nil) // A limit without `per` has one subject for everyone.
			if err == nil && needsAttributes != nil && caller.Covers(l.Name) {
				hashes = append(hashes, draw.Subject.String())
			}
		}
	}
	if hashes == nil {
		return nil, bucket.Invalid("attributes", "no limit counts per these: give all that one limit's `per` names, or the subject's hash")
	}
	return slices.Compact(slices.Sorted(slices.Values(hashes))), nil
}

func auditEntryOf(e *state.AuditEntry) *varcov1.AuditEntry {
	out := &varcov1.AuditEntry{
		Id: fmt.Sprintf("%016x", e.ID), At: timestampOf(e.At),
		By: e.By.Name, From: e.By.From, Certificate: e.By.Certificate, Node: e.By.Node, Region: string(e.By.Region),
		Action: string(e.Action), Limit: e.Limit, Subject: e.Subject, Target: e.Target,
		Before: e.Before, After: e.After, Note: e.Note, Restored: e.Restored,
	}
	for _, d := range e.Details {
		out.Details = append(out.Details, &varcov1.AuditDetail{Limit: d.Limit, Text: d.Text, Subject: d.Subject, Before: d.Before, After: d.After})
	}
	return out
}
