package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// helloTimeout bounds a dial with its handshakes.
	helloTimeout = time.Second
	// recheckEvery is how often a dial that hangs looks whether its peer has moved.
	recheckEvery = 25 * time.Millisecond
)

type purpose string

const (
	forRaft   purpose = "raft"
	forStream purpose = "stream"
)

type hello struct {
	Protocols Protocols      `json:"protocols"`
	Purpose   purpose        `json:"purpose"`
	Region    string         `json:"region"`
	Cluster   string         `json:"cluster"`
	From      state.Process  `json:"from"`
	To        state.MemberID `json:"to"`
}

type welcome struct {
	// Protocol is the one that the connection goes on in.
	Protocol int `json:"protocol,omitempty"`
	// Refusal is empty if the connection is accepted.
	Refusal string `json:"refusal,omitempty"`
	// Ban tells a node how it has left the region.
	Ban *state.Ban `json:"ban,omitempty"`
}

// answer decides on a hello.
func (m *Mesh) answer(h *hello) welcome {
	v := m.View()
	switch {
	case !h.Protocols.Understood():
		return welcome{Refusal: fmt.Sprintf("it speaks peer protocol %s, not %s", Spoken, h.Protocols)}
	case h.To != m.Self.ID:
		if h.Region == m.Region {
			m.Belonging.Missed(h.Cluster)
		}
		return welcome{Refusal: "another node has that address now"}
	case h.Region != m.Region && h.Purpose == forStream:
	case h.Region != m.Region:
		return welcome{Refusal: fmt.Sprintf("it is in region %q", m.Region)}
	case !m.Belonging.Admits(h.From.ID, h.Cluster, h.Purpose == forRaft):
		return welcome{Refusal: "it belongs to another cluster with this region's name, or to none yet"}
	case h.Purpose == forStream && v.IsBanned(h.From):
		return welcome{Refusal: "this node has left the region", Ban: banOf(v, h.From)}
	}
	return welcome{Protocol: h.Protocols.shared()}
}

// banOf returns nil for a process that has not left the region.
func banOf(v *state.View, p state.Process) *state.Ban {
	for i, b := range v.Banned {
		if b.ID == p.ID && b.Incarnation >= p.Incarnation {
			return &v.Banned[i]
		}
	}
	return nil
}

// DialRaft connects to another member's Raft group.
func (m *Mesh) DialRaft(ctx context.Context, to state.MemberID) (net.Conn, error) {
	return m.dial(ctx, to, forRaft, nil)
}

// connect gives a dial up when the peer dials this node, or has a new address. Either shows that
// the peer is back, and a fresh dial is quicker than TCP, which would wait a second to try again.
func (m *Mesh) connect(ctx context.Context, to state.MemberID, addr string, nudge <-chan struct{}) (net.Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ctx.Err() == nil {
			select {
			case <-nudge:
				cancel(errBack)
			case <-time.After(recheckEvery):
				if m.Address(to) != addr {
					cancel(errBack)
				}
			case <-ctx.Done():
			}
		}
	}()
	conn, err := m.Network.Dial(ctx, addr)
	if err != nil && errors.Is(context.Cause(ctx), errBack) {
		return nil, errBack
	}
	return conn, err
}

var errBack = errors.New("it has come back meanwhile")

func (m *Mesh) dial(ctx context.Context, to state.MemberID, why purpose, nudge <-chan struct{}) (_ net.Conn, err error) {
	addr := m.Address(to)
	if addr == "" {
		return nil, errors.New("its address is not known")
	}
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	raw, err := m.connect(ctx, to, addr, nudge)
	if err != nil {
		return nil, err
	}
	conn, keep := raw, context.AfterFunc(ctx, func() { raw.Close() })
	if m.Secret != nil {
		conn = m.Secret.Client(raw)
	}
	var w welcome
	h := hello{Protocols: Spoken, Purpose: why, Region: m.Region, Cluster: m.Belonging.Cluster(), From: m.Self, To: to}
	_, err = conn.Write(jsonFrame(frameHello, &h))
	if err == nil {
		err = readHello(conn, &w)
	}
	switch {
	case !keep():
		err = ctx.Err()
	case w.Refusal != "":
		err = errors.New(w.Refusal)
		if w.Ban != nil {
			m.Handler.Banned(w.Ban)
		}
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

// readHello reads without a buffer, so the rest is left for Raft.
func readHello[T hello | welcome](conn net.Conn, into *T) error {
	kind, body, err := (&frames{from: conn, limit: maxHello}).next()
	if err != nil {
		return err
	}
	if kind != frameHello {
		return errors.New("it is not a Varco peer port")
	}
	return json.Unmarshal(body, into)
}
