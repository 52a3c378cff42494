// Package consensus runs a region's Raft group on disk, and applies its log to a
// [state.Machine]. It is the only importer of hashicorp/raft.
//
// It knows members by ID alone. Its user says how to reach one, carries proposals
// to the leader, and names the nodes that could join. While a [Group] leads, it
// also ends the terms that are not renewed and keeps the membership in order.
//
// Nothing here is a read lease: what must be known to be current goes through the
// log.
package consensus
