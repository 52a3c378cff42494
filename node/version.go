package node

import (
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/build"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// What this build can share with another.
const (
	// Format is the newest version of logs and snapshots that it reads.
	Format = state.Format
	// Protocol is the newest version of the peer protocol that it speaks.
	Protocol = peer.Protocol
)

// Version names this build.
func Version() string { return build.Version() }
