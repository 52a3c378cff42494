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
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/node/secret"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

var (
	seeds    = flag.String("seeds", "1-6", "the fault runs to make: seeds and ranges, as in 7,100-200")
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
	eachSeed(t, func(c *cluster, seed uint64) { newRun(c, seed).play() })
}

func eachSeed(t *testing.T, play func(*cluster, uint64)) {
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
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				simulate(t, seed, func(c *cluster) { play(c, seed) })
			})
		}
	}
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

	// resizing is held by the one change of membership that may be under way.
	resizing chan struct{}

	recording sync.Mutex
	history   history.History
	revisions []*revision
	losses    map[string]uint64 // by member ID
	claimed   map[*machine]bool
}

// revision is a policy that was offered, and when nodes were seen to have it.
type revision struct {
	rules                        []history.Rule
	offered, firstSeen, lastSeen time.Duration
}

func newRun(c *cluster, seed uint64) *run {
	d := dice{rand.New(rand.NewPCG(seed, seed))}
	r := &run{
		cluster: c, workload: newWorkload(d), seed: seed, dice: d, steps: withinARegion,
		mode:     [...]mode{planned, single, chaos, chaos, single, chaos}[seed%6],
		resizing: make(chan struct{}, 1), losses: map[string]uint64{}, claimed: map[*machine]bool{},
		history: history.History{
			Start: epoch, Members: pick(d, 1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 6),
			Recovery: recovery, Lag: lag, Transit: simnet.Latency, Prompt: prompt, Crowded: d.oneIn(12),
		},
	}
	// A crowded node that is cut off has no room to queue a settle, and refuses it.
	if r.mode != chaos && !r.history.Crowded {
		r.history.Deadline = deadline
	}
	var key *secret.Secret
	if d.oneIn(8) {
		key = new(secret.New())
	}
	c.started = r.watch
	c.settings = func(cfg *node.Config) {
		if cfg.Secret = key; r.history.Crowded {
			cfg.MaxBuckets = 12
		}
	}
	c.note("seed %d: %s on %d nodes; crowded %v, secret %v", seed, r.mode, r.history.Members, r.history.Crowded, key != nil)
	return r
}

func (r *run) play() {
	r.revisions = []*revision{{rules: r.first}}
	if sizes := r.history.Regions; sizes != nil {
		r.foundRegions(sizes, r.delay, r.policy(0, r.first))
	} else {
		r.found(r.history.Members, r.policy(0, r.first))
	}

	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	stopClients := func() { cancel(); clients.Wait() }
	defer stopClients()
	for _, c := range r.clients {
		d := r.dice.fork()
		clients.Go(func() { r.drive(ctx, d, c) })
	}
	time.Sleep(warmUp)
	r.disturb()
	if r.mode != planned {
		time.Sleep(recovery)
	}
	r.note("every answer must be exact from here on")
	time.Sleep(time.Second)
	stopClients()
	r.useUp(r.dice.fork())
	r.awaitRest()
	r.verify()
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

func (r *run) sawPolicy(p *process) {
	var number int
	first, _, _ := strings.Cut(string(p.Policy().Source[:20]), "\n")
	if _, err := fmt.Sscanf(first+"\n", revisionLine, &number); err != nil {
		r.t.Errorf("%s has a policy that nobody offered: %v", p.name, err)
	}
	r.saw(number)
}

func (r *run) saw(number int) {
	r.record(func(*history.History) {
		rev := r.revisions[number]
		if rev.lastSeen = r.now(); rev.firstSeen == 0 {
			rev.firstSeen = rev.lastSeen
		}
	})
}

// rules returns the ith limit's rules, each for as long as a node may have had it.
func (r *run) rules(i int) (rules []history.Rule) {
	var lastSeen time.Duration
	for _, rev := range r.revisions {
		if rev.firstSeen == 0 {
			continue
		}
		// A node that was seen at an earlier one passes through this one later.
		lastSeen = max(lastSeen, rev.lastSeen)
		// It stays in force, also while every node is down, until another is seen.
		until := history.Forever
		for _, next := range r.revisions {
			if next.lastSeen > rev.lastSeen {
				until = min(until, max(next.firstSeen, lastSeen+watchEvery))
			}
		}
		rule := rev.rules[i]
		rule.From, rule.Until = rev.offered, until
		rules = append(rules, rule)
	}
	return rules
}

func (r *run) verify() {
	r.recording.Lock()
	defer r.recording.Unlock()
	h := &r.history
	for i, l := range r.limits {
		l.Rules = r.rules(i)
		h.Limits = append(h.Limits, l.Limit)
	}
	for _, m := range r.all() {
		// A node reads its clock to the microsecond.
		m.clock.adjust(func() { h.Skew = max(h.Skew, m.clock.worst+time.Microsecond) })
	}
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

	// A run in which nothing was admitted, or nothing denied, would prove nothing.
	counts := map[history.Answer]int{}
	for _, o := range h.Ops {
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
	granted := map[string]int{}
	for _, o := range h.Ops {
		meets := slices.ContainsFunc(o.Draws, func(d history.Draw) bool { return d.Limit == v.Limit && d.Subject == v.Subject })
		if meets && o.Reservation != "" {
			granted[o.Reservation] = len(granted) + 1
		}
		switch n := granted[o.Reservation]; {
		case o.Call > v.At, o.Answer == history.Exhausted && o.Return-o.Call < lag && o.Return < v.At-time.Second:
		case n > 0:
			lines = append(lines, fmt.Sprintf("%v; reservation %d, ttl %v", &o, n, o.TTL))
		case meets:
			lines = append(lines, o.String())
		}
	}
	r.t.Logf("the limit: %+v\nskew %v; events: %v\nits calls, without the earlier denials:\n%s",
		h.Limits[i], h.Skew, h.Events, strings.Join(lines[max(0, len(lines)-80):], "\n"))
}
