// Package peer is the private protocol between nodes, of one region or of two.
//
// One port carries Raft's connections and, from each node to each other, one stream
// of ops. A connection starts with TLS if the region has a secret, then a hello and
// its answer. Everything is a frame: a length, a kind and a body.
//
// A stream sends whatever has queued up in one write, and never waits to fill one.
// It also carries heartbeats, so a peer that is slow is told from one that is gone:
// only silence or a broken connection makes it unreachable.
package peer
