package peer

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/secret"
	"github.com/varco-limiter/varco/ring"
)

// echo answers each op with its own payload.
type echo struct{}

func (echo) Do(*op.Op, clock.Reading) bool { return true }
func (echo) Pulse(clock.Reading) Pulse     { return Pulse{} }
func (echo) Hear(*Routes)                  {}
func (echo) Raft(conn net.Conn)            { conn.Close() }
func (echo) Banned(*state.Ban)             {}

// within belongs to one cluster.
type within string

func (w within) Cluster() string { return string(w) }
func (within) Missed(string)     {}
func (w within) Admits(_ state.MemberID, cluster string, _ bool) bool {
	return cluster == "" || cluster == string(w)
}

// pair returns a mesh "a" that can dial a mesh "b", and b's address.
func pair(t *testing.T, change func(a, b *Config)) (*Mesh, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	config := func(id state.MemberID) Config {
		return Config{
			Self: state.Process{ID: id}, Region: "roma", Network: ring.SystemNetwork{}, Timeout: time.Second, Now: clock.System(),
			View: viewOf("ours"), Address: func(state.MemberID) string { return listener.Addr().String() },
			Belonging: within("ours"), Handler: echo{}, Logger: slog.New(slog.DiscardHandler),
		}
	}
	ca, cb := config("a"), config("b")
	change(&ca, &cb)
	a, b := NewMesh(ca), NewMesh(cb)
	b.Serve(listener)
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, listener.Addr().String()
}

func viewOf(cluster string, banned ...state.Ban) func() *state.View {
	return func() *state.View { return &state.View{Founding: state.Founding{Cluster: cluster}, Banned: banned} }
}

func TestWhoIsRefused(t *testing.T) {
	ours, _ := secret.Keep(secret.New())
	theirs, _ := secret.Keep(secret.New())
	for name, c := range map[string]struct {
		change func(a, b *Config)
		// want is part of the error; "?" stands for any.
		want string
	}{
		"a member":                       {func(a, b *Config) { a.Secret, b.Secret = ours, ours }, ""},
		"a joiner":                       {func(a, _ *Config) { a.Belonging = within("") }, ""},
		"by a joiner that chose another": {func(_, b *Config) { b.View, b.Belonging = viewOf(""), within("theirs") }, "another cluster"},
		"another secret":                 {func(a, b *Config) { a.Secret, b.Secret = theirs, ours }, "?"},
		"no secret":                      {func(_, b *Config) { b.Secret = ours }, "?"},
		"another region":                 {func(a, _ *Config) { a.Region, a.Belonging = "milano", within("theirs") }, ""},
		"another cluster":                {func(a, _ *Config) { a.Belonging = within("theirs") }, "another cluster"},
		"a reused address":               {func(_, b *Config) { b.Self.ID = "c" }, "another node"},
		"one that has left":              {func(_, b *Config) { b.View = viewOf("ours", state.Ban{Process: state.Process{ID: "a"}}) }, "has left"},
	} {
		a, _ := pair(t, c.change)
		conn, err := a.dial(t.Context(), "b", forStream, nil)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (c.want == "") || err != nil && c.want != "?" && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnotherRegionCannotReachRaft(t *testing.T) {
	a, _ := pair(t, func(a, _ *Config) { a.Region = "milano" })
	if _, err := a.DialRaft(t.Context(), "b"); err == nil || !strings.Contains(err.Error(), `region "roma"`) {
		t.Error(err)
	}
}

func TestAnswersFindTheirOps(t *testing.T) {
	a, _ := pair(t, func(_, _ *Config) {})
	a.SetPeers(map[state.MemberID]bool{"b": true})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for !a.Link("b").Up() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	ops := make([]op.Op, 1000)
	done := make(op.Signal, len(ops))
	for i := range ops {
		ops[i] = op.Op{Request: op.Request{Kind: op.Propose}, Payload: make([]byte, i+1), Sink: done}
		if !a.Link("b").Send(&ops[i]) {
			t.Fatalf("op %d was not sent", i)
		}
	}
	a.Link("b").Flush()
	for range ops {
		if err := done.Wait(ctx); err != nil {
			t.Fatal(err)
		}
	}
	for i := range ops {
		if ops[i].Outcome != op.Done || len(ops[i].Payload) != i+1 {
			t.Fatalf("op %d has outcome %d and the answer to op %d", i, ops[i].Outcome, len(ops[i].Payload)-1)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

// leaver keeps what it is told of its departure.
type leaver struct {
	echo
	ban atomic.Pointer[state.Ban]
}

func (l *leaver) Banned(ban *state.Ban) { l.ban.Store(ban) }

func TestANodeHearsHowItHasLeft(t *testing.T) {
	drained := state.Ban{Process: state.Process{ID: "a"}, How: state.Draining}
	var view atomic.Pointer[state.View]
	view.Store(viewOf("ours")())
	self := &leaver{}
	a, _ := pair(t, func(a, b *Config) { a.Handler, b.View = self, view.Load })
	a.SetPeers(map[state.MemberID]bool{"b": true})
	eventually(t, "the stream", a.Link("b").Up)

	view.Store(viewOf("ours", drained)())
	eventually(t, "word on the open stream", func() bool { return self.ban.Load() != nil })
	onStream := self.ban.Swap(nil)
	if _, err := a.dial(t.Context(), "b", forStream, nil); err == nil {
		t.Fatal("it was let in again")
	}
	if onDial := self.ban.Load(); *onStream != drained || onDial == nil || *onDial != drained {
		t.Errorf("it heard %v, and on dialling %v", onStream, onDial)
	}
}

// silent is a network in which nothing answers.
type silent struct {
	ring.SystemNetwork
	dialled *atomic.Bool
}

func (n silent) Dial(ctx context.Context, _ string) (net.Conn, error) {
	n.dialled.Store(true)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestADialEndsWhenItsPeerHasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dialled atomic.Bool
		m := NewMesh(Config{Network: silent{dialled: &dialled}, Address: func(state.MemberID) string {
			if dialled.Load() {
				return "new"
			}
			return "old"
		}})
		defer m.Close()
		began := time.Now()
		if _, err := m.dial(t.Context(), "b", forStream, nil); !errors.Is(err, errBack) || time.Since(began) > recheckEvery {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}
