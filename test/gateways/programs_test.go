package gateways

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// A program is one gateway.
type program struct {
	// kind is the name of its sample, which two versions of a program share.
	name, kind string
	// find returns the executable, or says what is absent.
	find func() (string, error)
	// command writes the configuration.
	command func(t *testing.T, path string, s site) *exec.Cmd
}

var programs = []program{
	{"nginx", "nginx", lookFor("nginx"), nginx},
	{"caddy", "caddy", lookFor("caddy"), caddy},
	{"caddy-recent", "caddy", lookFor("caddy-recent"), caddy},
	{"haproxy", "haproxy", lookFor("haproxy"), haproxy},
	{"traefik", "traefik", lookFor("traefik"), traefik},
	{"kong", "kong", findNginxWithLua, kongPlugin},
}

// lookFor allows for a user whose PATH has no /usr/sbin.
func lookFor(name string) func() (string, error) {
	return func() (string, error) {
		path, err := exec.LookPath(name)
		if err != nil {
			return exec.LookPath("/usr/sbin/" + name)
		}
		return path, nil
	}
}

// need returns a program, or ends the test if it is absent.
func need(t *testing.T, name string) program {
	t.Helper()
	p := programs[slices.IndexFunc(programs, func(p program) bool { return p.name == name })]
	_, err := p.find()
	proc.Need(t, name+", which .ci/gateways installs", err)
	return p
}

// installed returns the programs that are there, with a subtest for each that says whether it is.
func installed(t *testing.T) (present []program) {
	for _, p := range programs {
		_, err := p.find()
		if err == nil {
			present = append(present, p)
		}
		t.Run(p.name+" is installed", func(t *testing.T) { need(t, p.name) })
	}
	if len(present) == 0 {
		t.Skip("no gateway is installed")
	}
	return present
}

// A gateway is a running program, as an end user sees it.
type gateway struct {
	program
	// addr is where users connect: the load balancer, if the scenario has one.
	addr string
	// direct is the gateway's own address, and second that of its other listener.
	direct, second string
	taps           []*tap
}

// start runs a gateway until the test ends, and returns once it gets answers from Varco.
func (w *world) start(t *testing.T, p program, e edition, sc scenario) *gateway {
	t.Helper()
	g, s := &gateway{program: p}, site{scenario: sc, edition: e}
	s.app, s.fastCGI = startApplication(t)
	nodes := w.cluster.Running()
	for i := range 3 { // as every sample has, whatever the cluster's size
		tp := newTap(t, nodes[i%len(nodes)].HTTP)
		g.taps, s.nodes = append(g.taps, tp), append(s.nodes, tp.addr)
	}
	// Another program may take a port before the gateway does.
	for attempt := 1; ; attempt++ {
		s.dir, s.listen, s.second = t.TempDir(), freeAddress(t), freeAddress(t)
		process := g.launch(t, s)
		if !process.Exited() {
			break
		}
		if attempt == 3 || !strings.Contains(process.Log(), "already in use") {
			t.Fatalf("%s ended with code %d as it started:\n%s", p.name, process.Wait(), process.Log())
		}
	}
	g.addr, g.direct, g.second = s.listen, s.listen, s.second
	if sc.balancer {
		g.addr = startBalancer(t, s.listen)
	}
	return g
}

// launch returns once the program serves, or has ended.
func (g *gateway) launch(t *testing.T, s site) *proc.Process {
	for name, text := range documents {
		write(t, filepath.Join(s.dir, "www"), name, text)
	}
	process := proc.Start(t, g.name, g.command(t, must(g.find()), s))
	proc.Eventually(t, g.name+" to serve", func() error {
		if process.Exited() {
			return nil
		}
		return g.serves(s)
	})
	return process
}

func (g *gateway) serves(s site) error {
	a, err := exchange(nil, s.listen, "starting.test", "GET /", "", password)
	switch {
	case err != nil:
		return err
	case a.status != http.StatusOK:
		return fmt.Errorf("got %d %s", a.status, a.body)
	case s.edition == current && !g.told("starting.test"):
		// A gateway that fails open passes requests until it has found a node healthy.
		return fmt.Errorf("%s has asked no node", g.name)
	}
	return nil
}

// handedOut has the ports that a gateway may not have opened yet.
var handedOut sync.Map

// freeAddress is for a program that cannot pick a port and tell it. The port is below
// those that the system hands out, so no other test's socket takes it in the meantime.
func freeAddress(t *testing.T) string {
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(12000))
		_, taken := handedOut.LoadOrStore(addr, true)
		if taken {
			continue
		}
		l, err := net.Listen("tcp", addr)
		if err == nil {
			l.Close()
			return addr
		}
	}
	t.Fatal("found no free port")
	return ""
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// URL is where users find the site.
func (g *gateway) URL() string { return "http://" + g.addr }

func (g *gateway) connections() (n int64) {
	for _, tp := range g.taps {
		n += tp.asking.Load()
	}
	return n
}

// told reports whether any node was sent a text.
func (g *gateway) told(text string) bool {
	return slices.ContainsFunc(g.taps, func(tp *tap) bool { return tp.carried(text) })
}

// loseVarco is an outage of every node, for this gateway alone.
func (g *gateway) loseVarco() { g.fail(drops) }

func (g *gateway) fail(f fault) {
	for _, tp := range g.taps {
		tp.fault.Store(&f)
	}
}
