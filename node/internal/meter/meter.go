// Package meter counts the checks that a node answers, at next to no cost to them.
//
// Outcomes are counted exactly, in counters that each processor has to itself. What needs
// a clock or a lock, namely timings and the heaviest subjects, is taken from a sample.
package meter

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// maxStripes bounds a rule's counters at a kilobyte.
	maxStripes = 16
	// window is how often what is recent moves on. It spans one or two of these.
	window = 5 * time.Second
)

// Meter counts one node's checks. It is safe for concurrent use.
type Meter struct {
	// Queues, if set, returns those of the buckets that this node owns.
	Queues func() []Queue

	policy func() *policy.Policy
	// stripes holds numbers of stripes. A pool is Go's one way to a processor's own data.
	stripes   sync.Pool
	decisions series
	// fromBlocks counts those of the decisions that clients made. A stripe has no room for it.
	fromBlocks series
	rules      atomic.Pointer[rules]

	calls, checks sampler
	latency       Histogram
	heaviest      heaviest
	tenants       heaviest
	unmet         unmet
	unknownUnits  unknownUnits

	// mu guards the change of rules, every series' marks, and marked.
	mu sync.Mutex
	// marked is when the last window began, and this one.
	marked [2]time.Time
}

// New returns a meter of the limits of whichever policy is in force.
func New(inForce func() *policy.Policy) *Meter {
	stripes, now := min(runtime.GOMAXPROCS(0), maxStripes), time.Now()
	m := &Meter{policy: inForce, decisions: series{stripes: make([]stripe, stripes)}, marked: [2]time.Time{now, now}}
	var dealt atomic.Uint32
	m.fromBlocks.stripes = make([]stripe, 1)
	m.stripes.New = func() any { return new(int(dealt.Add(1) % uint32(stripes))) }
	m.rules.Store(new(rules).under(nil, stripes))
	return m
}

// Timing is the start of a call, or zero if the call is not in the sample.
type Timing struct {
	began  time.Time
	weight uint64
}

// Begin is called before checks are decided.
func (m *Meter) Begin() Timing {
	if weight := m.calls.pick(); weight > 0 {
		return Timing{time.Now(), weight}
	}
	return Timing{}
}

// End is called once that many checks have been.
func (m *Meter) End(t Timing, checks int) {
	if t.weight > 0 {
		m.latency.Add(time.Since(t.began), t.weight*uint64(checks))
	}
}

// Count counts one decision.
func (m *Meter) Count(c *bucket.Check, d *bucket.Decision) {
	token := m.stripes.Get().(*int)
	stripe := *token
	m.stripes.Put(token)

	all := &m.decisions.stripes[stripe]
	all[d.Reason].Add(1)
	if d.Degraded {
		all[degraded].Add(1)
	}
	if d.Forwarded {
		all[forwarded].Add(1)
	}
	for i := range d.Limits {
		o := &d.Limits[i]
		m.add(stripe, o.Rule, outcomeOf(o, d), 1)
		if o.Banned {
			m.add(stripe, o.Rule, banned, 1)
		}
		if o.OverShare {
			m.add(stripe, o.Rule, overShare, 1)
		}
		if o.BanBegan {
			m.add(stripe, o.Rule, bansBegun, 1)
		}
	}
	if weight := m.checks.pick(); weight > 0 {
		m.heaviest.add(m.policy(), c, d, weight)
		m.tenants.addTenants(m.policy(), c, d, weight)
	}
}

// NoteCharge notes which limits a charge met. It is no check, and is not counted as one.
func (m *Meter) NoteCharge(d *bucket.Decision) {
	for i := range d.Limits {
		m.add(0, d.Limits[i].Rule, allowed, 0)
	}
}

// CountUnknownUnit counts a call that named a unit which no limit counts.
func (m *Meter) CountUnknownUnit(name string) { m.unknownUnits.add(name) }

// CountFailed counts checks that got no decision.
func (m *Meter) CountFailed(checks int) { m.decisions.stripes[0][failed].Add(uint64(checks)) }

// NoteBlock learns whose a client's block is, which its return will not say.
func (m *Meter) NoteBlock(c *bucket.Check, d *bucket.Decision) { m.heaviest.add(m.policy(), c, d, 0) }

// CountBlock counts the checks that a client admitted from a block.
func (m *Meter) CountBlock(draws []bucket.Draw, checks uint64) {
	m.decisions.stripes[0][bucket.Fits].Add(checks)
	m.fromBlocks.stripes[0][allowed].Add(checks)
	for i := range draws {
		m.add(0, draws[i].Rule, allowed, checks)
		m.heaviest.addBlock(&draws[i], checks)
	}
}

func (m *Meter) add(stripe int, r *bucket.Rule, o outcome, n uint64) {
	s := m.rules.Load().find(r)
	if s == nil {
		s = m.follow().find(r)
		if s == nil {
			return // It has just left the policy.
		}
	}
	s.stripes[stripe][o].Add(n)
	if s.lastMet.Load() != r.Limit { // Reading first keeps the cache line shared between processors.
		s.lastMet.Store(r.Limit)
	}
}

// follow returns the rules of the policy in force.
func (m *Meter) follow() *rules {
	m.mu.Lock()
	defer m.mu.Unlock()
	rs := m.rules.Load()
	if p := m.policy(); p != rs.policy {
		rs = rs.under(p, len(m.decisions.stripes))
		m.rules.Store(rs)
	}
	return rs
}

// Run fits the samples to the traffic, and moves the window on, until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	second, turn := time.NewTicker(time.Second), time.NewTicker(window)
	defer second.Stop()
	defer turn.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-second.C:
			m.calls.refit()
			m.checks.refit()
			m.followChanges()
		case <-turn.C:
			m.turn()
		}
	}
}

// followChanges takes each revision in soon after it is applied, so that a limit which two of them
// leave unchanged is still known to have been met.
func (m *Meter) followChanges() {
	if rs := m.follow(); !m.unmet.isFor(rs.policy) {
		m.unmet.update(rs)
	}
}

func (m *Meter) turn() {
	rs := m.follow()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marked = [2]time.Time{m.marked[1], time.Now()}
	m.decisions.mark()
	m.fromBlocks.mark()
	for _, s := range rs.listed {
		s.mark()
	}
	m.heaviest.turn()
	m.tenants.turn()
}

// Latency returns how long checks took.
func (m *Meter) Latency() Durations { return m.latency.Read() }

// Traffic returns what has been counted.
func (m *Meter) Traffic() Traffic {
	rs := m.follow()
	unmet := m.unmet.update(rs)
	waiting, queues := m.readQueues()
	m.mu.Lock()
	defer m.mu.Unlock()
	total, recent := m.decisions.read()
	totalFromBlocks, recentFromBlocks := m.fromBlocks.read()
	t := Traffic{Window: time.Since(m.marked[0]), Total: total.decisions(totalFromBlocks), Recent: recent.decisions(recentFromBlocks), Heaviest: m.heaviest.read()}
	t.Waiting, t.Queues = waiting, queues
	t.Tenants = m.tenants.read()
	t.Unmet, t.UnknownUnits = unmet, m.unknownUnits.read(rs.policy)
	for _, s := range rs.listed {
		total, recent := s.read()
		t.Rules = append(t.Rules, RuleTraffic{RuleName: s.name, Total: total.outcomes(), Recent: recent.outcomes()})
	}
	return t
}
