// Package simnet is a network in memory that can be made to misbehave.
//
// It is made for testing/synctest: it waits only on channels, conditions and
// timers, and never while it holds its lock. Streams act like TCP: they stall
// and reset, but never lose or reorder bytes. Packets act like UDP.
package simnet

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Latency is the least time that anything takes from one host to another. A
// sound link adds up to as much again.
const Latency = 200 * time.Microsecond

const (
	// retransmit is what a lost segment costs a stream, and the most that one
	// takes to notice that its link is back.
	retransmit = 200 * time.Millisecond
	// redial is how often a dial that gets no answer asks again.
	redial = time.Second
	// firstFreePort is where the ports start that a host picks by itself.
	firstFreePort = 32768
)

// Trouble is what is wrong with one direction of a link.
type Trouble struct {
	// Cut lets nothing through.
	Cut bool
	// Delay is added to each message, and up to Jitter more at random.
	Delay, Jitter time.Duration
	// Loss is the part of packets that vanish, and of segments that are sent twice.
	Loss float64
}

type route struct{ from, to string }

// Network joins hosts. Its links are between machines, by name, so they stay as
// they are when a machine comes back at another address.
type Network struct {
	mu       sync.Mutex
	random   *rand.Rand
	hosts    map[netip.Addr]*Host
	names    map[string]netip.Addr
	troubles map[route][]*Trouble
	conns    map[*conn]struct{}
}

// New returns an empty network, whose luck follows from the seed.
func New(seed uint64) *Network {
	return &Network{
		random: rand.New(rand.NewPCG(seed, 0)), hosts: map[netip.Addr]*Host{}, names: map[string]netip.Addr{},
		troubles: map[route][]*Trouble{}, conns: map[*conn]struct{}{},
	}
}

// Impair troubles what one machine sends to another, on top of any other
// trouble there, until mend is called.
func (n *Network) Impair(from, to string, t Trouble) (mend func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := route{from, to}
	n.troubles[r] = append(n.troubles[r], &t)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.troubles[r] = slices.DeleteFunc(n.troubles[r], func(other *Trouble) bool { return other == &t })
		n.retry(time.Duration(n.random.Int64N(int64(retransmit))))
	}
}

// Reset breaks every stream between two machines, at both ends and at once.
func (n *Network) Reset(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if r := (route{c.host.machine, c.peer.host.machine}); r == (route{a, b}) || r == (route{b, a}) {
			c.flight = nil
			c.fail(syscall.ECONNRESET)
		}
	}
}

// retry lets stalled streams try again after a wait.
func (n *Network) retry(wait time.Duration) {
	for c := range n.conns {
		if c.stalled {
			c.timer.Reset(wait)
		}
	}
}

func (n *Network) cut(from, to *Host) bool {
	return slices.ContainsFunc(n.troubles[route{from.machine, to.machine}], func(t *Trouble) bool { return t.Cut })
}

// travel returns how long one message takes, and whether it is lost.
func (n *Network) travel(from, to *Host) (delay time.Duration, lost bool) {
	delay, spread := Latency, Latency
	for _, t := range n.troubles[route{from.machine, to.machine}] {
		delay, spread = delay+t.Delay, spread+t.Jitter
		lost = lost || n.random.Float64() < t.Loss
	}
	return delay + time.Duration(n.random.Int64N(int64(spread))), lost
}

// Host is one process's view of the network. It is a ring.Network.
type Host struct {
	net     *Network
	machine string
	addr    netip.Addr

	paused, dead bool
	// silent says that the machine died too, so nothing answers for the process.
	silent    bool
	lastPort  uint16
	listeners map[uint16]*listener
	sockets   map[uint16]*socket
}

// Host starts a process on a machine, whose name now resolves to addr. It takes
// the place of the one that had that address, which must have crashed or ended.
func (n *Network) Host(machine string, addr netip.Addr) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.hosts[addr]; old != nil {
		old.silent = false // the new kernel refuses the old streams
		n.retry(retransmit)
	}
	h := &Host{
		net: n, machine: machine, addr: addr, lastPort: firstFreePort,
		listeners: map[uint16]*listener{}, sockets: map[uint16]*socket{},
	}
	n.hosts[addr], n.names[machine] = h, addr
	return h
}

// Pause stops all that h sends and receives, or lets it go on. Its machine still
// accepts streams.
func (h *Host) Pause(paused bool) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	h.paused = paused
	h.wake()
	h.net.retry(0)
}

// Crash ends h's process, and fails all that it does from now on. Its peers'
// streams are reset, unless it is silent, as when a machine loses power.
func (h *Host) Crash(silent bool) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	for c := range h.net.conns {
		if c.host != h {
			continue
		}
		if h.paused {
			c.peer.flight = nil
		}
		if c.fail(syscall.ENETDOWN); !silent {
			c.send(segment{end: syscall.ECONNRESET})
		}
	}
	h.dead, h.silent, h.paused = true, silent, false
	h.wake()
	h.net.retry(0)
}

func (h *Host) wake() {
	for _, l := range h.listeners {
		l.changed.Broadcast()
	}
	for _, s := range h.sockets {
		s.changed.Broadcast()
	}
}

// Resolve returns the address of a machine's latest process.
func (h *Host) Resolve(_ context.Context, name string) ([]netip.Addr, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	addr, found := h.net.names[name]
	if !found {
		return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	return []netip.Addr{addr}, nil
}

// bind returns the address for a new listener or socket.
func bind[T any](h *Host, text string, taken map[uint16]*T) (netip.AddrPort, error) {
	asked, err := netip.ParseAddrPort(text)
	switch {
	case err != nil:
		return asked, err
	case h.dead:
		return asked, syscall.ENETDOWN
	case asked.Addr() != h.addr && !asked.Addr().IsUnspecified():
		return asked, syscall.EADDRNOTAVAIL
	case asked.Port() == 0:
		return h.freePort(), nil
	case taken[asked.Port()] != nil:
		return asked, syscall.EADDRINUSE
	}
	return netip.AddrPortFrom(h.addr, asked.Port()), nil
}

func (h *Host) freePort() netip.AddrPort {
	h.lastPort = max(h.lastPort+1, firstFreePort)
	return netip.AddrPortFrom(h.addr, h.lastPort)
}

// waitUntil waits for a change, or for a deadline unless that is zero. It
// reports false, without waiting, once the deadline has passed.
func waitUntil(changed *sync.Cond, deadline time.Time) bool {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		defer time.AfterFunc(left, func() {
			changed.L.Lock()
			defer changed.L.Unlock()
			changed.Broadcast()
		}).Stop()
	}
	changed.Wait()
	return true
}
