package load

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

var errMiscount = errors.New("the answers are not one for each check")

// wire is a Caller that sends a template through a transport.
type wire struct {
	template
	exchange func(request []byte, checks int, t *Tally) error
}

func (w *wire) Call(subjects []Subject, t *Tally) {
	want := t.Checks() + int64(len(subjects))
	err := w.exchange(w.fill(subjects), len(subjects), t)
	if err == nil && t.Checks() != want {
		err = errMiscount
	}
	if err != nil {
		t.Fail(max(want-t.Checks(), 0), err)
	}
}

// GRPC returns a Caller of a unary method. Callers may share conn.
func GRPC(conn *grpc.ClientConn, d Dialect) Caller {
	var sent, answer []byte
	options := []grpc.CallOption{grpc.ForceCodecV2(rawgrpc.Codec{})}
	return &wire{template{encode: d.Request}, func(request []byte, _ int, t *Tally) error {
		sent = request
		// A deadline would cost every server a timer. Closing conn ends the call.
		if err := conn.Invoke(context.Background(), d.Path, &sent, &answer, options...); err != nil {
			return err
		}
		return d.Read(answer, t)
	}}
}

// posting returns the encoder of a whole HTTP request.
func posting(conn net.Conn, d Dialect) func(checks int) []byte {
	return func(checks int) []byte {
		body := d.Request(checks)
		return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			d.Path, conn.RemoteAddr(), len(body), body)
	}
}

// HTTP returns a Caller that posts JSON on a connection of its own.
func HTTP(conn net.Conn, d Dialect) Caller {
	var response fasthttp.Response
	response.Header.DisableNormalizing()
	reader := bufio.NewReader(conn)
	return &wire{template{encode: posting(conn, d)}, func(request []byte, _ int, t *Tally) error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		if err := response.Read(reader); err != nil {
			return err
		}
		if status := response.StatusCode(); status != fasthttp.StatusOK && status != fasthttp.StatusTooManyRequests {
			return fmt.Errorf("status %d: %q", status, response.Body())
		}
		return d.Read(response.Body(), t)
	}}
}

// Redis returns a Caller that pipelines a call's commands on a connection of its
// own. Each answers with what remains, or with -1 for a denial.
func Redis(conn net.Conn, d Dialect) Caller {
	reader := bufio.NewReader(conn)
	return &wire{template{encode: d.Request}, func(request []byte, checks int, t *Tally) error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		for range checks {
			line, err := reader.ReadSlice('\n')
			if err != nil {
				return err
			}
			if remaining, err := strconv.ParseInt(string(bytes.TrimSpace(line[1:])), 10, 64); err != nil || line[0] != ':' {
				t.Fail(1, fmt.Errorf("redis answered %q", line))
			} else {
				t.Count(Answer{Allowed: remaining >= 0, Remaining: remaining})
			}
		}
		return nil
	}}
}
