package consensus

import (
	"net"
	"slices"
	"time"
)

// The connections here give up on a peer that has stopped, and not on one that is slow: their
// deadlines are on the next bytes, never on a whole exchange. Both count on exchanges that take
// turns, a request and then its answer, which holds because Raft's pipeline is off.

const (
	// sendStall is how long a follower may take no bytes of a snapshot. It is far more than
	// rpcTimeout, since a follower syncs as it reads, and giving up starts the transfer again.
	sendStall = 5 * rpcTimeout
	// stepBytes is what counts as progress in a write: a TLS record, the least a peer can read.
	stepBytes = 16 << 10
)

// answeringConn is a connection that another member made. Raft sets no deadline on those, yet
// reads a snapshot from one on its main loop, where it cannot vote meanwhile. A leader that
// froze in the middle of one would leave two of three members unable to elect another.
type answeringConn struct {
	net.Conn
	// inRequest says that a request has begun and has no answer yet. Between requests the
	// connection rests in the other side's pool, for any length of time.
	inRequest bool
	// broken is the first failed read. Raft reads again after one, to drain the snapshot, which
	// must not wait a second time. Nor may what arrives late be taken for a new request.
	broken error
}

func (c *answeringConn) Read(p []byte) (int, error) {
	if c.broken != nil {
		return 0, c.broken
	}
	var deadline time.Time
	if c.inRequest {
		deadline = time.Now().Add(rpcTimeout)
	}
	c.broken = c.SetReadDeadline(deadline)
	if c.broken != nil {
		return 0, c.broken
	}
	n, err := c.Conn.Read(p)
	c.inRequest = true
	c.broken = err
	return n, err
}

func (c *answeringConn) Write(p []byte) (int, error) {
	c.inRequest = false
	return writeInSteps(c.Conn, p, rpcTimeout)
}

// askingConn is a connection that this member made. Raft gives a whole exchange one deadline,
// which for a snapshot is 2 s for each 256 KiB. Over a slower link no snapshot would ever
// arrive, and a follower that vanished during a gigabyte would be waited for for two hours.
type askingConn struct {
	net.Conn
	// allowed is how long Raft would give the exchange. Here the answer alone may take that.
	allowed time.Duration
}

func (c *askingConn) SetDeadline(deadline time.Time) error {
	c.allowed = time.Until(deadline)
	return nil
}

func (c *askingConn) Write(p []byte) (int, error) {
	n, err := writeInSteps(c.Conn, p, min(c.allowed, sendStall))
	if err != nil {
		return n, err
	}
	return n, c.SetReadDeadline(time.Now().Add(c.allowed))
}

// writeInSteps writes p, and fails once a step of it has taken longer than stall.
func writeInSteps(conn net.Conn, p []byte, stall time.Duration) (written int, err error) {
	for step := range slices.Chunk(p, stepBytes) {
		err := conn.SetWriteDeadline(time.Now().Add(stall))
		if err != nil {
			return written, err
		}
		n, err := conn.Write(step)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
