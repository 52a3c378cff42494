package faults

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

var regions = []string{"milano", "roma", "napoli"}

// countsTravel is how long a region's counts may take to reach another when all is well.
const countsTravel = time.Second

// TestRegionSeeds is TestSeeds on three regions, where most limits have a home.
func TestRegionSeeds(t *testing.T) {
	skipIfShort(t)
	playSeeds(t, func(c *cluster, seed uint64) *run {
		r := newRun(c, seed)
		r.spread()
		return r
	}, rolledBack, levelRaised, homeRolledBack)
}

// spread makes r a run on three regions, some way apart.
func (r *run) spread() {
	d := r.dice
	r.history.Regions, r.delay = map[string]int{}, pick(d, ms, 10*ms, 10*ms, 40*ms)
	for _, region := range regions {
		r.history.Regions[region] = pick(d, 1, 1, 2, 3, 3)
	}
	for _, l := range r.limits {
		l.Shared = l.Name == "quota" || l.Name == "early" || !d.oneIn(3)
		if l.Shared {
			r.homes = append(r.homes, pick(d, regions...))
		} else {
			r.homes = append(r.homes, "")
		}
	}
	r.steps = repertoire{
		changes:    []step{(*run).moveHomes, (*run).moveHomes, (*run).restartInRegion, (*run).revisePolicy, (*run).dropHomesAndRollBack},
		nodeFaults: []step{(*run).crashAndRestart, (*run).freeze, (*run).cutOff},
		otherFaults: []step{
			(*run).loseRegion, (*run).cutRegion, (*run).cutRegion, (*run).cutTwoRegions, (*run).slowRegion,
			(*run).cutOneLink, (*run).resetStreams, (*run).slowDisk,
		},
		chaos: []step{(*run).moveHomes, (*run).moveHomes, (*run).applyApart},
		alone: []step{(*run).takeOver, (*run).takeOver, (*run).takeOver, (*run).restartApart},
	}
	r.note("regions of %v, %v apart; homes %q", r.history.Regions, 2*r.delay, r.homes)
}

// foundRegions starts regions of the given sizes, and waits until all are at rest.
func (c *cluster) foundRegions(sizes map[string]int, delay time.Duration, policy string) {
	for _, region := range regions {
		for range sizes[region] {
			m := c.newMachine()
			m.region, c.founders = region, append(c.founders, m.name)
		}
	}
	for _, region := range regions {
		c.impair(c.in(region), others(c.in(region)...), simnet.Trouble{Delay: delay})
	}
	for _, m := range c.all() {
		c.launch(m, policy)
	}
	c.awaitRest()
}

// in returns the names of a region's machines.
func (c *cluster) in(region string) (names []string) {
	for _, m := range c.all() {
		if m.region == region {
			names = append(names, m.name)
		}
	}
	return names
}

func inRegion(nodes []*process, region string) []*process {
	return slices.DeleteFunc(slices.Clone(nodes), func(p *process) bool { return p.machine.region != region })
}

// agrees reports whether p's region hears all the others that run, under one policy, with
// each limit at its home.
func (p *process) agrees(running []*process) bool {
	return !slices.ContainsFunc(p.Regions(), func(r node.RegionStatus) bool {
		astray := slices.ContainsFunc(r.Limits, func(name string) bool { return string(p.Policy().Named(name).Home) != r.Name })
		return astray || len(inRegion(running, r.Name)) > 0 && (r.State > node.InTouch || !r.SamePolicy)
	})
}

// divide leaves the links between regions broken for a while.
func (r *run) divide(d dice, mends ...func()) {
	defer r.event(history.Divide, "")()
	time.Sleep(lasts(d))
	for _, mend := range mends {
		mend()
	}
}

func (r *run) cutRegion(d dice, p *process) { r.divide(d, r.isolate(r.in(p.machine.region)...)) }

func (r *run) cutTwoRegions(d dice, p *process) {
	a, b := r.in(p.machine.region), r.in(r.another(d, p))
	r.divide(d, r.impair(a, b, simnet.Trouble{Cut: true}), r.impair(b, a, simnet.Trouble{Cut: !d.oneIn(3)}))
}

func (r *run) another(d dice, p *process) string {
	return regions[(slices.Index(regions, p.machine.region)+1+d.IntN(2))%len(regions)]
}

// slowRegion makes a region's links so bad that gossip doubts its nodes.
func (r *run) slowRegion(d dice, p *process) {
	own := r.in(p.machine.region)
	trouble := simnet.Trouble{Delay: pick(d, 80*ms, 400*ms, 1500*ms), Jitter: pick(d, 0, 200*ms), Loss: pick(d, 0, 0.3)}
	out, in := r.impair(own, others(own...), trouble), r.impair(others(own...), own, trouble)
	r.divide(d, func() { time.Sleep(lasts(d)); out(); in(); time.Sleep(trouble.Delay) })
}

// restartInRegion is a fault for the other regions if it leaves this one without an owner.
func (r *run) restartInRegion(d dice, p *process) {
	if hasSpareVoter(p) || r.mode != planned {
		if !hasSpareVoter(p) {
			defer r.event(history.Fault, "")()
		}
		r.restart(d, p)
	}
}

// restartApart stops a node as planned, and starts it again, within one split of the regions.
func (r *run) restartApart(d dice, p *process) {
	heal, over := r.isolate(r.in(p.machine.region)...), r.event(history.Divide, "")
	time.Sleep(4 * time.Second)
	r.restartInRegion(d, p)
	time.Sleep(4 * time.Second)
	heal()
	time.Sleep(recovery)
	over()
}

// crashRegion crashes all of a region that no other step has, and returns how to start it again.
func (r *run) crashRegion(d dice, first *process) (revive func()) {
	rest := r.claim(inRegion(r.running(), first.machine.region), 10, nil)
	over := r.event(history.Fault, "")
	all := append(rest, first)
	for _, p := range all {
		r.event(history.Crash, p.name)
		r.crash(p, d.oneIn(2))
	}
	return func() {
		var each sync.WaitGroup
		for _, p := range all {
			d := d.fork()
			each.Go(func() { r.startAgain(d, p.machine) })
		}
		each.Wait()
		r.release(rest)
		over()
	}
}

func (r *run) loseRegion(d dice, p *process) {
	revive := r.crashRegion(d, p)
	time.Sleep(lasts(d))
	revive()
}

// rehome changes the homes that later policies have, where to gives another.
func (r *run) rehome(to func(home string) string) {
	r.record(func(*history.History) {
		r.homes = slices.Clone(r.homes)
		for i, home := range r.homes {
			if home != "" {
				r.homes[i] = to(home)
			}
		}
	})
}

func (r *run) moveHomes(d dice, p *process) {
	defer r.event(history.Move, "")()
	r.rehome(func(home string) string { return pick(d, home, pick(d, regions...)) })
	r.revisePolicy(d, p)
	if r.mode == planned {
		r.until("the limits are at their homes", r.atRest)
	}
}

// dropHomesAndRollBack takes the homes of some limits out of the policy by mistake. It does so
// only without faults or overload: the checker does not know the larger leases of a limit without a home.
// And at the first feature level, what was used before would count once for each region.
func (r *run) dropHomesAndRollBack(d dice, p *process) {
	if r.mode != planned || r.sheds() || r.held.Load() {
		return
	}
	from, homes := r.now(), r.homes
	defer r.event(history.Move, "")()
	r.rehome(func(home string) string { return pick(d, home, "") })
	r.revisePolicy(d, p)
	r.until("every region has the policy", r.atRest)
	without := p.homes()
	time.Sleep(d.between(0, 2*time.Second))
	r.record(func(*history.History) { r.homes = homes })
	r.rollBack(p)
	r.until("the limits are at their homes", r.atRest)
	if p.homes() > without {
		r.did(homeRolledBack)
	}
	time.Sleep(countsTravel)
	r.record(func(h *history.History) {
		h.Events = append(h.Events, history.Event{Kind: history.Homeless, From: from - countsTravel, Until: r.now()})
	})
}

// homes returns how many limits have a home in p's policy.
func (p *process) homes() (n int) {
	for _, region := range p.Regions() {
		n += len(region.Limits)
	}
	return n
}

// applyApart applies a policy on each side of a split.
func (r *run) applyApart(d dice, p *process) {
	defer r.event(history.Divide, "")()
	defer r.isolate(r.in(p.machine.region)...)()
	other := r.claim(inRegion(r.running(), r.another(d, p)), 1, nil)
	defer r.release(other)
	var sides sync.WaitGroup
	for _, p := range append(other, p) {
		d := d.fork()
		sides.Go(func() { r.moveHomes(d, p) })
	}
	sides.Wait()
}

// takeOver loses a region, moves its limits away by force, and later lets it come back.
func (r *run) takeOver(d dice, p *process) {
	lost, heir := p.machine.region, inRegion(r.running(), r.another(d, p))[0]
	var back func()
	if d.oneIn(2) {
		back = r.crashRegion(d, p)
	} else {
		heal, over := r.isolate(r.in(lost)...), r.event(history.Divide, "")
		back = func() { heal(); over() }
	}
	time.Sleep(d.between(3*time.Second, 5*time.Second))

	to := pick(d, heir.machine.region, heir.machine.region, regions[3-slices.Index(regions, lost)-slices.Index(regions, heir.machine.region)])
	r.rehome(func(home string) string {
		if home == lost {
			return to
		}
		return home
	})
	deposed := r.event(history.Deposed, lost)
	r.inEach(func(l *lineage) { r.force(heir, l) })
	r.record(func(h *history.History) {
		h.Events = append(h.Events, history.Event{Kind: history.Loss, Node: lost, From: r.now()})
	})
	time.Sleep(lasts(d))
	back()
	r.until(fmt.Sprint(lost, " knows of the takeover"), r.atRest)
	deposed()
}

// force applies the first rules of a lineage again, with the homes of now, without a region that is lost.
func (r *run) force(heir *process, l *lineage) {
	number, text := r.offer(l, r.first)
	forced, err := heir.ChangePolicy(r.within(callTimeout), node.PolicyChange{Part: l.part, Source: []byte(text), Force: true})
	r.note("forced revision %d of %v on %s: %+v, %v", number, l, heir.name, forced.Takeovers, err)
	if err != nil {
		r.t.Errorf("seed %d: cannot force a policy: %v", r.seed, err)
	}
	r.saw(l, number)
	r.record(func(h *history.History) {
		for _, t := range forced.Takeovers {
			// The copies must have all that was committed by the time that the operator is told.
			h.Events = append(h.Events, history.Event{Kind: history.Takeover, From: t.Copied.Sub(epoch), Until: r.now()})
		}
	})
}
