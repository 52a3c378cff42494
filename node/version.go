package node

import (
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/build"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/upgrade"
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

type (
	// Upgrade is how far a region has come towards the newest feature level.
	Upgrade = upgrade.Status
	// Behind is a member, or another region, that a level waits for.
	Behind = upgrade.Behind
	// Level is a feature level.
	Level = state.Level
)
