package httpapi

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/fromjson"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/bucket"
)

// fasthttp reads a whole body into memory before it calls a handler, or else streams the bodies
// of all routes, which would slow checks. A snapshot may have gigabytes. So an upload's body is
// hidden from fasthttp, and read from the connection once the gate has let the caller in.

// postponeBody leaves notes for upload in these headers, in place of any that the caller sent.
const (
	postponedLength   = "Varco-Postponed-Length"
	postponedContinue = "Varco-Postponed-Continue"
)

func postponeBody(h *fasthttp.RequestHeader) {
	h.Set(postponedLength, strconv.Itoa(h.ContentLength()))
	h.Set(postponedContinue, strings.ToLower(string(h.Peek(fasthttp.HeaderExpect))))
	h.SetConnectionClose()
	skipBody(h)
}

// upload serves a method that takes a file from its caller.
func (a *administration) upload(need access.Need, handler grpc.StreamHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		file, err := a.incomingFile(need, ctx)
		if err != nil {
			fail(ctx, err)
			return
		}
		running := fromCaller(ctx)
		ctx.HijackSetNoResponse(true)
		ctx.Hijack(func(buffered net.Conn) {
			a.uploads.RLock()
			defer a.uploads.RUnlock()
			file.open(buffered)
			var response fasthttp.Response
			err := handler(a.service, stream{ctx: running, receive: file.receive, send: func(m proto.Message) error {
				writeMessage(&response, m)
				return nil
			}})
			if err != nil {
				writeError(&response, err, bearerChallenge)
			}
			response.SetConnectionClose()
			_ = file.send(response.String()) // Nobody is left to tell.
		})
	}
}

// incomingFile turns the body of an upload into the messages of a stream.
type incomingFile struct {
	conn *conn
	gate *access.Gate
	// caller is admitted anew for each piece, so that withdrawing a token ends its upload.
	caller access.Credentials
	need   access.Need
	// query has the query's parameters as a JSON object.
	query []byte
	// length is the Content-Length, or chunked.
	length int
	// awaitsContinue is set while the caller waits to be told to send the body.
	awaitsContinue bool
	body           io.Reader
}

func (a *administration) incomingFile(need access.Need, ctx *fasthttp.RequestCtx) (*incomingFile, error) {
	h := &ctx.Request.Header
	length, err := strconv.Atoi(string(h.Peek(postponedLength)))
	if path, _, _ := strings.Cut(view(h.RequestURI()), "?"); err != nil || path != view(ctx.Path()) {
		// Another spelling got past beforeBody, so fasthttp has taken the body.
		return nil, bucket.Invalid("path", "must be written exactly as %s", ctx.Path())
	}
	lingerForBody(ctx)
	caller := credentialsOf(ctx)
	caller.Token, caller.Host = strings.Clone(caller.Token), strings.Clone(caller.Host)
	return &incomingFile{
		conn: ctx.Conn().(*conn), gate: a.gate, need: need, caller: caller, query: queryAsJSON(ctx.QueryArgs()),
		length: length, awaitsContinue: view(h.Peek(postponedContinue)) == "100-continue",
	}, nil
}

// queryAsJSON lets parameters be read by the rules of a body. A boolean or a number stays bare.
func queryAsJSON(args *fasthttp.Args) []byte {
	var members []string
	for name, value := range args.All() {
		var parsed any
		_ = json.Unmarshal(value, &parsed) // What is not JSON is text.
		switch parsed.(type) {
		case bool, float64:
		default:
			value, _ = json.Marshal(string(value)) // A string always marshals.
		}
		quoted, _ := json.Marshal(string(name))
		members = append(members, string(quoted)+":"+string(value))
	}
	return []byte("{" + strings.Join(members, ",") + "}")
}

func (f *incomingFile) open(buffered io.Reader) {
	if f.length == chunked {
		f.body = httputil.NewChunkedReader(bufio.NewReader(buffered))
	} else {
		f.body = io.LimitReader(buffered, int64(f.length))
	}
}

func (f *incomingFile) send(text string) error {
	_ = f.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // If it fails, so does the write.
	_, err := io.WriteString(f.conn, text)
	return err
}

// receive fills m with the query's parameters and the next piece of the body.
func (f *incomingFile) receive(m proto.Message) error {
	if err := fromjson.Message(f.query, m); err != nil {
		return err
	}
	if f.awaitsContinue {
		f.awaitsContinue = false
		if err := f.send("HTTP/1.1 100 Continue\r\n\r\n"); err != nil {
			return err
		}
	}
	// Earlier pieces have been handed on, so the connection holds only this one.
	f.conn.received = 0
	_ = f.conn.SetReadDeadline(time.Now().Add(readTimeout))
	piece := make([]byte, listen.OwnBytes)
	n, err := f.body.Read(piece)
	// After the wait, since the sender chooses how long that is, and the file's end puts it in force.
	if err := f.gate.Admit(f.need, f.caller); err != nil {
		return err
	}
	if rest, sized := f.body.(*io.LimitedReader); sized && rest.N > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	switch {
	case n > 0: // The next Read repeats any error.
		m.ProtoReflect().Set(dataField(m.ProtoReflect()), protoreflect.ValueOfBytes(piece[:n]))
		return nil
	case err == nil, errors.Is(err, io.EOF):
		return err
	}
	return bucket.Invalid("body", "did not arrive whole: %v", err)
}
