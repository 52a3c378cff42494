package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
)

var teams = []string{"pay", "search"}

const teamsAtOnce kind = "two teams changing their parts at once"

// TestPartSeeds is TestSeeds with the limits divided among the main policy and two parts. Whatever a
// step does to the policy, it does to all three at once.
func TestPartSeeds(t *testing.T) {
	skipIfShort(t)
	playSeeds(t, func(c *cluster, seed uint64) *run {
		r := newRun(c, seed)
		r.divideAmongTeams()
		return r
	}, rolledBack, restored, teamsAtOnce)
}

// TestRegionPartSeeds is the same for TestRegionSeeds.
func TestRegionPartSeeds(t *testing.T) {
	skipIfShort(t)
	playSeeds(t, func(c *cluster, seed uint64) *run {
		r := newRun(c, seed)
		r.spread()
		r.divideAmongTeams()
		return r
	}, rolledBack, homeRolledBack, teamsAtOnce)
}

// divideAmongTeams deals r's limits out, and adds the teams' own steps.
func (r *run) divideAmongTeams() {
	r.held.Store(false) // Parts need level 2.
	owners, first := append([]string{""}, teams...), r.dice.IntN(3)
	for i, l := range r.limits {
		l.part = owners[(first+i)%len(owners)]
		if l.part != "" {
			l.Name = l.part + "." + l.Name
		}
	}
	r.steps.changes = append(slices.Clip(r.steps.changes), (*run).changeAsTeams, (*run).changeAsTeams)
	r.steps.chaos = append(slices.Clip(r.steps.chaos), (*run).changeAsTeams)
}

// parts returns the names of those that have a limit.
func (w *workload) parts() []string {
	return slices.DeleteFunc(slices.Clone(teams), func(team string) bool {
		return !slices.ContainsFunc(w.limits, func(l *limit) bool { return l.part == team })
	})
}

// declarations spells the main policy's `parts`. Each takes in the calls that meet one of its limits.
func (w *workload) declarations() string {
	var each []string
	for _, part := range w.parts() {
		var clauses []string
		for _, l := range w.limits {
			if l.part == part {
				clauses = append(clauses, fmt.Sprintf(`{%s: "*"}`, l.Name))
			}
		}
		each = append(each, fmt.Sprintf("%s: {match: [%s], share: 30%%}", part, strings.Join(clauses, ", ")))
	}
	if each == nil {
		return ""
	}
	return "parts: {" + strings.Join(each, ", ") + "}\n"
}

// applyFirstParts runs before any client does.
func (r *run) applyFirstParts() {
	for _, part := range r.parts() {
		r.applyPart(r.running()[0], part, r.policy(part, 0, r.first))
		r.awaitRest()
	}
}

func (c *cluster) applyPart(p *process, part, source string) {
	c.t.Helper()
	_, err := p.ChangePolicy(c.t.Context(), node.PolicyChange{Part: part, Source: []byte(source)})
	c.must(err)
}

// changeAsTeams has each team change its part a few times, through a node of its own if one is free.
func (r *run) changeAsTeams(d dice, p *process) {
	others := r.claim(r.anyNodes(d), 1, nil)
	defer r.release(others)
	through := append([]*process{p}, others...)
	var each sync.WaitGroup
	for i, l := range r.lineages[1:] {
		d, p := d.fork(), through[i%len(through)]
		each.Go(func() {
			for range 1 + d.IntN(3) {
				r.apply(p, l, r.revise(d), "")
				time.Sleep(d.between(0, time.Second))
			}
			if d.oneIn(2) {
				r.rollBackOne(p, l)
			}
		})
	}
	each.Wait()
	r.did(teamsAtOnce)
}

// partsFromNow is called before a snapshot is saved, and what it returns afterwards. The snapshot has one
// of the revisions that each part had in between. The last function offers those again, for a restore.
func (r *run) partsFromNow(p *process) (saved func() (offerAgain func())) {
	oldest := map[*lineage]uint64{}
	for _, l := range r.lineages[1:] {
		oldest[l] = p.kept(l)[0].Number
	}
	return func() func() {
		candidates := map[*lineage][]node.Revision{}
		for l, number := range oldest {
			candidates[l] = slices.DeleteFunc(p.kept(l), func(rev node.Revision) bool { return rev.Number < number })
		}
		return func() {
			for l, revisions := range candidates {
				for _, rev := range revisions {
					r.offerAgain(l, rev.Source)
				}
			}
		}
	}
}
