package envoyapi

import (
	"math"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/bucket"
)

// respond returns the verdict on a request, and what Envoy is to tell the end user.
func respond(decisions []bucket.Decision) *rls.RateLimitResponse {
	whole := merge(decisions)
	r := &rls.RateLimitResponse{OverallCode: codeOf(whole)}
	add := func(name, value string) {
		r.ResponseHeadersToAdd = append(r.ResponseHeadersToAdd, &core.HeaderValue{Key: name, Value: value})
	}
	render.EachHeader(whole, false, func(name, value []byte) {
		// Envoy writes the X- headers itself if it is set to, and would send both.
		if key := strings.ToLower(string(name)); !strings.HasPrefix(key, "x-") {
			add(key, string(value))
		}
	})
	if !whole.Allowed {
		add("content-type", "application/problem+json")
		r.RawBody = append(apijson.AppendRefusal(nil, whole), '\n')
	}
	return r
}

// merge makes one decision of a request's. A limit that several descriptors met is
// in it once, as it stands for the one that fared worst.
func merge(decisions []bucket.Decision) *bucket.Decision {
	whole := &bucket.Decision{Allowed: true, Cause: -1}
	places := make(map[bucket.LimitID]int)
	var worst *bucket.Decision
	for i := range decisions {
		d := &decisions[i]
		for _, o := range d.Limits {
			switch at, seen := places[o.Rule.Limit.ID]; {
			case !seen:
				places[o.Rule.Limit.ID], whole.Limits = len(whole.Limits), append(whole.Limits, o)
			case tighter(&o, &whole.Limits[at]):
				whole.Limits[at] = o
			}
		}
		if !d.Allowed && (worst == nil || d.Reason.MoreFinalThan(worst.Reason) || d.Reason == worst.Reason && d.RetryAfter > worst.RetryAfter) {
			worst = d
		}
	}
	if worst != nil {
		// The protocol has no status: Envoy's is 429, even for a limit that says 402 or 403.
		whole.Allowed, whole.Status = false, bucket.StatusTooManyRequests
		whole.Reason, whole.Subreason, whole.Detail, whole.RetryAfter = worst.Reason, worst.Subreason, worst.Detail, worst.RetryAfter
		whole.Cause = places[worst.Limits[worst.Cause].Rule.Limit.ID]
	}
	return whole
}

func tighter(o, than *bucket.Outcome) bool {
	switch {
	case o.Allowed != than.Allowed:
		return !o.Allowed
	case o.Rule.Unlimited != than.Rule.Unlimited:
		return than.Rule.Unlimited
	}
	return o.Remaining < than.Remaining
}

func codeOf(d *bucket.Decision) rls.RateLimitResponse_Code {
	if d.Allowed {
		return rls.RateLimitResponse_OK
	}
	return rls.RateLimitResponse_OVER_LIMIT
}

// statusOf describes one descriptor. Envoy makes headers of it, so it has nothing
// of a hidden limit.
func statusOf(d *bucket.Decision) *rls.RateLimitResponse_DescriptorStatus {
	status := &rls.RateLimitResponse_DescriptorStatus{Code: codeOf(d)}
	o := render.Tightest(d)
	if o == nil && d.Allowed {
		// Failing one that binds, a shadow or unlimited one, as in envoyproxy/ratelimit.
		for i := range d.Limits {
			if other := &d.Limits[i]; !other.Rule.Limit.Hidden && (o == nil || tighter(other, o)) {
				o = other
			}
		}
	}
	switch {
	case o == nil:
	case o.Rule.Unlimited:
		status.LimitRemaining = math.MaxUint32
	default:
		status.CurrentLimit, status.LimitRemaining = limitOf(o), saturate(int64(o.Remaining))
		status.DurationUntilReset = &durationpb.Duration{Seconds: call.Seconds(o.Reset)} // Envoy drops a fraction
	}
	return status
}

func saturate(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }

var statusUnits = []struct {
	length time.Duration
	unit   rls.RateLimitResponse_RateLimit_Unit
}{
	{bucket.Year, rls.RateLimitResponse_RateLimit_YEAR},
	{envoyYear, rls.RateLimitResponse_RateLimit_YEAR},
	{bucket.Month, rls.RateLimitResponse_RateLimit_MONTH},
	{envoyMonth, rls.RateLimitResponse_RateLimit_MONTH},
	{bucket.Week, rls.RateLimitResponse_RateLimit_WEEK},
	{bucket.Day, rls.RateLimitResponse_RateLimit_DAY},
	{time.Hour, rls.RateLimitResponse_RateLimit_HOUR},
	{time.Minute, rls.RateLimitResponse_RateLimit_MINUTE},
	{time.Second, rls.RateLimitResponse_RateLimit_SECOND},
}

// limitOf gives the figures of RateLimit-Policy. A concurrency limit has no unit.
func limitOf(o *bucket.Outcome) *rls.RateLimitResponse_RateLimit {
	limit := &rls.RateLimitResponse_RateLimit{Name: o.Rule.Limit.Name, RequestsPerUnit: saturate(int64(o.Quota()))}
	window := time.Duration(call.Seconds(render.Window(o))) * time.Second
	for _, u := range statusUnits {
		if window == 0 || window%u.length != 0 {
			continue
		}
		limit.Unit = u.unit
		if window > u.length {
			limit.UnitMultiplier = wrapperspb.UInt32(saturate(int64(window / u.length)))
		}
		break
	}
	return limit
}
