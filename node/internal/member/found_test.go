package member_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/member"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/ring"
)

func node(id, name string, change func(*ring.Member)) ring.Member {
	m := ring.Member{ID: id, Name: name, Region: "roma", Protocols: peer.Spoken, Fresh: true}
	if change != nil {
		change(&m)
	}
	return m
}

func TestWhichFoundersHaveMet(t *testing.T) {
	a, b := node("1", "a", nil), node("2", "b", nil)
	for name, c := range map[string]struct {
		seen    []ring.Member
		missing string
		formed  bool
	}{
		"all":                      {[]ring.Member{a, b}, "", false},
		"one is in another region": {[]ring.Member{a, node("2", "b", func(m *ring.Member) { m.Region = "milano" })}, "b", false},
		"two have one name":        {[]ring.Member{a, b, node("3", "b", nil)}, "b", false},
		"one has a log already":    {[]ring.Member{a, node("2", "b", func(m *ring.Member) { m.Cluster, m.Joined, m.Fresh = "x", true, false })}, "", true},
	} {
		_, missing, formed := member.Founders(c.seen, "roma", []string{"a", "b"})
		rig.Equal(t, name, strings.Join(missing, ","), c.missing)
		rig.Equal(t, name, formed, c.formed)
	}
}

func TestWhoIsACandidate(t *testing.T) {
	var names []string
	for _, c := range member.Candidates([]ring.Member{
		node("1", "ours", func(m *ring.Member) { m.Cluster = "x" }),
		node("2", "undecided", nil),
		node("3", "theirs", func(m *ring.Member) { m.Cluster = "y" }),
		node("4", "far", func(m *ring.Member) { m.Region = "milano" }),
		node("5", "future", func(m *ring.Member) { m.Protocols = [2]int{8, 9} }),
	}, "roma", "x") {
		names = append(names, c.Name)
	}
	rig.Equal(t, "candidates", strings.Join(names, ","), "ours,undecided")
}

func TestGossipKnowsANewAddressButNotAnOldOne(t *testing.T) {
	v := &state.View{Members: []state.Member{{Process: state.Process{ID: "1", Incarnation: 2}, Contact: state.Contact{PeerAddr: "logged"}}}}
	for incarnation, want := range map[uint64]string{1: "logged", 3: "gossiped"} {
		seen := node("1", "a", func(m *ring.Member) { m.Incarnation, m.PeerAddr = incarnation, "gossiped" })
		rig.Equal(t, "address", member.Address([]ring.Member{seen}, v, "1"), want)
	}
}
