package node

// LoadedLate returns how many policies the node has loaded while its log waited.
func (n *Node) LoadedLate() int { return n.replica.Machine.LoadedLate() }
