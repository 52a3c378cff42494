package secret

import (
	"errors"
	"net"
	"slices"
	"testing"
)

func TestAConnectionLastsWhileItsPeerShowsASecretInForce(t *testing.T) {
	old, next := New(), New()
	both, _ := Parse(slices.Concat(old.Text(), next.Text()))
	connect := func(server, client *Keeper) (*Conn, *Conn) {
		a, b := net.Pipe()
		t.Cleanup(func() { a.Close(); b.Close() })
		s, c := server.Server(a), client.Client(b)
		shaken := make(chan error)
		go func() { shaken <- c.Handshake() }()
		if err := errors.Join(s.Handshake(), <-shaken); err != nil {
			t.Fatal(err)
		}
		return s, c
	}
	for name, c := range map[string]struct {
		peer Secret
		// heard is the proof that the server gets: from its peer, from itself, or from
		// another connection to a node that has the new secret.
		heard func(peer, own, elsewhere []byte) []byte
		want  error
	}{
		"it has the new one":         {both, func(peer, _, _ []byte) []byte { return peer }, nil},
		"it has only the old":        {old, func(peer, _, _ []byte) []byte { return peer }, errWithdrawn},
		"it says nothing":            {both, func(_, _, _ []byte) []byte { return nil }, errWithdrawn},
		"it sends our proof back":    {old, func(_, own, _ []byte) []byte { return own }, errWithdrawn},
		"it repeats another's proof": {old, func(_, _, elsewhere []byte) []byte { return elsewhere }, errWithdrawn},
	} {
		ours, _ := Keep(both)
		theirs, _ := Keep(c.peer)
		server, client := connect(ours, theirs)
		_, other := connect(ours, ours)
		server.Hear(c.heard(client.Proof(), server.Proof(), other.Proof()))
		if client.Proof() != nil {
			t.Errorf("%s: a proof was repeated", name)
		}
		if err := ours.Replace(next); err != nil {
			t.Fatal(err)
		}
		go func() { _, _ = client.Write([]byte{1}) }()
		_, read := server.Read(make([]byte, 1))
		go func() { _, _ = client.Read(make([]byte, 1)) }()
		if _, written := server.Write([]byte{1}); !errors.Is(read, c.want) || !errors.Is(written, c.want) {
			t.Errorf("%s: reading gave %v, and writing %v", name, read, written)
		}
	}
}

func TestASecretCannotBeReplacedAtOneStroke(t *testing.T) {
	k, _ := Keep(New())
	if before, err := k.held.Load(), k.Replace(New()); !errors.Is(err, errUnrelated) || k.held.Load() != before {
		t.Errorf("got %v", err)
	}
}
