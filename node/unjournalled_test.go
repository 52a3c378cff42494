package node

// SpareJournal returns a switch between no journal and one that does not run by itself, and a
// function that does a second's work for that one. Neither may be called during a check.
func (n *Node) SpareJournal() (use func(bool), foldAndSave func()) {
	spare := n.newDenials().Journal
	return func(on bool) {
		n.checks.Journal = nil
		if on {
			n.checks.Journal = spare
		}
	}, spare.Close
}
