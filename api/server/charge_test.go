package server_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

func refund(id string) *varcov1.ChargeRequest {
	return &varcov1.ChargeRequest{Attributes: map[string]string{"key": "k"}, Cost: new(int64(-2)), Id: id}
}

func TestAChargeWithAnIDCountsOnceOverBothProtocols(t *testing.T) {
	a := start(t)
	limiter := varcov1.NewLimiterClient(a.conn)
	a.post("/v1/charge", `{"attributes": {"key": "k"}, "cost": 9}`, 200)
	// An id may be a number, as a payment's is.
	a.post("/v1/charge", `{"attributes": {"key": "k"}, "cost": -2, "id": 17}`, 200, `"limit":10,"remaining":3`)
	a.post("/v1/charge", `{"attributes": {"key": "k"}, "cost": -2, "id": "17"}`, 200, `"limit":10,"remaining":3`)
	for _, step := range []struct {
		id   string
		left int64
	}{{"17", 3}, {"18", 5}, {"18", 5}, {"", 7}, {"", 9}} {
		left := must(limiter.Charge(t.Context(), refund(step.id))).Limits[0].Remaining
		if left != step.left {
			t.Errorf("after the id %q, %d are left, want %d", step.id, left, step.left)
		}
	}
}

func TestAChargeWithAnIDWaitsForTheUpgrade(t *testing.T) {
	a := startWith(t, func(cfg *node.Config) { cfg.HoldUpgrade = true })
	const behind = "a in region test runs with --hold-upgrade"
	a.post("/v1/charge", `{"attributes": {"key": "k"}, "id": "a"}`, http.StatusConflict, behind)
	_, err := varcov1.NewLimiterClient(a.conn).Charge(t.Context(), refund("a"))
	if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), behind) {
		t.Errorf("over gRPC: %v", err)
	}
	c := must(client.New(client.Config{Addrs: []string{a.ports.GRPC()}}))
	defer c.Close()
	_, err = c.ChargeOnce(t.Context(), "a", client.Request{})
	if !errors.Is(err, client.ErrNeedsUpgrade) || errors.Is(err, client.ErrUnanswered) || !strings.Contains(err.Error(), behind) {
		t.Errorf("through the client: %v", err)
	}
	_, err = c.ChargeOnce(t.Context(), "", client.Request{})
	if !errors.Is(err, client.ErrInvalid) {
		t.Errorf("with an empty id: %v", err)
	}
}

// stuckDisk holds every write from when it is stuck until the test ends.
type stuckDisk struct {
	stuck atomic.Bool
	ended <-chan struct{}
}

func (d *stuckDisk) BeforeWrite() error {
	if !d.stuck.Load() {
		return nil
	}
	<-d.ended
	return syscall.EIO
}

// The owner has made the refund, and cannot say so until it is on disk.
func TestARefundOfUnknownOutcomeInvitesNoRetry(t *testing.T) {
	stuck := func(t *testing.T) *api {
		disk := &stuckDisk{ended: t.Context().Done()}
		a := startWith(t, func(cfg *node.Config) { cfg.Disk = disk })
		a.post("/v1/charge", `{"attributes": {"key": "k"}, "cost": 9}`, 200)
		disk.stuck.Store(true)
		return a
	}
	t.Run("HTTP", func(t *testing.T) {
		stuck(t).post("/v1/charge", `{"attributes": {"key": "k"}, "cost": -2}`, 500, `"outcome":"unknown"`, "could make it twice")
	})
	t.Run("HTTP with an id", func(t *testing.T) {
		stuck(t).post("/v1/charge", `{"attributes": {"key": "k"}, "cost": -2, "id": "a"}`, 503, "Retry-After", "the same id")
	})
	t.Run("gRPC", func(t *testing.T) {
		_, err := varcov1.NewLimiterClient(stuck(t).conn).Charge(t.Context(), refund(""))
		if status.Code(err) != codes.Unknown || !strings.Contains(err.Error(), "could make it twice") {
			t.Errorf("got %v", err)
		}
	})
}
