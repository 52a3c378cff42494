// Package relay puts distance between processes on loopback, with no privileges.
//
// Each host listens on one address and advertises another, where the relay listens and passes
// everything on. A host sends from the address that it listens on, so the relay knows both
// ends, and delays what goes from one site to another.
package relay

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	bufferBytes = 64 << 10
	// inFlight is how many reads of a stream may be on their way. Past it the sender waits.
	inFlight = 4096
)

// Host is one process.
type Host struct {
	Site         string
	Real, Public netip.Addr
	// Ports are the same on both addresses. Packets may come to the first.
	Ports []uint16
}

// Relay carries TCP and UDP between hosts.
type Relay struct {
	oneWay time.Duration
	ctx    context.Context
	cancel context.CancelFunc
	hosts  sync.Map // *host, by its real address
}

type host struct {
	Host
	socket *net.UDPConn
}

// New returns a relay that adds a round trip between sites, and nothing within one.
func New(roundTrip time.Duration) *Relay {
	r := &Relay{oneWay: roundTrip / 2}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Close ends every connection.
func (r *Relay) Close() { r.cancel() }

// Add listens at a host's public address.
func (r *Relay) Add(h Host) error {
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.Public, h.Ports[0])))
	if err != nil {
		return err
	}
	context.AfterFunc(r.ctx, func() { socket.Close() })
	to := &host{h, socket}
	r.hosts.Store(h.Real, to)
	go r.packets(to)
	for _, port := range h.Ports {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(h.Public, port)))
		if err != nil {
			return err
		}
		context.AfterFunc(r.ctx, func() { listener.Close() })
		go r.accept(listener, to, port)
	}
	return nil
}

// route returns the host that sends from an address, or nil, and its distance from another.
func (r *Relay) route(sender netip.AddrPort, to *host) (*host, time.Duration) {
	known, _ := r.hosts.Load(sender.Addr().Unmap())
	from, _ := known.(*host)
	if from == nil || from.Site == to.Site {
		return from, 0
	}
	return from, r.oneWay
}

// packets sends each on from its sender's public address, so that the answer comes here too.
func (r *Relay) packets(to *host) {
	buffer := make([]byte, bufferBytes)
	for {
		n, sender, err := to.socket.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if from, delay := r.route(sender, to); err == nil && from != nil {
			packet := bytes.Clone(buffer[:n])
			time.AfterFunc(delay, func() {
				_, _ = from.socket.WriteToUDPAddrPort(packet, netip.AddrPortFrom(to.Real, to.Ports[0])) // packets may be lost
			})
		}
	}
}

func (r *Relay) accept(listener *net.TCPListener, to *host, port uint16) {
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		go r.join(conn, to, port)
	}
}

// join refuses a stranger, whose distance is not known.
func (r *Relay) join(caller *net.TCPConn, to *host, port uint16) {
	defer caller.Close()
	from, delay := r.route(caller.RemoteAddr().(*net.TCPAddr).AddrPort(), to)
	if from == nil {
		return
	}
	callee, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(to.Real, port)))
	if err != nil {
		return
	}
	hangUp := func() {
		caller.Close()
		callee.Close()
	}
	defer context.AfterFunc(r.ctx, hangUp)()
	go func() {
		carry(callee, caller, delay)
		hangUp()
	}()
	carry(caller, callee, delay)
	hangUp()
}

// carry passes each read on a delay after it was made, until either side ends.
func carry(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	send := func(c chunk) {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			from.Close()
		}
	}
	onTheWay := make(chan chunk, inFlight)
	var sender sync.WaitGroup
	sender.Go(func() {
		for c := range onTheWay {
			send(c)
		}
	})
	defer sender.Wait()
	defer close(onTheWay)

	buffer := make([]byte, bufferBytes)
	for {
		switch n, err := from.Read(buffer); {
		case err != nil:
			return
		case delay == 0:
			send(chunk{data: buffer[:n]})
		default:
			onTheWay <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}
}
