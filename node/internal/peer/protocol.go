package peer

import "fmt"

// Protocol is the newest version of the peer protocol that this code speaks.
//
// A version that raises it still speaks the ones before, so that a region can be upgraded a
// node at a time. Protocol 2 adds the ID of a charge and probes, which are sent only at
// state.Level2. It also adds Standing.Next, to the answers for a peer that speaks it.
const Protocol = 2

// Spoken is what this code speaks.
var Spoken = Protocols{1, Protocol}

// Protocols is the oldest and the newest version that a node speaks. It states them in
// gossip and in each hello. Both skip the fields that they do not know, and so can be read
// by every version.
type Protocols [2]int

// shared returns the newest version that p has in common with this code, or zero.
func (p Protocols) shared() int {
	if newest := min(p[1], Spoken[1]); newest >= max(p[0], Spoken[0]) {
		return newest
	}
	return 0
}

// Understood reports whether this code can talk to a node that speaks p.
func (p Protocols) Understood() bool { return p.shared() != 0 }

func (p Protocols) String() string {
	if p[0] == p[1] {
		return fmt.Sprint(p[0])
	}
	return fmt.Sprintf("%d to %d", p[0], p[1])
}
