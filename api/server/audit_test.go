package server_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

// audited has no port before it, so a call has been logged by the time that it returns.
func (a *api) audited() (*admin.Service, *logBuffer) {
	log := new(logBuffer)
	return &admin.Service{Node: a.node, Log: slog.New(slog.NewTextHandler(log, nil))}, log
}

func TestWhatAnUnreadyNodeRefusesIsNotLogged(t *testing.T) {
	service, log := launch(t, "a", "b").audited()
	_, applying := service.ApplyPolicy(t.Context(), &varcov1.ApplyPolicyRequest{Source: []byte(testPolicy)})
	_, draining := service.DrainNode(t.Context(), &varcov1.NodeRequest{Name: "a"})
	if got := log.take(); got != "" || !errors.Is(applying, node.ErrNotReady) || !errors.Is(draining, node.ErrNotReady) {
		t.Errorf("%v, and %v, logged as %q", applying, draining, got)
	}
}

// abandoned is a caller that sends some of a file, and is then interrupted.
type abandoned struct {
	grpc.ClientStreamingServer[varcov1.RestoreSnapshotRequest, varcov1.RestoreSnapshotResponse]
	ctx  context.Context
	data []byte
}

func (a *abandoned) Context() context.Context { return a.ctx }

func (a *abandoned) RecvMsg(into any) error {
	if a.data == nil {
		return status.Error(codes.Canceled, "interrupted")
	}
	into.(*varcov1.RestoreSnapshotRequest).Data, a.data = a.data, nil
	return nil
}

func TestARestoreThatIsBrokenOffIsNotLogged(t *testing.T) {
	a := start(t)
	service, log := a.audited()
	var file bytes.Buffer
	if err := a.node.SaveSnapshot(t.Context(), &file, false); err != nil {
		t.Fatal(err)
	}
	err := service.RestoreSnapshot(&abandoned{ctx: t.Context(), data: file.Bytes()[:file.Len()/2]})
	if got := log.take(); got != "" || status.Code(err) != codes.Canceled {
		t.Errorf("%v, logged as %q", err, got)
	}
}
