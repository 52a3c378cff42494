package faults

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/ring"
)

// A later version is played by its gossip alone, which is all that decides whether it is let in.
func TestOnlyAVersionThatSharesAProtocolIsAdmitted(t *testing.T) {
	scenario(t, func(c *cluster) {
		a := c.found(1, oneLimit("rate: 1/s"))[0]
		for i, later := range []ring.Member{
			{ID: "1", Name: "next", Version: "v2", Bears: node.Format + 1, Protocols: [2]int{node.Protocol, node.Protocol + 1}},
			{ID: "2", Name: "beyond", Version: "v3", Bears: node.Format + 2, Protocols: [2]int{node.Protocol + 1, node.Protocol + 2}},
		} {
			addr := netip.AddrFrom4([4]byte{127, 0, 2, byte(i + 1)})
			later.Region, later.PeerAddr = "default", netip.AddrPortFrom(addr, 7429).String()
			gossip, err := ring.Start(ring.Config{
				Self: later, Bind: netip.AddrPortFrom(addr, 7430), Join: []string{a.GossipAddr()}, Network: c.net.Host(later.Name, addr),
			})
			c.must(err)
			defer gossip.Kill()
		}
		c.await("the next version is admitted", patience, func() bool { return a.member("next").Version == "v2" })
		c.await("the log says why the other is not", patience, func() bool { return c.logged("they cannot work together") })
		time.Sleep(recovery)
		want(c, "the one beyond it", a.member("beyond"), node.MemberStatus{})
		problems := a.Status().Problems
		want(c, "one problem", len(problems), 1)
		want(c, "it names the node and its version", strings.HasPrefix(problems[0], `"beyond" at 127.0.2.2:7429 runs Varco "v3", with peer protocol `), true)
		want(c, "its own version", a.member("a").Version, node.Version())
	})
}
