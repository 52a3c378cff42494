package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/node/secret"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

// Without -seeds there is one run for each remainder that picks a mode.
const defaultSeeds, defaultRuns = "1-6", 6

var (
	seeds    = flag.String("seeds", defaultSeeds, "the fault runs to make: seeds and ranges, as in 7,100-200")
	showLogs = flag.Bool("logs", false, "print the schedule and the nodes' logs of runs that pass, too")
)

const (
	// warmUp is the traffic before the first fault.
	warmUp = 3 * time.Second
	// watchEvery is how often each node is asked for its policy and its losses.
	watchEvery = 100 * ms
	// lag is how long a commit takes to reach every replica when all is well.
	lag = 250 * ms
	// prompt is longer than a hop and a commit over sound links.
	prompt = 3 * ms
	// deadline is how soon a live node answers through any one fault.
	deadline = 500 * ms
)

func TestSeeds(t *testing.T) {
	playSeeds(t, newRun, rolledBack, restored, steppedForward, steppedBack, levelRaised)
}

// playSeeds plays the run that each seed draws, as many at a time as -parallel says. Many runs
// must have the rare kinds among them.
func playSeeds(t *testing.T, draw func(*cluster, uint64) *run, rare ...kind) {
	seen := &tally{byKind: map[kind]int{}}
	t.Cleanup(func() { seen.want(t, rare) })
	for _, seed := range chosenSeeds(t) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed, func(c *cluster) {
				r := draw(c, seed)
				r.play()
				seen.add(r.kindsSeen())
			})
		})
	}
}

// chosenSeeds returns those that -seeds lists.
func chosenSeeds(t *testing.T) (all []uint64) {
	for part := range strings.SplitSeq(*seeds, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 63)
		last, err2 := strconv.ParseUint(to, 10, 63)
		if err1 != nil || err2 != nil || last < first {
			t.Fatalf("-seeds has %q, where a seed or a range such as 1-1000 is expected", part)
		}
		for seed := first; seed <= last; seed++ {
			all = append(all, seed)
		}
	}
	return all
}

// mode is how hard a run is on its cluster.
type mode string

const (
	// planned runs make only changes that must cost nothing.
	planned mode = "planned changes"
	// single runs have one fault, through which every call must be answered in time.
	single mode = "a single fault"
	// chaos runs have anything, several things at a time.
	chaos mode = "chaos"
)

// run is one seed's cluster, clients and faults, and the history of them all.
// The seed fixes what is tried and when; the scheduler and the libraries' own
// random numbers decide the rest.
type run struct {
	*cluster
	*workload
	seed  uint64
	dice  dice
	mode  mode
	steps repertoire
	// delay is one way between regions.
	delay time.Duration
	// held says that nodes start with the region's feature level held at the first.
	held atomic.Bool
	// healed is when the schedule was over, with all its effects.
	healed time.Duration

	// resizing is held by the one change of membership that may be under way.
	resizing chan struct{}
	// restoring and stepping are the like for a restore, and a step of all clocks.
	restoring, stepping chan struct{}

	recording sync.Mutex
	history   history.History
	// lineage is the main policy's. lineages has that, and then those of its parts.
	*lineage
	lineages []*lineage
	losses   map[string]uint64 // by member ID
	claimed  map[*machine]bool
	kinds    map[kind]bool
}

// emptyRun returns one on a region of three, with nothing drawn yet.
func emptyRun(c *cluster, seed uint64) *run {
	r := &run{
		cluster: c, seed: seed, dice: dice{rand.New(rand.NewPCG(seed, seed))},
		resizing: make(chan struct{}, 1), restoring: make(chan struct{}, 1), stepping: make(chan struct{}, 1),
		losses: map[string]uint64{}, claimed: map[*machine]bool{}, kinds: map[kind]bool{},
		history: history.History{Start: epoch, Members: 3, Recovery: recovery, Lag: lag, Transit: simnet.Latency, Prompt: prompt},
	}
	c.started = r.watch
	return r
}

func newRun(c *cluster, seed uint64) *run {
	r := emptyRun(c, seed)
	d := r.dice
	r.workload, r.steps = newWorkload(d), withinARegion
	r.mode = [...]mode{planned, single, chaos, chaos, single, chaos}[seed%6]
	r.history.Members, r.history.Crowded = pick(d, 1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 6), d.oneIn(12)
	// A crowded node that is cut off has no room to queue a settle, and refuses it.
	if r.mode != chaos && !r.history.Crowded {
		r.history.Deadline = deadline
	}
	// The first feature level keeps the promise only for plain limits.
	if r.mode != single && d.oneIn(7) {
		r.held.Store(true)
	} else {
		r.vary(d)
		r.addBills(dice{rand.New(rand.NewPCG(seed, billsStream))})
	}
	if seed%5 < 3 {
		r.confined = r.confinedClients()
	}
	r.startNearAnEdge(d)
	var key *secret.Secret
	if d.oneIn(8) {
		key = new(secret.New())
	}
	c.settings = func(cfg *node.Config) {
		cfg.Secret, cfg.HoldUpgrade = key, r.held.Load()
		cfg.Receivers = map[warning.Channel]warning.Receiver{warning.Webhook: r}
		if r.history.Crowded {
			cfg.MaxBuckets = 12
		}
	}
	c.note("seed %d: %s on %d nodes; crowded %v, secret %v, upgrade held %v",
		seed, r.mode, r.history.Members, r.history.Crowded, key != nil, r.held.Load())
	return r
}

// begin founds the region, or all of them, with the first policy.
func (r *run) begin() {
	for _, part := range append([]string{""}, r.parts()...) {
		r.lineages = append(r.lineages, newLineage(part, r.first, r.homes))
	}
	r.lineage = r.lineages[0]
	if sizes := r.history.Regions; sizes != nil {
		r.foundRegions(sizes, r.delay, r.policy("", 0, r.first))
	} else {
		r.found(r.history.Members, r.policy("", 0, r.first))
	}
	r.applyFirstParts()
}

func (r *run) play() {
	r.begin()
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	stopClients := func() { cancel(); clients.Wait() }
	defer stopClients()
	for _, c := range r.clients {
		d := r.dice.fork()
		clients.Go(func() { r.drive(ctx, d, c) })
	}
	apart := r.confinedDice()
	for _, c := range r.confined {
		d := apart.fork()
		clients.Go(func() { r.drive(ctx, d, c) })
	}
	time.Sleep(warmUp)
	r.exportAfter(0)
	if r.held.Load() && r.dice.oneIn(2) {
		r.upgrade(r.dice.fork())
	}
	r.disturb()
	if r.mode != planned {
		time.Sleep(recovery)
	}
	if r.held.Load() {
		r.upgrade(r.dice.fork())
	}
	r.healed = r.now()
	r.note("every answer must be exact from here on")
	time.Sleep(time.Second)
	stopClients()
	r.useUp(r.dice.fork(), r.limits)
	r.awaitRest()
	r.exportAfter(warnedBy)
	r.comeBackLater(r.dice.fork())
	r.exportAfter(billedBy)
	r.verify()
	r.wantBothAnswers()
}

func (r *run) record(change func(*history.History)) {
	r.recording.Lock()
	defer r.recording.Unlock()
	change(&r.history)
}

// event records something that is done to a node from now until end is called.
func (r *run) event(kind history.EventKind, node string) (end func()) {
	var i int
	r.record(func(h *history.History) {
		i, h.Events = len(h.Events), append(h.Events, history.Event{Kind: kind, Node: node, From: r.now()})
	})
	return func() { r.record(func(h *history.History) { h.Events[i].Until = r.now() }) }
}

// watch follows what an operator would see of one process. The region counts
// its own losses: that they are no more than the faults explain is checked apart.
func (r *run) watch(p *process) {
	for ; !p.gone(); time.Sleep(watchEvery) {
		if p.Ready() != nil {
			continue
		}
		r.sawPolicy(p)
		r.sawDeltas(p)
		members := p.Status().Members
		r.record(func(h *history.History) {
			for _, m := range members {
				for ; r.losses[m.ID] < m.Losses; r.losses[m.ID]++ {
					h.Events = append(h.Events, history.Event{Kind: history.Loss, Node: m.Name, From: r.now()})
				}
			}
		})
	}
}

// addLossesOfLeavers adds those that no status showed: a member that is lost while it drains may have
// left the region before anyone looks.
func (r *run) addLossesOfLeavers(h *history.History) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, logged := range r.loggedLosses {
		shown := slices.ContainsFunc(h.Events, func(e history.Event) bool {
			return e.Kind == history.Loss && e.Node == logged.Node && (e.From-logged.From).Abs() <= recovery
		})
		if !shown {
			h.Events = append(h.Events, logged)
		}
	}
}

// verify has the checker judge the history.
func (r *run) verify() {
	r.recording.Lock()
	defer r.recording.Unlock()
	h := &r.history
	r.addLossesOfLeavers(h)
	for i, l := range r.limits {
		l.Rules = r.rules(i)
		h.Limits = append(h.Limits, l.Limit)
	}
	var worst time.Duration
	for _, m := range r.all() {
		m.clock.adjust(func() { worst = max(worst, m.clock.worst) })
	}
	h.Skew += worst + time.Microsecond // a node reads its clock to the microsecond
	violations, err := h.Verify()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, v := range violations {
		r.t.Errorf("seed %d: %v", r.seed, v)
	}
	if len(violations) > 0 {
		r.explain(violations[0])
	}
}

// wantBothAnswers fails a run in which little was admitted, or little denied: it would prove nothing.
func (r *run) wantBothAnswers() {
	counts := map[history.Answer]int{}
	for _, o := range r.history.Ops {
		counts[o.Answer]++
	}
	if counts[history.Allowed] < 100 || counts[history.Exhausted] < 100 {
		r.t.Errorf("the clients' answers were only %v", counts)
	}
}

// explain prints the bucket of a violation, and the calls on it that led there.
func (r *run) explain(v history.Violation) {
	h := &r.history
	i := slices.IndexFunc(h.Limits, func(l history.Limit) bool { return l.Name == v.Limit })
	if i < 0 {
		return
	}
	var lines []string
	var variant string
	granted := map[string]int{}
	for _, o := range h.Ops {
		draw := slices.IndexFunc(o.Draws, func(d history.Draw) bool { return d.Limit == v.Limit && d.Subject == v.Subject })
		meets := draw >= 0
		// A denial under another variant than the last call's moves the bucket.
		moves := meets && o.Draws[draw].Variant != variant
		if meets {
			variant = o.Draws[draw].Variant
		}
		if meets && o.Reservation != "" {
			granted[o.Reservation] = len(granted) + 1
		}
		switch n := granted[o.Reservation]; {
		case o.Call > v.At, o.Answer == history.Exhausted && !moves && o.Return-o.Call < lag && o.Return < v.At-time.Second:
		case n > 0:
			lines = append(lines, fmt.Sprintf("%v; reservation %d, ttl %v", &o, n, o.TTL))
		case meets:
			lines = append(lines, o.String())
		}
	}
	r.t.Logf("the limit: %+v\nskew %v; events: %v; restores: %+v; steps back: %+v\nits calls, without repeated denials:\n%s",
		h.Limits[i], h.Skew, h.Events, h.Restores, h.StepsBack, strings.Join(lines[max(0, len(lines)-80):], "\n"))
}
