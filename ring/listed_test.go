package ring

import (
	"net"
	"net/netip"
	"testing"
)

func TestListedHasOnlyTheMembersThatJoinNames(t *testing.T) {
	a := start(t, config("a"))
	b := start(t, config("b", a.Addr()))
	sees(t, a, "a", "b")
	c := start(t, config("c", b.Addr()))
	sees(t, c, "a", "b", "c")
	if listed, vague := c.Listed(); len(listed) != 1 || listed[0].Name != "b" || vague {
		t.Errorf("c lists %v, vague: %v", listed, vague)
	}
	if listed, vague := a.Listed(); len(listed) != 0 || !vague {
		t.Errorf("with no join list, a lists %v, vague: %v", listed, vague)
	}
}

func TestAJoinAtAnAddressThatNobodyAdvertisesIsVague(t *testing.T) {
	cfg := config("a")
	cfg.Advertise = netip.MustParseAddr("127.0.0.2")
	_, port, _ := net.SplitHostPort(start(t, cfg).Addr())
	b := start(t, config("b", net.JoinHostPort(loopback.String(), port)))
	<-b.Tried()
	if listed, vague := b.Listed(); len(listed) != 0 || !vague {
		t.Errorf("b lists %v, vague: %v", listed, vague)
	}
}
