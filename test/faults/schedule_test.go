package faults

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

// chaosFor is how long new faults keep coming.
const chaosFor = 14 * time.Second

// step does one thing to the cluster, to victim if it needs one, and returns
// once that is over. Nothing else stops or starts the victim meanwhile.
type step func(r *run, d dice, victim *process)

// repertoire is the steps that a run may take.
type repertoire struct {
	changes []step
	// nodeFaults may lose their victim, once, and no other node.
	nodeFaults, otherFaults []step
	// chaos has those that are for that mode only, and alone those that are not for it.
	chaos, alone []step
}

var withinARegion = repertoire{
	changes: []step{
		(*run).restart, (*run).restart, (*run).join, (*run).drain, (*run).revisePolicy, (*run).reviseAndRollBack, (*run).saveAndRestore,
	},
	nodeFaults: []step{
		(*run).crashAndRestart, (*run).crashAndRestart, (*run).freeze, (*run).cutOff, (*run).cutOff,
		(*run).replaceDisk, (*run).remove,
	},
	otherFaults: []step{
		(*run).split, (*run).cutOneWay, (*run).cutOneLink, (*run).garble, (*run).resetStreams,
		(*run).slowDisk, (*run).fillDisk, (*run).stepClock, (*run).driftClock, (*run).stepClocksBack,
	},
	chaos: []step{(*run).revisePolicy, (*run).powerCut, (*run).restartCutOff, (*run).stepClocksForward},
}

// disturb plays the run's schedule, and returns when nothing is wrong any more.
func (r *run) disturb() {
	d := r.dice
	switch r.mode {
	case planned:
		for range 5 {
			r.take(d.fork(), pick(d, r.steps.changes...))
			time.Sleep(d.between(0, 2*time.Second))
		}
	case single:
		if d.oneIn(2) || r.steps.alone != nil && !d.oneIn(3) {
			r.take(d.fork(), pick(d, slices.Concat(r.steps.otherFaults, r.steps.alone)...))
			return
		}
		victim := r.take(d.fork(), pick(d, r.steps.nodeFaults...))
		r.t.Cleanup(func() { r.blameOnly(victim) })
	case chaos:
		var steps sync.WaitGroup
		defer steps.Wait()
		all := slices.Concat(r.steps.changes, r.steps.nodeFaults, r.steps.otherFaults, r.steps.chaos)
		if d.oneIn(20) {
			own := d.fork()
			steps.Go(func() { r.take(own, (*run).bloatLog) })
		}
		pace := pick(d, time.Second, 2*time.Second, 4*time.Second)
		for at := time.Duration(0); at < chaosFor; {
			s, own, wait := pick(d, all...), d.fork(), d.between(0, pace)
			steps.Go(func() {
				// Even a planned change may find no majority, and end as a loss.
				defer r.event(history.Fault, "")()
				r.take(own, s)
			})
			time.Sleep(wait)
			at += wait
		}
	}
}

// take plays a step on a victim that no other step has: often the leader.
func (r *run) take(d dice, s step) (victim string) {
	running, lead := r.running(), d.oneIn(3)
	first := d.IntN(60) % max(len(running), 1)
	if free := r.claim(running, 1, func(i int, p *process) bool {
		return lead && p.Status().Leader == p.machine.name || !lead && i == first
	}); free != nil {
		defer r.release(free)
		s(r, d, free[0])
		return free[0].machine.name
	}
	return ""
}

// claim takes up to n of the processes that no step has, the preferred first.
func (r *run) claim(from []*process, n int, prefer func(int, *process) bool) (claimed []*process) {
	r.record(func(*history.History) {
		for _, p := range from {
			if !r.claimed[p.machine] && !p.gone() {
				r.claimed[p.machine], claimed = true, append(claimed, p)
			}
		}
	})
	// Only now is none of them paused, so that it can be asked.
	for i, p := range claimed {
		if prefer != nil && prefer(slices.Index(from, p), p) {
			claimed[0], claimed[i] = p, claimed[0]
			break
		}
	}
	n = min(n, len(claimed))
	r.release(claimed[n:])
	return claimed[:n:n]
}

func (r *run) release(claimed []*process) {
	r.record(func(*history.History) {
		for _, p := range claimed {
			delete(r.claimed, p.machine)
		}
	})
}

func (r *run) blameOnly(victim string) {
	var lost []string
	for _, e := range r.history.Events {
		if e.Kind == history.Loss && e.From <= r.healed {
			lost = append(lost, e.Node)
		}
	}
	if len(lost) > 1 || len(lost) == 1 && lost[0] != victim {
		r.t.Errorf("seed %d: one fault of %s lost %v", r.seed, victim, lost)
	}
}

// lasts is how long a fault goes on: as often shorter than a term as longer.
func lasts(d dice) time.Duration {
	return pick(d, d.between(50*ms, time.Second), d.between(1500*ms, 2500*ms), d.between(3*time.Second, 7*time.Second), d.between(3*time.Second, 7*time.Second))
}

// fault leaves something broken for a while.
func (r *run) fault(d dice, mends ...func()) {
	defer r.event(history.Fault, "")()
	time.Sleep(lasts(d))
	for _, mend := range mends {
		mend()
	}
}

// until waits for what must happen once the other faults have ended.
func (r *run) until(what string, holds func() bool) {
	if !eventually(chaosFor+2*patience, func() bool { return r.t.Failed() || holds() }) {
		r.t.Errorf("seed %d: by %v, never happened: %s", r.seed, r.now(), what)
	}
}

func (r *run) startAgain(d dice, m *machine) {
	if d.oneIn(3) {
		r.move(m)
	}
	p := r.start(m)
	r.until(p.name+" is ready", func() bool { return p.Ready() == nil })
}

// hasSpareVoter reports whether p's region keeps a majority without one node.
func hasSpareVoter(p *process) bool {
	voters := 0
	for _, m := range p.Status().Members {
		if m.Voter {
			voters++
		}
	}
	return voters >= 3
}

func (r *run) restart(d dice, p *process) {
	if !hasSpareVoter(p) && len(p.Status().Members) > 1 {
		if r.mode == planned {
			return
		}
		defer r.event(history.Fault, "")()
	}
	stopped := r.event(history.Stop, p.name)
	r.stop(p)
	time.Sleep(d.between(0, 2*time.Second))
	r.startAgain(d, p.machine)
	if r.mode == planned {
		// An operator waits for the last node to be back before taking the next.
		r.until(p.machine.name+" serves again", r.atRest)
	}
	stopped()
}

// upgrade restarts each node without its hold, so that the feature level rises under load.
func (r *run) upgrade(d dice) {
	r.awaitRest()
	r.held.Store(false)
	for _, p := range r.running() {
		if level := p.Status().Upgrade.Level; level != 1 {
			r.t.Errorf("seed %d: %s holds the upgrade, and its region is at level %d", r.seed, p.name, level)
		}
		kind := history.Stop
		if !hasSpareVoter(p) {
			kind = history.Fault
		}
		stopped, over := r.event(history.Stop, p.name), r.event(kind, p.name)
		r.stop(p)
		r.startAgain(d, p.machine)
		r.until(p.machine.name+" serves again", r.atRest)
		stopped()
		over()
	}
	r.until("the feature level rises", func() bool {
		return !slices.ContainsFunc(r.running(), func(p *process) bool { return p.Status().Upgrade.Level == 1 })
	})
	r.did(levelRaised)
}

func (r *run) crashAndRestart(d dice, p *process) {
	majority := hasSpareVoter(p)
	over := r.event(history.Crash, p.name)
	r.crash(p, d.oneIn(2))
	time.Sleep(lasts(d) + pick(d, 0, 0, recovery))
	r.startAgain(d, p.machine)
	if !majority {
		over()
	}
}

// restartCutOff starts a node again where it can reach nobody.
func (r *run) restartCutOff(d dice, p *process) {
	alone := len(p.Status().Members) == 1
	r.event(history.Crash, p.name)
	r.crash(p, d.oneIn(2))
	heal := r.isolate(p.machine.name)
	p = r.start(p.machine)
	if !alone {
		defer r.event(history.StartCutOff, p.name)()
	}
	r.fault(d, heal)
}

// powerCut crashes every node that no other step has, at one instant.
func (r *run) powerCut(d dice, first *process) {
	rest := r.claim(r.running(), 10, nil)
	defer r.release(rest)
	var each sync.WaitGroup
	defer each.Wait()
	for _, p := range append(rest, first) {
		d := d.fork()
		each.Go(func() {
			r.event(history.Crash, p.name)
			r.crash(p, true)
			time.Sleep(d.between(0, 3*time.Second))
			r.startAgain(d, p.machine)
		})
	}
}

// freeze pauses a node. One of its clocks may stand still meanwhile; if that is
// the wall clock, it stays behind for a while.
func (r *run) freeze(d dice, p *process) {
	over, resume, length, clock := r.event(history.Pause, p.name), r.pause(p), lasts(d), p.machine.clock
	time.Sleep(length)
	still := pick(d, "neither", "neither", "the monotonic", "the monotonic", "the wall")
	r.note("%s clock stood still", still)
	switch still {
	case "the monotonic":
		clock.adjust(func() { clock.elapsed -= length })
	case "the wall":
		clock.step(-length)
		defer r.fault(d, clock.correct)
	}
	resume()
	over()
}

func (r *run) cutOff(d dice, p *process) { r.fault(d, r.isolate(p.machine.name)) }

func (r *run) split(d dice, p *process) {
	side := []string{p.machine.name}
	for _, m := range r.all() {
		if m != p.machine && d.oneIn(3) {
			side = append(side, m.name)
		}
	}
	r.fault(d, r.isolate(side...))
}

func (r *run) cutOneWay(d dice, p *process) {
	from, to := []string{p.machine.name}, others(p.machine.name)
	if d.oneIn(2) {
		from, to = to, from
	}
	r.fault(d, r.impair(from, to, simnet.Trouble{Cut: true}))
}

func (r *run) cutOneLink(d dice, p *process) {
	a, b := []string{p.machine.name}, []string{pick(d, r.all()...).name}
	r.fault(d, r.impair(a, b, simnet.Trouble{Cut: true}), r.impair(b, a, simnet.Trouble{Cut: !d.oneIn(3)}))
}

func (r *run) garble(d dice, p *process) {
	own, rest := []string{p.machine.name}, others(p.machine.name)
	trouble := simnet.Trouble{Delay: pick(d, 0, 0, 30*ms, 90*ms), Jitter: pick(d, 0, 20*ms, 200*ms, time.Second), Loss: pick(d, 0, 0.02, 0.3)}
	r.fault(d, r.impair(own, rest, trouble), r.impair(rest, own, trouble))
}

func (r *run) resetStreams(d dice, p *process) {
	defer r.event(history.Fault, "")()
	for range 1 + d.IntN(20) {
		other := pick(d, r.all()...).name
		r.note("reset the streams between %s and %s", p.machine.name, other)
		r.net.Reset(p.machine.name, other)
		time.Sleep(d.between(0, 300*ms))
	}
}

func (r *run) slowDisk(d dice, p *process) {
	delay := pick(d, 20*ms, 100*ms, 400*ms, 3*time.Second)
	r.note("each write of %s takes %v", p.name, delay)
	p.disk.set(func() { p.disk.delay = delay })
	r.fault(d, func() {
		r.note("the disk of %s is quick again", p.name)
		p.disk.set(func() { p.disk.delay = 0 })
		time.Sleep(delay) // for the write that is under way
	})
}

func (r *run) fillDisk(d dice, p *process) {
	r.note("the disk of %s is full", p.name)
	p.disk.set(func() { p.disk.full = true })
	r.fault(d, func() {
		r.note("the disk of %s has room", p.name)
		p.disk.set(func() { p.disk.full = false })
	})
}

func (r *run) stepClock(d dice, p *process) {
	by := pick(d, 30*ms, 300*ms, 700*ms, 2*time.Second)
	by = pick(d, -by, by)
	r.note("step the clock of %s by %v", p.name, by)
	p.machine.clock.step(by)
	r.fault(d, p.machine.clock.correct, func() { r.note("set the clock of %s right", p.name) })
}

// driftClock makes two clocks differ by under 1% at worst.
func (r *run) driftClock(d dice, p *process) {
	clock, drift := p.machine.clock, pick(d, -0.0049, 0.0049)
	r.note("the clocks of %s drift by %v from now on", p.name, drift)
	clock.adjust(func() { clock.drift = drift })
	time.Sleep(lasts(d))
}

// resize runs f, unless another change of membership is under way: an operator
// who makes two at once may leave no majority with its disks.
func (r *run) resize(f func()) { unlessBusy(r.resizing, f) }

// unlessBusy runs f if it can take the one place in a channel.
func unlessBusy(place chan struct{}, f func()) {
	select {
	case place <- struct{}{}:
		f()
		<-place
	default:
	}
}

// agreed waits until all nodes that run know the same voters, and all that can be.
func (r *run) agreed() {
	r.until("every node knows of the change of members", func() bool {
		running, known := r.running(), map[string]bool{}
		for _, p := range running {
			var ids string
			members, voters := p.Status().Members, 0
			for _, m := range members {
				ids += m.ID
				if m.Voter {
					voters++
				}
			}
			known[ids] = true
			if voters != min(len(members), maxVoters) {
				return false
			}
		}
		return len(known) == 1
	})
}

func (r *run) join(d dice, _ *process) {
	r.resize(func() {
		if len(r.running()) >= 6 || len(r.all()) >= 9 {
			return
		}
		m := r.newMachine()
		r.record(func(*history.History) { r.claimed[m] = true })
		defer r.event(history.Join, m.name)()
		r.startAgain(d, m)
		r.until(m.name+" is a member", func() bool { return m.latest.Load().member(m.name).ID != "" })
		r.release([]*process{m.latest.Load()})
		r.agreed()
	})
}

// depart asks the other nodes for p's departure until one of them confirms it.
func (r *run) depart(d dice, p *process, ask func(other *process) error) {
	p.leaving.Store(true)
	defer r.event(history.Leave, p.name)()
	r.until(p.name+" has left", func() bool {
		rest := slices.DeleteFunc(r.running(), func(other *process) bool { return other == p })
		if len(rest) == 0 {
			return false
		}
		other := pick(d, rest...)
		var err error
		taken := other.call(func() { err = ask(other) })
		if !taken {
			return false
		}
		if err != nil && r.mode == planned {
			r.t.Errorf("seed %d: %s cannot leave: %v", r.seed, p.name, err)
		}
		return err == nil || errors.Is(err, node.ErrNotFound) && !other.Stale()
	})
	// One that was cut off at the time may never hear of it.
	if !eventually(recovery, p.gone) && r.mode == planned {
		r.t.Errorf("seed %d: %s has left, and still runs", r.seed, p.name)
	}
	r.finish(p)
	r.agreed()
}

func (r *run) drain(d dice, p *process) {
	r.resize(func() {
		if len(p.Status().Members) > 1 {
			r.note("drain %s", p.name)
			defer r.event(history.Stop, p.name)()
			r.depart(d, p, func(other *process) error { return other.Drain(r.within(callTimeout), p.machine.name) })
		}
	})
}

// lostForGood records the loss of a member that may be gone from every status
// before its count has been seen.
func (r *run) lostForGood(p *process) {
	m := p.member(p.machine.name)
	r.record(func(h *history.History) {
		r.losses[m.ID] = max(r.losses[m.ID], m.Losses) + 1
		h.Events = append(h.Events, history.Event{Kind: history.Loss, Node: m.Name, From: r.now()})
	})
}

// remove forces a node out, dead or alive.
func (r *run) remove(d dice, p *process) {
	r.resize(func() {
		if !hasSpareVoter(p) {
			return
		}
		r.note("remove %s", p.name)
		defer r.event(history.Crash, p.name)()
		r.lostForGood(p)
		if d.oneIn(2) {
			r.crash(p, d.oneIn(2))
			time.Sleep(lasts(d))
		}
		r.depart(d, p, func(other *process) error { return other.Remove(r.within(callTimeout), p.machine.name) })
	})
}

// replaceDisk brings a node back with nothing but its name.
func (r *run) replaceDisk(d dice, p *process) {
	r.resize(func() {
		if !hasSpareVoter(p) {
			return
		}
		m, old := p.machine, p.member(p.machine.name).ID
		r.event(history.Crash, p.name)
		r.lostForGood(p)
		r.crash(p, d.oneIn(2))
		time.Sleep(lasts(d))
		r.wipe(m)
		defer r.event(history.Stop, p.name)()
		r.startAgain(d, m)
		r.until(m.name+" is replaced", func() bool { return m.latest.Load().member(m.name).ID != old })
		r.agreed()
	})
}
