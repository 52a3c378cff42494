package node

import (
	"context"
	"path/filepath"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/journal"
)

// DenialsKept is how long a node's journal keeps a denial.
const DenialsKept = journal.Keep

type (
	// DenialQuery chooses denials.
	DenialQuery = journal.Query
	// DenialsOfNode is those that one node answered, or why it could not be asked.
	DenialsOfNode = journal.Answer
	// DenialCause is how a check came to be denied.
	DenialCause = journal.Cause
	// Fingerprint is what a journal keeps of a subject.
	Fingerprint = journal.Fingerprint
	// Minute is the unit of a journal's time.
	Minute = journal.Minute
)

// FingerprintOf returns a subject's.
func FingerprintOf(s bucket.Subject) Fingerprint { return journal.FingerprintOf(s) }

// MinuteOf returns the minute that t is in.
func MinuteOf(t time.Time) Minute { return journal.MinuteOf(t) }

// Denials searches the journal of every node of every region. One that cannot be asked is no
// error: its answer says why.
func (n *Node) Denials(ctx context.Context, q DenialQuery) ([]DenialsOfNode, error) {
	return n.denials.Gather(ctx, q)
}

func (n *Node) newDenials() *journal.Service {
	r := n.replica
	cfg := journal.Config{
		Dir: filepath.Join(n.cfg.DataDir, "denials"), Free: n.dir.Free,
		View: r.View, ClockTime: r.ClockTime, Logger: r.Logger,
	}
	if n.cfg.Disk != nil {
		cfg.BeforeWrite = n.cfg.Disk.BeforeWrite
	}
	return &journal.Service{Journal: journal.New(cfg), Replica: r, Peers: n.peers, Reaches: n.mesh.Reaches}
}
