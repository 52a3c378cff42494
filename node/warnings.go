package node

import "github.com/varco-limiter/varco/node/internal/notify"

type (
	// Warnings is how the region's queue of warnings stands.
	Warnings notify.Status
	// WarningChannel is how the delivery to one channel stands.
	WarningChannel = notify.ChannelStatus
)

// WarningTimeout is how long a receiver has to take one warning.
const WarningTimeout = notify.SendTimeout

// Warnings returns how the region's warnings stand, as this node sees it.
func (n *Node) Warnings() Warnings {
	return Warnings(notify.StatusOf(n.replica.View(), n.replica.Time()))
}
