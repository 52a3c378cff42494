package node

import (
	"runtime/debug"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// What this build can share with another.
const (
	// Format is the newest version of logs and snapshots that it reads.
	Format = state.Format
	// Protocol is the newest version of the peer protocol that it speaks.
	Protocol = peer.Protocol
)

// release is set by deploy/release.sh, through the linker.
var release string

// Version names this build: by its release, or else by the tag or commit that the go
// command found.
func Version() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
