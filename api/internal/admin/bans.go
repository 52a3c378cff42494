package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

const defaultBanPage = 1000

// ListBans lists the bans in force under the limits that the caller may see.
func (s *Service) ListBans(ctx context.Context, r *varcov1.ListBansRequest) (*varcov1.ListBansResponse, error) {
	query, err := readPage(cmp.Or(r.PageSize, defaultBanPage), r.PageToken)
	if err != nil {
		return nil, err
	}
	query.Of = access.CallerOf(ctx).Covers
	if r.Limit != "" {
		if s.named(r.Limit) == nil {
			_, err := s.selected(r.Limit, nil) // It says which limit may have been meant.
			return nil, err
		}
		query.Of = func(limit string) bool { return limit == r.Limit }
	}
	attributes, err := s.bannedSubject(query.Of, r.Attributes)
	if err != nil {
		return nil, err
	}
	page, more := s.Node.Bans(query, attributes)
	response := &varcov1.ListBansResponse{Stale: s.Node.Stale()}
	for _, info := range page {
		response.Bans = append(response.Bans, banOf(info, true))
	}
	if more {
		last := page[len(page)-1]
		response.NextPageToken = pageToken(last.Limit, last.Subject)
	}
	return response, nil
}

// bannedSubject reads the attributes that a list is filtered by. They must name a subject of some chosen
// limit with bans, or a misspelt name would make it seem that the subject has none.
func (s *Service) bannedSubject(chosen func(limit string) bool, given map[string]string) (attributes []bucket.Attribute, err error) {
	p := s.Node.Policy()
	if len(given) == 0 || p == nil {
		return nil, nil
	}
	for _, l := range slices.Backward(p.Limits) { // The first limit's error is the one to keep.
		if !l.Bans() || !chosen(l.Name) {
			continue
		}
		attributes, err = s.oneSubject(l.Name, given)
		if err == nil {
			_, err = p.Select(l.Name, attributes)
		}
		if err == nil {
			break
		}
	}
	return attributes, err
}

// LiftBan ends a subject's ban.
func (s *Service) LiftBan(ctx context.Context, r *varcov1.LiftBanRequest) (*varcov1.LiftBanResponse, error) {
	subject, err := s.subjectOf(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	applied, err := s.Node.LiftBan(ctx, r.Limit, subject, r.Note)
	if applied || err != nil {
		s.audit(ctx, "ban lift", err, append([]any{"limit", r.Limit, "subject", subject.String()}, fields(r, "note")...)...)
	}
	if err != nil {
		return nil, err
	}
	return &varcov1.LiftBanResponse{Applied: applied, Limit: r.Limit, Subject: subject.String(), OnlyInRegion: s.onlyInRegion(r.Limit)}, nil
}

func banOf(info node.BanInfo, inForce bool) *varcov1.Ban {
	if info.Count == 0 {
		return nil
	}
	return &varcov1.Ban{
		Limit: info.Limit, Subject: info.Subject.String(), Whose: info.Whose, InForce: inForce, Count: int64(info.Count),
		Since: timestampOf(info.Since), Until: timestampOf(info.Until), ForgottenAt: timestampOf(info.Forgotten),
	}
}

// bansInForce counts those of each limit with bans that the caller may see, or of one.
func (s *Service) bansInForce(ctx context.Context, only string) (counts []*varcov1.BanCount) {
	for limit, n := range s.Node.BansInForce() {
		if access.CallerOf(ctx).Covers(limit) && (only == "" || limit == only) {
			counts = append(counts, &varcov1.BanCount{Limit: limit, InForce: int64(n)})
		}
	}
	slices.SortFunc(counts, func(a, b *varcov1.BanCount) int { return cmp.Compare(a.Limit, b.Limit) })
	return counts
}
