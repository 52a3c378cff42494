package secret

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync/atomic"
)

var (
	errUnrelated = errors.New("it has no secret in common with the one in force, and would cut this node off: put the old and the new on a line each")
	errWithdrawn = errors.New("the peer has only shown a secret that this node no longer accepts")
)

// Keeper has the secret in force on a running node, and makes its peer connections.
type Keeper struct{ held atomic.Pointer[held] }

type held struct {
	Secret
	tls *tls.Config
}

// Keep puts s in force.
func Keep(s Secret) (*Keeper, error) {
	k := new(Keeper)
	return k, k.Replace(s)
}

// Replace puts s in force, if it is one step on from the last.
func (k *Keeper) Replace(s Secret) error {
	if last := k.held.Load(); last != nil && !slices.ContainsFunc(s.lines(), func(raw string) bool { return slices.Contains(last.lines(), raw) }) {
		return errUnrelated
	}
	config, err := s.TLS()
	if err == nil {
		k.held.Store(&held{s, config})
	}
	return err
}

// Conn is a connection to a peer. It lasts while the peer is known to have a secret that
// this node accepts: the one of its handshake, or one that it has proved since. So a
// rotation breaks no stream that exchanges proofs, and leaves none to the old secret.
type Conn struct {
	*tls.Conn
	keeper *Keeper
	// ours and theirs tell the two ends' proofs apart, or one could be sent back.
	ours, theirs string
	// judged is what the peer was last found to fit, and proved what Proof last covered.
	judged, proved atomic.Pointer[held]
	heard          atomic.Pointer[[]byte]
}

// Client secures a connection that this node dialled.
func (k *Keeper) Client(raw net.Conn) *Conn { return k.secure(tls.Client, raw, "client", "server") }

// Server secures one that it accepted.
func (k *Keeper) Server(raw net.Conn) *Conn { return k.secure(tls.Server, raw, "server", "client") }

func (k *Keeper) secure(end func(net.Conn, *tls.Config) *tls.Conn, raw net.Conn, ours, theirs string) *Conn {
	now := k.held.Load()
	c := &Conn{Conn: end(raw, now.tls), keeper: k, ours: ours, theirs: theirs}
	c.judged.Store(now)
	c.heard.Store(new([]byte))
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if withdrawn := c.judge(); withdrawn != nil {
		return 0, withdrawn
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	if err := c.judge(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Close closes at once. TLS would first try to say goodbye, for up to five seconds, to a
// peer that may be gone; frames show a cut without that.
func (c *Conn) Close() error { return c.NetConn().Close() }

func (c *Conn) judge() error {
	now := c.keeper.held.Load()
	if now == c.judged.Load() {
		return nil
	}
	fits := now.tls.VerifyConnection(c.ConnectionState()) == nil
	for _, want := range c.proofs(now, c.theirs) {
		for got := range slices.Chunk(*c.heard.Load(), sha256.Size) {
			fits = fits || hmac.Equal(got, want)
		}
	}
	if !fits {
		return errWithdrawn
	}
	c.judged.Store(now)
	return nil
}

// Proof returns what shows the peer, over this connection alone, which secrets this node
// has. It is nil if those have not changed since the last call.
func (c *Conn) Proof() []byte {
	now := c.keeper.held.Load()
	if c.proved.Swap(now) == now {
		return nil
	}
	return slices.Concat(c.proofs(now, c.ours)...)
}

// Hear keeps the peer's Proof, which may be of a secret that this node has yet to learn.
func (c *Conn) Hear(proof []byte) {
	c.heard.Store(new(slices.Clone(proof[:min(len(proof), maxLines*sha256.Size)])))
}

func (c *Conn) proofs(of *held, end string) (proofs [][]byte) {
	state := c.ConnectionState()
	if !state.HandshakeComplete {
		return nil
	}
	session, err := state.ExportKeyingMaterial(proofLabel, []byte(end), size)
	if err != nil {
		return nil
	}
	for _, key := range of.derive(proofLabel) {
		mac := hmac.New(sha256.New, key)
		mac.Write(session)
		proofs = append(proofs, mac.Sum(nil))
	}
	return proofs
}
