package render

import (
	"encoding/json"
	"net/http"

	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/internal/call"
)

// Problem is an error over HTTP: an RFC 9457 problem whose status says what kind it is.
type Problem struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Field  string `json:"field,omitempty"`
	// Outcome tells a charge that may have been made from any other 500, and a call that was shed
	// from any other 503.
	Outcome string `json:"outcome,omitempty"`
}

// ProblemOf returns err as an HTTP caller sees it.
func ProblemOf(err error) Problem {
	failure := call.Describe(err)
	p := Problem{Status: http.StatusInternalServerError, Detail: failure.Detail, Field: failure.Field}
	switch failure.Code {
	case codes.InvalidArgument:
		p.Status = http.StatusBadRequest
	case codes.Unauthenticated:
		p.Status = http.StatusUnauthorized
	case codes.PermissionDenied:
		p.Status = http.StatusForbidden
	case codes.NotFound:
		p.Status = http.StatusNotFound
	case codes.Unknown:
		// It stays a 500, because a proxy would answer 502, 503 or 504 by trying another node.
		p.Outcome = "unknown"
	case codes.FailedPrecondition:
		p.Status = http.StatusConflict
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		p.Status = http.StatusServiceUnavailable
	}
	if failure.RetryAfter > 0 {
		p.Outcome = "shed"
	}
	return p
}

// JSON returns the body that carries p.
func (p Problem) JSON() []byte {
	body, _ := json.Marshal(struct { // Strings and an int always marshal.
		Type  string `json:"type"`
		Title string `json:"title"`
		Problem
	}{"about:blank", http.StatusText(p.Status), p})
	return append(body, '\n')
}
