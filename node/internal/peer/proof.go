package peer

import "github.com/varco-limiter/varco/node/secret"

// prove tells the peer of a change in this node's secrets, so that the stream outlives
// the one that it began with. Each end calls it at every heartbeat.
func (o *outbox) prove() {
	if conn, ok := o.conn.(*secret.Conn); ok {
		if proof := conn.Proof(); proof != nil {
			frame, start := beginFrame(nil, frameProof)
			o.put(endFrame(append(frame, proof...), start))
		}
	}
}

func (o *outbox) hearProof(proof []byte) {
	if conn, ok := o.conn.(*secret.Conn); ok {
		conn.Hear(proof)
	}
}
