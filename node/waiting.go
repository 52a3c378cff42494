package node

import (
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/wait"
)

type (
	// Queue is the checks that wait for one bucket.
	Queue = meter.Queue
	// Waits is what became of the checks that had to wait.
	Waits = wait.Figures
)

// Waits returns those of the checks that this node received.
func (n *Node) Waits() Waits { return n.waits.Figures() }

// EndWaits is a step of a planned stop. Each check that waits for its turn, now or later, fails with
// ErrNotReady and takes nothing, so that its caller can wait at another node.
func (n *Node) EndWaits() { n.waits.Stop() }
