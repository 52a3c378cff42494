package httpapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// oneToken is a directory of one token, until it is revoked.
type oneToken struct {
	secret  string
	revoked atomic.Bool
}

func (d *oneToken) Tokens() []node.Token {
	if d.revoked.Load() {
		return nil
	}
	return []node.Token{{Hash: rights.HashOf(d.secret), Name: "ops", Rights: rights.Operate}}
}

func (d *oneToken) TokensVersion() uint64 { return uint64(2 - len(d.Tokens())) }
func (d *oneToken) Now() time.Time        { return time.Now() }
func (d *oneToken) Ready() error          { return nil }
func (d *oneToken) Stale() bool           { return false }

// slowFiles moves a file in two steps, between which a test revokes the token.
type slowFiles struct {
	varcov1.UnimplementedAdminServer
	halfway chan struct{}
}

func (s slowFiles) SaveSnapshot(_ *varcov1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[varcov1.SaveSnapshotResponse]) error {
	if err := stream.Send(&varcov1.SaveSnapshotResponse{Data: []byte("before")}); err != nil {
		return err
	}
	<-s.halfway
	return stream.Send(&varcov1.SaveSnapshotResponse{Data: []byte("after")})
}

func (s slowFiles) RestoreSnapshot(stream grpc.ClientStreamingServer[varcov1.RestoreSnapshotRequest, varcov1.RestoreSnapshotResponse]) error {
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		return err
	}
	return stream.SendAndClose(new(varcov1.RestoreSnapshotResponse))
}

func serveSlowFiles(t *testing.T) (addr string, _ *oneToken, _ slowFiles) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	token, files := &oneToken{secret: rights.NewToken()}, slowFiles{halfway: make(chan struct{})}
	s := New(listen.Port{TCPListener: l}, &access.Gate{Directory: token}, new(call.Limiter), files, nil, noLog)
	go func() { _ = s.Serve() }()
	t.Cleanup(func() { s.Shutdown(context.Background()) })
	return l.Addr().String(), token, files
}

func TestADownloadEndsWithItsToken(t *testing.T) {
	addr, token, files := serveSlowFiles(t)
	request, _ := http.NewRequest(http.MethodPost, "http://"+addr+"/v1/admin/snapshot/save", nil)
	request.Header.Set(access.Header, token.secret)
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	token.revoked.Store(true)
	close(files.halfway)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); string(got) != "before" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

// The end of a file is what puts it in force, and a sender can hold that back.
func TestAnUploadThatEndsAfterItsTokenIsRefused(t *testing.T) {
	addr, token, _ := serveSlowFiles(t)
	c, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	answers := bufio.NewReader(c)
	expect := func(status int) {
		t.Helper()
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != status {
			t.Fatalf("got %s, want %d", response.Status, status)
		}
	}
	fmt.Fprintf(c, "POST /v1/admin/snapshot/restore HTTP/1.1\r\nHost: localhost\r\n%s: %s\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n",
		access.Header, token.secret)
	expect(http.StatusContinue) // So the node is waiting for the body.
	token.revoked.Store(true)
	fmt.Fprint(c, "0\r\n\r\n")
	expect(http.StatusUnauthorized)
}
