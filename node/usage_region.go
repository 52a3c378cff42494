package node

import "github.com/varco-limiter/varco/bucket/usage"

// RegionUsage returns a page of this region's usage, as this node's replica has it.
func (n *Node) RegionUsage(q usage.Query) usage.Page { return n.replica.Machine.Usage(q) }
