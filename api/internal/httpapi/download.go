package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/access"
)

// download serves a method that streams a file to its caller.
//
// The status waits for the file's first byte, so that a refusal is an ordinary problem. After
// that, a failure closes the connection before the last chunk, which HTTP clients report.
func (a *administration) download(handler grpc.StreamHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		running, cancel := context.WithCancel(fromCaller(ctx))
		sender := access.CallerOf(running).Identity
		body := bytes.Clone(ctx.PostBody())
		out, in := io.Pipe()
		go func() {
			in.CloseWithError(handler(a.service, stream{
				ctx:     running,
				receive: func(request proto.Message) error { return readMessage(body, request) },
				send: func(piece proto.Message) error {
					if err := a.gate.Recheck(&sender); err != nil {
						return err
					}
					_, err := in.Write(piece.ProtoReflect().Get(dataField(piece.ProtoReflect())).Bytes())
					return err
				},
			}))
		}()
		file := &outgoingFile{buffer: bufio.NewReader(out), pipe: out, conn: ctx.Conn(), cancel: cancel}
		if _, err := file.buffer.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			file.Close()
			fail(ctx, err)
			return
		}
		ctx.SetContentType("application/octet-stream")
		ctx.SetBodyStream(file, chunked) // fasthttp closes it.
	}
}

type outgoingFile struct {
	buffer *bufio.Reader
	pipe   *io.PipeReader
	conn   net.Conn
	cancel context.CancelFunc
}

// Read gives each piece its own time to leave, where fasthttp would time the whole file.
func (f *outgoingFile) Read(p []byte) (int, error) {
	n, err := f.buffer.Read(p)
	_ = f.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // If it fails, so does the write.
	return n, err
}

// Close stops the handler, if the caller left before the file's end.
func (f *outgoingFile) Close() error {
	f.cancel()
	return f.pipe.Close()
}
