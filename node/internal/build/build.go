// Package build says which Varco this is.
package build

import "runtime/debug"

// maxBytes keeps a version within what gossip carries.
const maxBytes = 64

// release is set by deploy/release.sh, through the linker.
var release string

var version = name()

func name() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Version names this build: by its release, or else by the tag or commit that the go
// command found.
func Version() string { return version[:min(len(version), maxBytes)] }
