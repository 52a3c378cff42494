package node

import (
	"fmt"
	"time"
)

// Identity says where a node belongs.
type Identity struct {
	Node, Region string
	// Cluster tells its region from any other of that name, and from the one that it was
	// recovered or restored from. It is empty until the node is ready.
	Cluster string
}

// Identity returns where this node belongs.
func (n *Node) Identity() Identity {
	v := n.view()
	self := Identity{Node: n.cfg.Name, Region: n.cfg.Region, Cluster: v.Cluster}
	if v.Restored != 0 {
		self.Cluster += fmt.Sprint("+", v.Restored)
	}
	return self
}

// Now returns the time by the region's clocks, which holds even if this node's own is off.
func (n *Node) Now() time.Time { return n.agreement.Time(n.now()).Add(-n.lead()).Time() }
