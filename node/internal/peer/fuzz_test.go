package peer

import (
	"bytes"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// recording is a peer that has said all that it will.
type recording struct {
	net.Conn
	said *bytes.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.said.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }
func (recording) Close() error                 { return nil }
func (recording) RemoteAddr() net.Addr         { return nil }
func (recording) SetDeadline(time.Time) error  { return nil }

func frameOf(kind byte, body []byte) []byte {
	frame, start := beginFrame(nil, kind)
	return endFrame(append(frame, body...), start)
}

func loneMesh(t *testing.T) *Mesh {
	m := NewMesh(Config{
		Self: state.Process{ID: "b"}, Region: "roma", Timeout: time.Hour, Now: clock.System(),
		View: viewOf("ours"), Belonging: within("ours"), Handler: echo{}, Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(m.Close)
	return m
}

// FuzzSession expects the answering side to end, and leave nothing behind, whatever it is sent.
func FuzzSession(f *testing.F) {
	greeting := jsonFrame(frameHello, &hello{Protocols: Spoken, Purpose: forStream, Region: "roma", To: "b"})
	check := &op.Op{Request: op.Request{Draws: make([]op.Draw, 2)}}
	f.Add(slices.Concat(greeting, frameOf(framePing, []byte{2}), frameOf(frameRequest, check.AppendRequest([]byte{0})), frameOf(frameProof, nil)))
	f.Add(slices.Concat(greeting, []byte("\xff\xff\xff\xffq")))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		m, slots := loneMesh(t), make(chan struct{}, 1)
		slots <- struct{}{}
		m.greet(recording{said: bytes.NewReader(said)}, slots)
		if len(m.sessions)+len(slots) > 0 {
			t.Errorf("%d sessions and %d greetings are left", len(m.sessions), len(slots))
		}
	})
}

// FuzzAnswers expects each op in flight to end at most once, and never as done without a
// verdict for each of its draws.
func FuzzAnswers(f *testing.F) {
	answer := frameOf(frameResponse, (&op.Op{}).AppendResponse(wire.Int(nil, 0)))
	f.Add(slices.Concat(frameOf(framePong, []byte{2, 4, 6, 1}), jsonFrame(frameRoutes, new(Routes)), jsonFrame(frameBan, new(state.Ban)), answer, answer))
	f.Add(frameOf(frameResponse, (&op.Op{}).AppendResponse(wire.Int(nil, 1))))
	f.Fuzz(func(t *testing.T, said []byte) {
		s := &stream{outbox: newOutbox(recording{said: bytes.NewReader(said)})}
		var ops [3]op.Op
		for i := range ops {
			ops[i].Draws, ops[i].Sink = make([]op.Draw, i), make(op.Signal, 2)
			s.number(&ops[i])
		}
		_ = (&Link{mesh: loneMesh(t)}).read(s)
		for i := range ops {
			x := &ops[i]
			ends := len(x.Sink.(op.Signal))
			if (ends == 0) == (s.inFlight[i] == nil) || ends > 1 || ends == 1 && x.Outcome == op.Done && len(x.Verdicts) != i {
				t.Errorf("op %d ended %d times: %+v", i, ends, x)
			}
		}
	})
}
