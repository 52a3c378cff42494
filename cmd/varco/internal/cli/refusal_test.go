package cli

import (
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
)

func TestAdviceComesFromTheDetailsAndNotFromTheText(t *testing.T) {
	cmd, _, err := rootCommand().Find([]string{"override", "set"})
	if err != nil {
		t.Fatal(err)
	}
	type details = []protoadapt.MessageV1
	field := func(name string) protoadapt.MessageV1 {
		return &errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: name}}}
	}
	info := func(reason string) protoadapt.MessageV1 {
		return &errdetails.ErrorInfo{Reason: reason, Metadata: map[string]string{"cause": "the cause"}}
	}
	for _, tc := range []struct {
		code       codes.Code
		details    details
		text, want string
	}{
		{codes.InvalidArgument, details{field("expires_at"), info("INVALID_FIELD")}, "any words", "--expires: the cause"},
		{codes.NotFound, details{info("NO_POLICY")}, "any words", "the cause\nGive it one with 'varco policy apply FILE'"},
		// These are as a node of the first release sends them.
		{codes.InvalidArgument, details{field("burst")}, "burst: too large", "burst: too large"},
		{codes.InvalidArgument, details{field("limit")}, "limit: unknown", "limit: unknown\nRun 'varco policy show' for the limits"},
		{codes.NotFound, nil, "not found: no override", "not found: no override\nRun 'varco override list' for those that there are"},
	} {
		s, err := status.New(tc.code, tc.text).WithDetails(tc.details...)
		if err != nil {
			t.Fatal(err)
		}
		if got := advise(cmd, refusalOf(s)); got != tc.want {
			t.Errorf("got  %q\nwant %q", got, tc.want)
		}
	}
}
