package httpapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/varcov1"
)

// failingSave sends some of a file, and fails when the test says so. No real node does on request.
type failingSave struct {
	varcov1.UnimplementedAdminServer
	fail chan struct{}
}

func (s failingSave) SaveSnapshot(_ *varcov1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[varcov1.SaveSnapshotResponse]) error {
	if err := stream.Send(&varcov1.SaveSnapshotResponse{Data: []byte("half")}); err != nil {
		return err
	}
	<-s.fail
	return errors.New("the policy changed")
}

func TestADownloadThatFailsPartWayDoesNotLookWhole(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	admin := failingSave{fail: make(chan struct{})}
	s := New(listen.Port{TCPListener: l}, &access.Gate{Loopback: true}, new(call.Limiter), admin, nil, noLog)
	go func() { _ = s.Serve() }()
	defer s.Shutdown(context.Background())

	client := http.Client{Timeout: time.Minute}
	response, err := client.Post("http://"+l.Addr().String()+"/v1/admin/snapshot/save", "", nil)
	close(admin.fail)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); string(got) != "half" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}
