package traffic

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic/internal/logformat"
)

// hops lists whom a request came through, as X-Forwarded-For does: the peer is last.
// A line's ip is such a list until a policy says which of them is the client.
func hops(forwarded, peer string) string {
	switch {
	case peer == "":
		return forwarded
	case peer == logformat.LocalPeer && policy.ParseAddr(lastHop(forwarded)).IsValid():
		// Only a proxy on the same machine reaches a Unix socket, and no list of networks can name it.
		return forwarded
	case forwarded == "" || !policy.ParseAddr(lastHop(peer)).IsValid():
		return peer
	}
	return forwarded + ", " + peer
}

const hopSeparators = ", \t"

func lastHop(list string) string { return list[strings.LastIndexAny(list, hopSeparators)+1:] }

// maxProxies is how many untrusted proxies are named.
const maxProxies = 3

// clients finds the clients by one list of trusted proxies, and notes whether that list
// seems to lack one.
type clients struct {
	trusted []netip.Prefix

	requests int
	first    netip.Addr
	several  bool
	// disbelieved is how many requests count for a hop that named another address before
	// it, and proxies has the first of those hops.
	disbelieved int
	proxies     []string
}

// resolve leaves only the client in the ip attribute.
func (c *clients) resolve(attributes []bucket.Attribute) {
	i := slices.IndexFunc(attributes, func(a bucket.Attribute) bool { return a.Name == "ip" })
	if i < 0 {
		return
	}
	client, before := c.find(attributes[i].Value)
	attributes[i].Value = client

	addr := policy.ParseAddr(client)
	if c.requests == 0 {
		c.first = addr
	}
	c.requests++
	c.several = c.several || addr != c.first
	if !before.IsValid() || before == addr {
		return
	}
	c.disbelieved++
	if len(c.proxies) < maxProxies && !slices.Contains(c.proxies, addr.String()) {
		c.proxies = append(c.proxies, addr.String())
	}
}

// find walks back from the peer as a node does, for as long as each hop is trusted to say
// who came before it. It also returns the address that the client was not believed about.
func (c *clients) find(list string) (client string, before netip.Addr) {
	rest := strings.TrimRight(list, hopSeparators)
	client = lastHop(rest)
	hop := policy.ParseAddr(client)
	if !hop.IsValid() {
		return list, before
	}
	for {
		rest = strings.TrimRight(strings.TrimSuffix(rest, client), hopSeparators)
		before = policy.ParseAddr(lastHop(rest))
		if !before.IsValid() || !c.trusts(hop) {
			return client, before
		}
		client, hop = lastHop(rest), before
	}
}

func (c *clients) trusts(hop netip.Addr) bool {
	return slices.ContainsFunc(c.trusted, func(network netip.Prefix) bool { return network.Contains(hop) })
}

// noteLost tells stats if no request got as far as a client, as when a log has
// X-Forwarded-For in a place that is not read.
func (c *clients) noteLost(stats *Stats) {
	switch {
	case c.requests == 0 || c.several:
	case !c.first.IsValid():
		stats.NoAddresses = true
	case c.trusts(c.first):
		stats.SoleProxy = c.first.String()
	}
}

// untrusted returns the clients that seem to be proxies. Any client may send an
// X-Forwarded-For, so it takes most of the requests, or one client for all of them.
func (c *clients) untrusted() []string {
	if c.several && 2*c.disbelieved <= c.requests {
		return nil
	}
	return c.proxies
}
