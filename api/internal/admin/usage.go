package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node"
)

const defaultUsagePage = 1000

var usageSpans = map[string]usage.By{"": usage.ByDay, "day": usage.ByDay, "window": usage.ByWindow}

// ListUsage returns a page of a limit's usage.
func (s *Service) ListUsage(ctx context.Context, r *varcov1.ListUsageRequest) (*varcov1.ListUsageResponse, error) {
	q, err := s.usageQuery(r)
	if err != nil {
		return nil, err
	}
	page, err := s.Node.ExportUsage(ctx, q)
	if err != nil {
		return nil, err
	}
	if len(page.Meters) == 0 {
		return nil, s.noUsage(r.Limit)
	}
	response := &varcov1.ListUsageResponse{Per: perNames(page.Meters), Stale: page.Stale}
	for _, a := range q.Attributes {
		if !slices.Contains(response.Per, a.Name) {
			return nil, bucket.Invalid("attributes", "limit %q does not count by %.64q, but by %s",
				r.Limit, a.Name, cmp.Or(strings.Join(response.Per, ", "), "nothing: it has one row for everyone"))
		}
	}
	for i := range page.Rows {
		response.Rows = append(response.Rows, usageRowOf(&page.Rows[i]))
	}
	if page.Next != nil {
		response.NextPageToken = usageToken{Request: fingerprint(r), From: q.From, Until: q.Until, Position: *page.Next}.String()
	}
	describeMissing(response, &page)
	return response, nil
}

func (s *Service) usageQuery(r *varcov1.ListUsageRequest) (q node.UsageQuery, err error) {
	by, known := usageSpans[strings.ToLower(strings.TrimSpace(r.By))]
	switch {
	case r.Limit == "" || len(r.Limit) > bucket.MaxNameBytes:
		return q, bucket.Invalid("limit", "must be a limit's name")
	case !known:
		return q, bucket.Invalid("by", "must be day or window")
	case r.PageSize < 0:
		return q, bucket.Invalid("page_size", "must not be negative")
	}
	q.Query = usage.Query{Limit: r.Limit, By: by, Size: int(cmp.Or(r.PageSize, defaultUsagePage))}
	q.Attributes, err = s.asCounted(r.Limit, r.Attributes)
	if err != nil {
		return q, err
	}
	if r.PageToken != "" {
		token, err := readUsageToken(r)
		q.From, q.Until, q.Position = token.From, token.Until, &token.Position
		return q, err
	}
	q.From, q.Until, err = readDays(r.From, r.Until, s.nowUnder(r.Limit))
	return q, err
}

// asCounted returns each attribute as rows have it: in lower case, say, or as its network. That is known
// only of a limit in force.
func (s *Service) asCounted(limit string, given map[string]string) (counted []bucket.Attribute, _ error) {
	if len(given) > bucket.MaxAttributes {
		return nil, bucket.Invalid("attributes", "has %d entries; the most is %d", len(given), bucket.MaxAttributes)
	}
	p := s.Node.Policy()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		a := bucket.Attribute{Name: name, Value: given[name]}
		if len(name) > bucket.MaxNameBytes || a.Value == "" || len(a.Value) > bucket.MaxValueBytes {
			return nil, bucket.Invalid("attributes", "%.64q needs a name of up to %d bytes, and a value of 1 to %d", name, bucket.MaxNameBytes, bucket.MaxValueBytes)
		}
		if p != nil && p.Named(limit) != nil {
			p.EachCounted(p.Named(limit), []bucket.Attribute{a}, func(_, value string) { a.Value = strings.Clone(value) })
		}
		counted = append(counted, a)
	}
	return counted, nil
}

// nowUnder returns the time in the zone that a limit's days are in, even if it has left the policy.
func (s *Service) nowUnder(limit string) time.Time {
	now := time.Now().UTC()
	meters := s.Node.UsageMeters(limit)
	if len(meters) == 0 {
		return now
	}
	return now.In(meters[len(meters)-1].Location(bucket.DateOf(now)))
}

// noUsage says why a name has none.
func (s *Service) noUsage(limit string) error {
	if s.named(limit) != nil {
		return bucket.Invalid("limit", "%q keeps no usage; give it usage: {keep: 400d} in the policy, and it counts from then on", limit)
	}
	_, err := s.selected(limit, nil) // It says which limit may have been meant.
	return err
}

func perNames(meters []*usage.Meter) (names []string) {
	for _, m := range meters {
		names = append(names, slices.Concat(m.Per...)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func usageRowOf(row *usage.Row) *varcov1.UsageRow {
	attributes := make(map[string]string, len(row.Attributes))
	for _, a := range row.Attributes {
		attributes[a.Name] = strings.ToValidUTF8(a.Value, "\uFFFD") // A gateway's header may have any bytes.
	}
	return &varcov1.UsageRow{
		Attributes: attributes, Subject: row.Subject.String(), Start: row.Start.Format(time.RFC3339), End: row.End.Format(time.RFC3339),
		Used: int64(row.Used), FromCredit: int64(row.FromCredit), Denied: row.Denied, Unconfirmed: int64(row.Unconfirmed),
		Currency: row.Currency, Final: row.Final,
	}
}

func describeMissing(response *varcov1.ListUsageResponse, page *node.UsagePage) {
	for _, m := range page.Missing {
		response.MissingRegions = append(response.MissingRegions, string(m.Region))
		response.Warnings = append(response.Warnings, fmt.Sprintf("what was used in the region %s may be missing: %v", m.Region, m.Cause))
	}
	rest := page.Unlisted
	if rest == (usage.Counts{}) {
		return
	}
	currency := bucket.Currency(page.Meters[len(page.Meters)-1].Currency)
	response.Unlisted = &varcov1.UnlistedUsage{
		Used: int64(rest.Used), FromCredit: int64(rest.FromCredit), Denied: rest.Denied, Unconfirmed: int64(rest.Unconfirmed),
	}
	response.Warnings = append(response.Warnings, fmt.Sprintf(
		"a region keeps rows for %d subjects of a limit, and some beyond those are missing: in these days they used %s, and had %d checks denied",
		usage.MaxSubjects, currency.Amount(rest.Used), rest.Denied))
}

// usageToken is a page token. It has the days that the first page was for, so that "yesterday" does
// not move in an export that runs over midnight.
type usageToken struct {
	// Request keeps a token from being used with another query, whose first rows it would skip.
	Request  string             `json:"request"`
	From     bucket.Date        `json:"from"`
	Until    bucket.Date        `json:"until"`
	Position node.UsagePosition `json:"position"`
}

func (t usageToken) String() string {
	text, _ := json.Marshal(t) // It has only numbers, text and times of this age.
	return base64.RawURLEncoding.EncodeToString(text)
}

func fingerprint(r *varcov1.ListUsageRequest) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", r.Limit, r.Attributes, r.From, r.Until, r.By))
	return fmt.Sprintf("%x", sum[:8])
}

func readUsageToken(r *varcov1.ListUsageRequest) (token usageToken, _ error) {
	text, err := base64.RawURLEncoding.DecodeString(r.PageToken)
	if err != nil || json.Unmarshal(text, &token) != nil || token.Request != fingerprint(r) {
		return token, bucket.Invalid("page_token", "must be the next_page_token of an earlier answer to the same request")
	}
	return token, nil
}
