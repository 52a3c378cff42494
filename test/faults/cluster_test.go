package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

const (
	ms = time.Millisecond
	// recovery is how soon after a fault ends every answer must be exact again.
	recovery = 6 * time.Second
	// patience is how long anything else may take once nothing is in its way.
	patience = 20 * time.Second
	// pollEvery is how often a condition is looked at.
	pollEvery = 20 * ms
	// maxVoters is how many members vote, and so how many may found a region.
	maxVoters = 5
)

// epoch is where every run's true clock starts: the first instant of a month.
var epoch = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

// cluster is a region, or several, on simulated machines.
type cluster struct {
	t       *testing.T
	net     *simnet.Network
	dir     string
	began   time.Time
	skipped atomic.Int64
	// behind is how far all wall clocks have stepped back together.
	behind   atomic.Int64
	founders []string
	settings func(*node.Config)
	// started, if set, runs beside each process from its start.
	started func(*process)
	tasks   sync.WaitGroup

	mu        sync.Mutex
	machines  []*machine
	addresses int
	schedule  []string
	logs      []string
	// loggedLosses has the losses that a leader has logged.
	loggedLosses []history.Event
}

// machine outlives its processes. Its fields belong to whoever starts the next.
type machine struct {
	name, region string
	addr         netip.Addr
	dir          string
	clock        *clock
	starts       int
	latest       atomic.Pointer[process]
}

// process is one run of a node.
type process struct {
	*node.Node
	name    string
	machine *machine
	host    *simnet.Host
	disk    *disk
	// leaving says that it is meant to be drained or removed.
	leaving, crashed atomic.Bool
	ended            chan struct{}

	mu       sync.Mutex
	refusing bool // its listeners are closed
	calls    sync.WaitGroup
}

// simulate runs test in a bubble of virtual time, on a region that is yet to be
// founded. If it fails, it prints what was done and what the nodes logged.
func simulate(t *testing.T, seed uint64, test func(*cluster)) {
	// Where there is a file system in memory, a sync costs nothing.
	dir, err := os.MkdirTemp("/dev/shm", "varco-faults-") //nolint:usetesting // t.TempDir cannot be put there
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	var c *cluster
	defer func() {
		// A bubble panics if it ends with goroutines left. That fails this run alone.
		if cause := recover(); cause != nil {
			var stacks strings.Builder
			_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
			t.Errorf("%v\n%s\nthe schedule:\n%s", cause, &stacks, strings.Join(c.schedule, "\n"))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		c = &cluster{t: t, net: simnet.New(seed), dir: dir, began: time.Now()}
		defer c.shutDown()
		test(c)
	})
}

func (c *cluster) shutDown() {
	if c.t.Failed() || *showLogs {
		c.mu.Lock()
		c.t.Logf("the schedule:\n%s", strings.Join(c.schedule, "\n"))
		c.t.Logf("the nodes' logs:\n%s", strings.Join(c.logs, ""))
		c.mu.Unlock()
	}
	for _, m := range c.all() {
		c.tasks.Go(func() { c.kill(m.latest.Load(), false) })
	}
	c.tasks.Wait()
	time.Sleep(time.Minute) // for the libraries' timers, which nothing can stop
}

// now is the true time since epoch.
func (c *cluster) now() time.Duration { return time.Since(c.began) + time.Duration(c.skipped.Load()) }

// note adds a line to the schedule.
func (c *cluster) note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := fmt.Sprintf("%9.3f  %s", c.now().Seconds(), fmt.Sprintf(format, args...))
	c.schedule, c.logs = append(c.schedule, line), append(c.logs, line+"  <<<\n")
}

type logWriter struct {
	*cluster
	process string
}

func (w logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, text, _ := strings.Cut(string(line), " ") // without the bubble's time
	w.logs = append(w.logs, fmt.Sprintf("%9.3f  %s %s", w.now().Seconds(), w.process, text))
	if lost := lossLine.FindStringSubmatch(text); lost != nil {
		w.loggedLosses = append(w.loggedLosses, history.Event{Kind: history.Loss, Node: lost[1], From: w.now()})
	}
	return len(line), nil
}

var lossLine = regexp.MustCompile(`"a member was lost;.*" member=(\S+)`)

// logged reports whether a node has logged a text.
func (c *cluster) logged(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.logs, func(line string) bool { return strings.Contains(line, text) })
}

func (c *cluster) all() []*machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.machines)
}

// running returns the processes that have not ended.
func (c *cluster) running() (all []*process) {
	for _, m := range c.all() {
		if p := m.latest.Load(); p != nil && !p.gone() {
			all = append(all, p)
		}
	}
	return all
}

// found starts a region of n, and waits until it is at rest.
func (c *cluster) found(n int, policy string) []*process {
	var machines []*machine
	for range n {
		machines = append(machines, c.newMachine())
	}
	for _, m := range machines[:min(n, maxVoters)] {
		c.founders = append(c.founders, m.name)
	}
	for _, m := range machines {
		c.launch(m, policy)
	}
	c.awaitRest()
	return c.running()
}

func (c *cluster) newMachine() *machine {
	c.mu.Lock()
	m := &machine{name: string(rune('a' + len(c.machines))), region: node.DefaultRegion, clock: &clock{start: epoch, now: c.now, behind: &c.behind}}
	c.machines = append(c.machines, m)
	c.mu.Unlock()
	c.move(m)
	c.wipe(m)
	return m
}

// move gives m's next process an address that none has had.
func (c *cluster) move(m *machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses++
	m.addr = netip.AddrFrom4([4]byte{127, 0, 1, byte(c.addresses)})
}

// wipe gives m's next process an empty disk.
func (c *cluster) wipe(m *machine) { m.dir = filepath.Join(c.dir, fmt.Sprint(m.name, m.starts)) }

// start starts a process on m. It looks for the others by their DNS names.
func (c *cluster) start(m *machine) *process { return c.launch(m, "") }

func (c *cluster) launch(m *machine, policy string) *process {
	m.starts++
	p := &process{
		name: fmt.Sprint(m.name, m.starts), machine: m, host: c.net.Host(m.name, m.addr),
		disk: &disk{}, ended: make(chan struct{}),
	}
	cfg := node.Config{
		Name: m.name, Region: m.region, Bind: m.addr, PeerPort: 7429, GossipPort: 7430, DataDir: m.dir,
		Logger:  slog.New(slog.NewTextHandler(logWriter{c, p.name}, nil)),
		Network: p.host, Clock: m.clock, Disk: p.disk,
	}
	if policy != "" {
		cfg.Policy = []byte(policy)
	}
	for _, other := range c.all() {
		cfg.Join = append(cfg.Join, other.name)
	}
	founders := slices.DeleteFunc(c.in(m.region), func(name string) bool { return !slices.Contains(c.founders, name) })
	if slices.Contains(founders, m.name) && (len(founders) > 1 || m.starts == 1) {
		cfg.Bootstrap = founders
	}
	if c.settings != nil {
		c.settings(&cfg)
	}
	c.note("start %s at %v in %s", p.name, m.addr, filepath.Base(m.dir))
	var err error
	p.Node, err = node.Start(cfg)
	if err != nil {
		c.t.Fatalf("%s does not start: %v", p.name, err)
	}
	m.latest.Store(p)
	c.tasks.Go(func() { c.supervise(p) })
	if c.started != nil {
		c.tasks.Go(func() { c.started(p) })
	}
	return p
}

// supervise does what the varco command does when its node says that it is done.
func (c *cluster) supervise(p *process) {
	select {
	case <-p.ended:
	case <-p.Done():
		if p.gone() {
			return
		}
		err := p.Err()
		if !p.leaving.Load() || !errors.Is(err, node.ErrDrained) && !errors.Is(err, node.ErrRemoved) {
			c.t.Errorf("%s gave up at %v: %v", p.name, c.now(), err)
		}
		c.note("%s exits: %v", p.name, err)
		c.finish(p)
	}
}

func (p *process) gone() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refusing
}

// refuse closes p's listeners, and reports whether they were open.
func (p *process) refuse() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	was := p.refusing
	p.refusing = true
	return !was
}

// call runs f as a request to p, unless a load balancer would not send it there.
func (p *process) call(f func()) bool {
	if p.Ready() != nil {
		return false
	}
	p.mu.Lock()
	refusing := p.refusing
	if !refusing {
		p.calls.Add(1)
	}
	p.mu.Unlock()
	if !refusing {
		defer p.calls.Done()
		f()
	}
	return !refusing
}

// stop is SIGTERM.
func (c *cluster) stop(p *process) {
	c.note("stop %s", p.name)
	p.HandOver()
	c.finish(p)
}

func (c *cluster) finish(p *process) {
	if !p.refuse() {
		<-p.ended
		return
	}
	defer close(p.ended)
	p.calls.Wait()
	if err := p.Stop(); err != nil {
		c.note("%s stopped with: %v", p.name, err)
	}
	p.host.Crash(false)
}

// crash is kill -9, or if silent, a loss of power.
func (c *cluster) crash(p *process, silent bool) {
	c.note("crash %s, silent %v", p.name, silent)
	c.kill(p, silent)
}

func (c *cluster) kill(p *process, silent bool) {
	if p == nil {
		return
	}
	p.crashed.Store(true)
	p.host.Crash(silent)
	p.disk.set(func() { p.disk.crashed = true })
	p.disk.open()
	p.machine.clock.open()
	if p.refuse() {
		p.Kill()
		p.calls.Wait()
		close(p.ended)
	}
	<-p.ended
}

// pause freezes all that p can do to the world, and p itself wherever it next
// looks at a clock.
func (c *cluster) pause(p *process) (resume func()) {
	c.note("pause %s", p.name)
	p.machine.clock.shut()
	p.disk.shut()
	p.host.Pause(true)
	return func() {
		c.note("resume %s", p.name)
		p.machine.clock.open()
		p.disk.open()
		p.host.Pause(false)
	}
}

// impair troubles what each of from sends to each of to.
func (c *cluster) impair(from, to []string, trouble simnet.Trouble) (mend func()) {
	c.note("impair %v to %v: %+v", from, to, trouble)
	var mends []func()
	for _, a := range from {
		for _, b := range to {
			mends = append(mends, c.net.Impair(a, b, trouble))
		}
	}
	return func() {
		c.note("mend %v to %v", from, to)
		for _, mend := range mends {
			mend()
		}
	}
}

// others returns the name of every machine but these, also of those yet to come.
func others(names ...string) []string {
	return slices.DeleteFunc(strings.Split("abcdefghij", ""), func(n string) bool { return slices.Contains(names, n) })
}

// isolate cuts some machines off from the rest, both ways.
func (c *cluster) isolate(names ...string) (heal func()) {
	out, in := c.impair(names, others(names...), simnet.Trouble{Cut: true}), c.impair(others(names...), names, simnet.Trouble{Cut: true})
	return func() { out(); in() }
}

// eventually reports whether a condition comes to hold in time.
func eventually(within time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(within); !holds(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (c *cluster) await(what string, within time.Duration, holds func() bool) {
	c.t.Helper()
	if !eventually(within, holds) {
		for _, p := range c.running() {
			c.t.Logf("%s: ready: %v; %+v", p.name, p.Ready(), p.Status())
		}
		c.t.Fatalf("not within %v: %s", within, what)
	}
}

// atRest reports whether the running nodes agree that they alone serve, each
// with a share, and that nothing is wrong.
func (c *cluster) atRest() bool {
	all := c.running()
	return !slices.ContainsFunc(all, func(p *process) bool {
		if p.Ready() != nil || !p.agrees(all) {
			return true
		}
		s, running, serving := p.Status(), inRegion(all, p.machine.region), 0
		for _, m := range s.Members {
			if m.State.String() == "serving" && m.Reachable && 2*m.Partitions*len(running) > bucket.Partitions {
				serving++
			}
		}
		return s.Stale || s.Unowned > 0 || s.Leader == "" || serving != len(running)
	})
}

func (c *cluster) awaitRest() {
	c.t.Helper()
	c.await("the region comes to rest", patience, c.atRest)
}

// member returns what p knows of a member, or nothing.
func (p *process) member(name string) node.MemberStatus {
	for _, m := range p.Status().Members {
		if m.Name == name {
			return m
		}
	}
	return node.MemberStatus{}
}

// within returns the context of a call that must not take for ever.
func (c *cluster) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	c.t.Cleanup(cancel)
	return ctx
}
