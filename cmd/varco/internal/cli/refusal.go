package cli

import (
	"cmp"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
)

// refusal is a node's own answer to a call that failed.
type refusal struct {
	code   codes.Code
	reason varcov1.ErrorReason
	// field is the part of the request that is at fault, if any is.
	field string
	// text is the node's whole sentence, and cause the same without the field or the kind of
	// failure in front. A node of the first release sends no reason and no cause, so there
	// cause is the whole sentence too.
	text, cause string
}

func refusalOf(s *status.Status) refusal {
	r := refusal{code: s.Code(), text: s.Message(), cause: s.Message()}
	for _, detail := range s.Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			r.reason, r.cause = varcov1.ErrorReason(varcov1.ErrorReason_value[d.Reason]), cmp.Or(d.Metadata["cause"], r.cause)
		case *errdetails.BadRequest:
			if len(d.FieldViolations) > 0 {
				r.field = d.FieldViolations[0].Field
			}
		}
	}
	return r
}

func (r refusal) Error() string { return r.text }

func refusedWith(err error, code codes.Code) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.code == code
}
