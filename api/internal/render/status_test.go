package render

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

func TestAStatusCarriesTheTypeOfItsError(t *testing.T) {
	noLeader := &node.Error{Kind: node.ErrUnavailable, Cause: errors.New("no leader")}
	type metadata = map[string]string
	for _, tc := range []struct {
		err      error
		code     codes.Code
		reason   string
		metadata metadata
	}{
		{bucket.Invalid("rate", "is \xff"), codes.InvalidArgument, "INVALID_FIELD", metadata{"cause": "is \uFFFD"}},
		{policy.Problems{{}}, codes.InvalidArgument, "INVALID_POLICY", nil},
		{noLeader, codes.Unavailable, "UNAVAILABLE", metadata{"cause": "no leader"}},
		{fmt.Errorf("%w, so %w", noLeader, node.ErrUnchanged), codes.Unavailable, "UNAVAILABLE", metadata{"cause": "no leader, so nothing changed", "unchanged": "true"}},
		{&node.Error{Kind: node.ErrUnavailable, Cause: node.ErrOutcomeUnknown}, codes.Unknown, "OUTCOME_UNKNOWN", metadata{"cause": node.ErrOutcomeUnknown.Error()}},
		{&node.Error{Kind: node.ErrNotFound, Cause: node.ErrNoPolicy}, codes.NotFound, "NO_POLICY", metadata{"cause": node.ErrNoPolicy.Error()}},
		{errors.New("unforeseen"), codes.Internal, "", nil},
	} {
		s := status.Convert(Status(tc.err))
		var got *errdetails.ErrorInfo
		for _, detail := range s.Details() {
			if info, ok := detail.(*errdetails.ErrorInfo); ok {
				got = info
			}
		}
		if s.Code() != tc.code || got.GetReason() != tc.reason || !maps.Equal(got.GetMetadata(), tc.metadata) {
			t.Errorf("%v: got %v with %v", tc.err, s.Code(), got)
		}
	}
}
