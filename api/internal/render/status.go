package render

import (
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
)

// Status returns err as a gRPC caller sees it. Nil, and an error that has a status already,
// come back unchanged. The comment of varcov1.ErrorReason describes the details.
func Status(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if refusal, ok := errors.AsType[shed.Refusal](err); ok {
		return refusals[refusal]
	}
	return statusOf(err)
}

var refusals = shed.Each(func(r shed.Refusal) error { return statusOf(r) })

func statusOf(err error) error {
	failure := call.Describe(err)
	var details []protoadapt.MessageV1
	if failure.Field != "" {
		details = append(details, &errdetails.BadRequest{
			FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: failure.Field, Description: failure.Detail}},
		})
	}
	if failure.Reason != varcov1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		info := &errdetails.ErrorInfo{Domain: "varco", Reason: failure.Reason.String(), Metadata: map[string]string{}}
		if failure.Cause != failure.Detail {
			info.Metadata["cause"] = failure.Cause
		}
		if failure.Unchanged {
			info.Metadata["unchanged"] = "true"
		}
		details = append(details, info)
	}
	if failure.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(failure.RetryAfter)})
	}
	s := status.New(failure.Code, failure.Detail)
	if detailed, err := s.WithDetails(details...); err == nil {
		s = detailed
	}
	return s.Err()
}
