package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const resolveTimeout = 10 * time.Second

// Resolve reads an IP address, or looks up a host name and prefers its IPv4 address.
func Resolve(ctx context.Context, host string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.Unmap(), nil
	}
	if host == "" || strings.ContainsAny(host, ":/") {
		return netip.Addr{}, fmt.Errorf("%q must be an IP address or a host name; the ports have their own flags", host)
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	first := slices.IndexFunc(addrs, func(a netip.Addr) bool { return a.Unmap().Is4() })
	return addrs[max(first, 0)].Unmap(), nil
}

// PrivateAddress returns the one private address at which a node that binds every
// interface can be reached.
func PrivateAddress(bind netip.Addr) (netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return netip.Addr{}, err
	}
	var own []netip.Addr
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := i.Addrs()
		if err != nil {
			return netip.Addr{}, err
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				own = append(own, prefix.Addr())
			}
		}
	}
	return onePrivate(bind, own)
}

// sharedSpace is RFC 6598's, from which many container networks draw.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func onePrivate(bind netip.Addr, own []netip.Addr) (netip.Addr, error) {
	private := slices.DeleteFunc(own, func(a netip.Addr) bool {
		return a.Is4() != bind.Is4() || !a.IsPrivate() && !sharedSpace.Contains(a)
	})
	switch len(private) {
	case 0:
		return netip.Addr{}, errors.New("this machine has no private address: give the one that the other nodes reach it at with --advertise")
	case 1:
		return private[0], nil
	}
	return netip.Addr{}, fmt.Errorf("this machine has several private addresses, %v: choose the one that the other nodes reach it at with --advertise", private)
}
