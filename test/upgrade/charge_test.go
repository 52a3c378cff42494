package upgrade

import (
	"encoding/json"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

// wantChargeRefused requires that a node of this tree refuses an id, and names who is behind.
func wantChargeRefused(t *testing.T, n *proc.Node, attributes map[string]string, behind ...string) {
	t.Helper()
	overHTTP, overGRPC := refusals(t, n, attributes, http.StatusConflict, codes.FailedPrecondition)
	wantText(t, overHTTP, behind...)
	wantText(t, overGRPC, behind...)
}

// wantIDUnknown requires that a node of the release refuses an id too. If it ignored one, a
// caller who trusts the id would be charged for every retry.
func wantIDUnknown(t *testing.T, n *proc.Node) {
	t.Helper()
	overHTTP, overGRPC := refusals(t, n, map[string]string{"dial": "unknown"}, http.StatusBadRequest, codes.InvalidArgument)
	wantText(t, overHTTP, "id: unknown field")
	wantText(t, overGRPC, "unknown field, number 7")
}

// refusals sends a charge with an id over both protocols, which must take nothing.
func refusals(t *testing.T, n *proc.Node, attributes map[string]string, wantStatus int, wantCode codes.Code) (overHTTP, overGRPC string) {
	t.Helper()
	before, charge := remaining(t, n, attributes), &varcov1.ChargeRequest{Attributes: attributes, Id: "call-1"}
	body, err := json.Marshal(charge)
	noError(t, err)
	gotStatus, overHTTP := fetch(t, n, http.MethodPost, "/v1/charge", string(body))
	if gotStatus != wantStatus {
		t.Errorf("over HTTP, %s answers %d: %s", n.Name, gotStatus, overHTTP)
	}
	_, err = n.Limiter.Charge(t.Context(), charge)
	if status.Code(err) != wantCode {
		t.Errorf("over gRPC, %s answers %v", n.Name, err)
	}
	if remaining(t, n, attributes) != before {
		t.Errorf("%s counted a charge that it refused", n.Name)
	}
	return overHTTP, status.Convert(err).Message()
}

// wantChargedOnce sends one charge to each node.
func wantChargedOnce(t *testing.T, attributes map[string]string, nodes ...*proc.Node) {
	t.Helper()
	before := remaining(t, nodes[0], attributes)
	for _, n := range nodes {
		_, err := n.Limiter.Charge(t.Context(), &varcov1.ChargeRequest{Attributes: attributes, Id: "call-1"})
		noError(t, err)
	}
	taken := before - remaining(t, nodes[0], attributes)
	if taken != 1 {
		t.Errorf("one charge, sent to %d nodes, took %d", len(nodes), taken)
	}
}

func remaining(t *testing.T, n *proc.Node, attributes map[string]string) int64 {
	t.Helper()
	left, err := n.Limiter.Limits(t.Context(), &varcov1.CheckRequest{Attributes: attributes})
	noError(t, err)
	return left.Limits[0].Remaining
}
