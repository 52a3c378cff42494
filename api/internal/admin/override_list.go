package admin

import (
	"context"
	"strings"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// maxOverridePage keeps a page within the 4 MiB that a gRPC client takes by default, unless its
// notes are very long.
const maxOverridePage = 10_000

// ListOverrides lists the overrides of the limits that the caller may see.
func (s *Service) ListOverrides(ctx context.Context, r *varcov1.ListOverridesRequest) (*varcov1.ListOverridesResponse, error) {
	query, err := readPage(r.PageSize, r.PageToken)
	if err != nil {
		return nil, err
	}
	query.Of = access.CallerOf(ctx).Covers
	if r.Limit != "" {
		if s.named(r.Limit) == nil {
			return nil, bucket.Invalid("limit", "the policy has no limit of this name")
		}
		query.Of = func(limit string) bool { return limit == r.Limit }
	}
	response := &varcov1.ListOverridesResponse{Stale: s.Node.Stale()}
	page, more := s.Node.OverridePage(query)
	for _, info := range page {
		response.Overrides = append(response.Overrides, s.overrideOf(info))
	}
	if more {
		last := page[len(page)-1]
		response.NextPageToken = pageToken(last.Limit, last.Subject)
	}
	return response, nil
}

func pageToken(limit string, last bucket.Subject) string { return last.String() + "." + limit }

// readPage reads which page is wanted. A token names the last bucket of the page before, so any
// node can go on from it, at any time.
func readPage(size int32, token string) (node.OverrideQuery, error) {
	query := node.OverrideQuery{Size: min(int(size), maxOverridePage)}
	if size < 0 {
		return query, bucket.Invalid("page_size", "must be from 1 to %d, or left out", maxOverridePage)
	}
	if token == "" {
		return query, nil
	}
	hash, limit, _ := strings.Cut(token, ".")
	subject, ok := parseSubject(hash)
	if !ok || limit == "" {
		return query, bucket.Invalid("page_token", "must be the next_page_token of an earlier answer")
	}
	query.After = node.OverridePosition{Limit: limit, Subject: subject}
	if query.Size == 0 {
		query.Size = maxOverridePage
	}
	return query, nil
}
