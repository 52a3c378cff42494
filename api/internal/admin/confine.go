package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// Intercept comes before every unary method. If the request has a field `limit`, it keeps a confined
// token from naming another's limit there, and from hearing of one in the error. What a method
// lists, it must confine by itself.
func (s *Service) Intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, method grpc.UnaryHandler) (any, error) {
	about, ok := request.(interface{ GetLimit() string })
	if !ok || access.Confinement(ctx) == nil {
		return method(ctx, request)
	}
	if limit := about.GetLimit(); limit != "" {
		if err := access.CallerOf(ctx).Reach(limit); err != nil {
			return nil, err
		}
	}
	response, err := method(ctx, request)
	return response, s.withoutSuggestion(ctx, about.GetLimit(), err)
}

// withoutSuggestion replaces the error about a limit that does not exist, if the caller is confined:
// the one that it says may have been meant could be another's.
func (s *Service) withoutSuggestion(ctx context.Context, limit string, err error) error {
	input, ok := errors.AsType[*bucket.InputError](err)
	if ok && input.Field == "limit" && access.Confinement(ctx) != nil && s.named(limit) == nil {
		return bucket.Invalid("limit", "the policy has no limit named %.128q", limit)
	}
	return err
}

// covered returns the items whose limits the caller may know of. It may overwrite all.
func covered[T any](ctx context.Context, all []T, limitOf func(T) string) []T {
	caller := access.Confinement(ctx)
	if caller == nil {
		return all
	}
	return slices.DeleteFunc(all, func(item T) bool { return !caller.Covers(limitOf(item)) })
}

func itself(limit string) string { return limit }

// confineStatus leaves out whatever could name another's limit. A problem is free text, so all go.
func confineStatus(ctx context.Context, status *varcov1.StatusResponse) {
	for _, region := range status.Regions {
		region.Limits = covered(ctx, region.Limits, itself)
	}
	if access.Confinement(ctx) != nil {
		status.Warnings = nil // They are every limit's, and their failures are free text too.
	}
	if n := len(status.Problems); n > 0 && access.Confinement(ctx) != nil {
		status.Problems = []string{fmt.Sprintf("the region has problems (%d), which only a token that is not confined to limits can read", n)}
	}
}

// wholePolicy refuses a confined token the main policy, whose text and notes are about every limit.
func wholePolicy(ctx context.Context) error {
	if caller := access.Confinement(ctx); caller != nil {
		return access.Forbid("the main policy concerns every limit, and the token %s is confined to the limits %s", caller.Name, caller.Limits)
	}
	return nil
}
