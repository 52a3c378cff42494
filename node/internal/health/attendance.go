package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/problem"
	"github.com/varco-limiter/varco/ring"
)

// Presence is whether a member takes part in its region, and if not, why.
type Presence uint8

// The kinds of presence.
const (
	Present Presence = iota
	// Unreachable has a term, as far as the log knows, and is out of this node's reach.
	Unreachable
	// Down has lost its term, and is out of reach.
	Down
	// Lapsed has lost its term, though it can be reached: its disk or its other links have failed.
	Lapsed
	// Wiped is out of reach, and a node without a log runs under its name.
	Wiped
)

// Attendee is one member.
type Attendee struct {
	Name  string
	Voter bool
	Presence
}

// Attendance is a region's members as one node finds them.
type Attendance []Attendee

// Attend takes the attendance. seen has the nodes that gossip shows.
func Attend(v *state.View, servers []consensus.Server, seen []ring.Member, reaches func(state.MemberID) bool) (all Attendance) {
	for _, m := range v.Members {
		a := Attendee{Name: m.Name, Voter: slices.Contains(servers, consensus.Server{ID: m.ID, Voter: true})}
		replaced := slices.ContainsFunc(seen, func(node ring.Member) bool {
			return node.Fresh && node.Name == m.Name && node.Region == string(v.Region) && node.ID != string(m.ID)
		})
		switch reached := reaches(m.ID); {
		case reached && m.Live:
			a.Presence = Present
		case reached:
			a.Presence = Lapsed
		case replaced:
			a.Presence = Wiped
		case m.Live:
			a.Presence = Unreachable
		default:
			a.Presence = Down
		}
		all = append(all, a)
	}
	return all
}

// Bearable returns how many more voters can be lost at once with a majority left. Below zero it is
// how many must come back.
func (all Attendance) Bearable() int {
	return len(all.voters(Present)) - (len(all.voters())/2 + 1)
}

// voters returns the names of those with any of some kinds of presence, or of all of them.
func (all Attendance) voters(kinds ...Presence) (names []string) {
	for _, a := range all {
		if a.Voter && (len(kinds) == 0 || slices.Contains(kinds, a.Presence)) {
			names = append(names, a.Name)
		}
	}
	return names
}

// problems says who is missing, what the region can still bear, and what to do next.
func (all Attendance) problems(cutOff bool) (list problem.List) {
	if cutOff {
		return all.withoutMajority()
	}
	bears := "the region can bear no further loss"
	if n := all.Bearable(); n > 0 {
		bears = fmt.Sprintf("the region can bear the loss of %d more", n)
	}
	for _, a := range all {
		switch a.Presence {
		case Down:
			list.Add(a.Name+" down", "%s is down, and %s: start it again, or if its disk is gone, start a node of that name on a new disk; "+
				"to do without it, run `varco node remove %[1]s`", a.Name, bears)
		case Lapsed:
			list.Add(a.Name+" lapsed", "%s runs but does not renew its term, and %s: `varco status` on %[1]s says why", a.Name, bears)
		}
	}
	return list
}

// withoutMajority is for a node that is cut off, whose log may be old: only what it reaches counts.
func (all Attendance) withoutMajority() (list problem.List) {
	voters, reached, wiped := all.voters(), all.voters(Present, Lapsed), all.voters(Wiped)
	majority := len(voters)/2 + 1
	switch {
	case len(reached) >= majority, len(voters) == 0:
	case len(voters)-len(wiped) < majority:
		list.Add("disks lost", "a majority of the %d voters cannot return, since %s came back with an empty data directory: "+
			"unless the old directories can be put back, stop every node, run `varco recover --data-dir DIR` on the one with data that was in touch last, and start them all",
			len(voters), strings.Join(wiped, " and "))
	default:
		list.Add("no majority", "this node reaches %d of the %d voters, and the region needs %d: mend the network, or start %s with the old data directory; "+
			"only if those are lost, stop every node and run `varco recover --data-dir DIR` on a survivor",
			len(reached), len(voters), majority, strings.Join(all.voters(Unreachable, Down), " and "))
	}
	return list
}
