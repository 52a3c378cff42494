package ring

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// joinEvery is how often an address that is not a member's is tried.
	joinEvery = 250 * time.Millisecond
	// rejoinAfter is the wait after a join that worked. The address may still
	// not be a member's: a proxy's, or that of one who has yet to deny its death.
	rejoinAfter = 2 * time.Second
	// resolveAfter is how long the addresses of a name are used.
	resolveAfter = time.Second
	// aloneAfter is how long a node looks for the others before it warns.
	aloneAfter = 5 * time.Second
)

// target is somewhere to look for members.
type target struct {
	host string
	port uint16
}

// parseTarget reads HOST[:PORT], where an IPv6 host needs brackets only before
// a port.
func parseTarget(text string) (target, error) {
	text = strings.TrimSpace(text)
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return target{addr.String(), DefaultPort}, nil
	}
	host, port, err := text, strconv.Itoa(DefaultPort), error(nil)
	if strings.Contains(text, ":") {
		host, port, err = net.SplitHostPort(text)
	}
	number, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil || number == 0 || host == "" || strings.ContainsAny(host, "/ ") {
		return target{}, fmt.Errorf("cannot join %q: expected HOST or HOST:PORT, with a port from 1 to 65535", text)
	}
	return target{host, uint16(number)}, nil
}

// joiner joins every address that should be a member's and is not, for ever.
// That both forms the cluster and mends it: memberlist forgets the dead, so the
// halves of a long split never find each other again by themselves.
//
// Each address and each name has its own attempt, so one that is silent holds
// up no other.
type joiner struct {
	gossip  *Gossip
	listed  []target
	known   func() []string
	started time.Time

	mu        sync.Mutex
	running   map[string]bool
	notBefore map[string]time.Time
	resolved  map[string][]netip.Addr
	// indirect has the addresses at which the last join worked, and found no member.
	indirect map[string]bool
}

func (j *joiner) run(ctx context.Context) {
	var first, later sync.WaitGroup
	j.round(ctx, &first)
	j.gossip.tasks.Go(func() {
		first.Wait()
		close(j.gossip.tried)
	})
	defer later.Wait()
	ticker := time.NewTicker(joinEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			j.round(ctx, &later)
		case <-ctx.Done():
			return
		}
	}
}

func (j *joiner) round(ctx context.Context, attempts *sync.WaitGroup) {
	j.mu.Lock()
	maps.DeleteFunc(j.notBefore, func(_ string, t time.Time) bool { return !time.Now().Before(t) })
	j.mu.Unlock()
	for _, t := range j.listed {
		j.reach(ctx, t, attempts)
	}
	if j.known == nil {
		return
	}
	for _, text := range j.known() {
		if t, err := parseTarget(text); err == nil {
			j.reach(ctx, t, attempts)
		}
	}
}

func (j *joiner) reach(ctx context.Context, t target, attempts *sync.WaitGroup) {
	if addr, err := netip.ParseAddr(t.host); err == nil {
		j.join([]netip.Addr{addr}, t.port, attempts)
		return
	}
	j.attempt(net.JoinHostPort(t.host, strconv.Itoa(int(t.port))), attempts, func() time.Duration {
		ctx, cancel := context.WithTimeout(ctx, streamTimeout)
		defer cancel()
		addrs, err := j.gossip.transport.network.Resolve(ctx, t.host)
		if err != nil {
			j.failed(t.host, err)
			return resolveAfter / 2
		}
		j.mu.Lock()
		j.resolved[t.host] = addrs
		j.mu.Unlock()
		j.join(addrs, t.port, attempts)
		return resolveAfter
	})
	j.mu.Lock()
	addrs := j.resolved[t.host]
	j.mu.Unlock()
	j.join(addrs, t.port, attempts)
}

func (j *joiner) join(addrs []netip.Addr, port uint16, attempts *sync.WaitGroup) {
	for _, ip := range addrs {
		addr := netip.AddrPortFrom(ip.Unmap(), port).String()
		if j.gossip.roster.has(addr) {
			continue
		}
		j.attempt(addr, attempts, func() time.Duration {
			_, err := j.gossip.list.Join([]string{addr})
			j.noteIndirect(addr, err == nil && !j.gossip.roster.has(addr))
			if err != nil {
				j.failed(addr, err)
				return 0
			}
			return rejoinAfter
		})
	}
}

// attempt starts try, unless the last one of that key is still running or asked
// for a wait that has not passed.
func (j *joiner) attempt(key string, attempts *sync.WaitGroup, try func() (wait time.Duration)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running[key] || time.Now().Before(j.notBefore[key]) {
		return
	}
	j.running[key] = true
	attempts.Go(func() {
		wait := try()
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.running, key)
		j.notBefore[key] = time.Now().Add(wait)
	})
}

func (j *joiner) failed(where string, err error) {
	if time.Since(j.started) >= aloneAfter && len(j.gossip.Members()) == 1 {
		j.gossip.log.warn(&j.gossip.log.alone, "no other node answers on its gossip port; still trying",
			"address", where, "error", strings.Join(strings.Fields(err.Error()), " "))
	}
}
