package ring

import (
	"net/netip"
	"slices"
)

// Listed returns the other members that are at an address of Config.Join.
//
// The list is vague if it cannot tell which members it means: it names nothing but this node,
// or a join worked at an address that no member advertises, such as a proxy's.
func (g *Gossip) Listed() (members []Member, vague bool) {
	addrs, resolved, indirect := g.joiner.addresses()
	addrs = slices.DeleteFunc(addrs, func(addr string) bool { return addr == g.Addr() })
	members = slices.DeleteFunc(g.Members(), func(m Member) bool { return !slices.Contains(addrs, m.GossipAddr) })
	return members, indirect || resolved && len(addrs) == 0
}

// addresses returns where the listed targets are, whether every name among them has been
// resolved, and whether a join at one of them was indirect.
func (j *joiner) addresses() (addrs []string, resolved, indirect bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	resolved = true
	for _, t := range j.listed {
		ips := j.resolved[t.host]
		literal, err := netip.ParseAddr(t.host)
		if err == nil {
			ips = []netip.Addr{literal}
		}
		resolved = resolved && len(ips) > 0
		for _, ip := range ips {
			addr := netip.AddrPortFrom(ip.Unmap(), t.port).String()
			addrs = append(addrs, addr)
			indirect = indirect || j.indirect[addr]
		}
	}
	return addrs, resolved, indirect
}

func (j *joiner) noteIndirect(addr string, indirect bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if indirect {
		j.indirect[addr] = true
	} else {
		delete(j.indirect, addr)
	}
}
