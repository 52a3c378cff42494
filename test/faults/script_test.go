package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// scenario runs a script on a region that is yet to be founded, in parallel with other
// scenarios. So a test or a subtest can have only one.
func scenario(t *testing.T, script func(*cluster)) {
	skipIfShort(t)
	t.Parallel()
	simulate(t, 0, script)
}

// skipIfShort leaves -short only the seeded runs in one region, since the rest takes minutes of processor time.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the long fault runs")
	}
}

// oneLimit is a policy of one limit, "l", per user.
func oneLimit(keys string) string {
	return "version: 1\nlimits:\n  - {name: l, per: user, " + keys + "}\n"
}

func user(name string) []bucket.Attribute { return []bucket.Attribute{{Name: "user", Value: name}} }

func users(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// decide makes a check, which must be answered in time.
func (c *cluster) decide(p *process, check bucket.Check) (d bucket.Decision) {
	c.t.Helper()
	called := time.Now()
	if err := p.Check(c.t.Context(), &check, &d); err != nil || time.Since(called) > deadline {
		c.t.Errorf("a check on %s took %v: %v", p.name, time.Since(called), err)
	}
	return d
}

func (c *cluster) check(p *process, name string, cost bucket.Units) bucket.Decision {
	c.t.Helper()
	return c.decide(p, bucket.Check{Attributes: user(name), Cost: cost})
}

// passes makes checks on each of the nodes in turn, and counts those that pass.
func (c *cluster) passes(name string, checks int, on ...*process) (passed int) {
	c.t.Helper()
	for i := range checks {
		if c.check(on[i%len(on)], name, 1).Allowed {
			passed++
		}
	}
	return passed
}

// batch checks each user once, and counts those that pass.
func (c *cluster) batch(p *process, names []string, cost bucket.Units) (passed int) {
	c.t.Helper()
	for names := range slices.Chunk(names, bucket.MaxBatch) {
		checks, decisions := make([]bucket.Check, len(names)), make([]bucket.Decision, len(names))
		for i, name := range names {
			checks[i] = bucket.Check{Attributes: user(name), Cost: cost}
		}
		if err := p.CheckBatch(c.t.Context(), checks, decisions); err != nil {
			c.t.Errorf("a batch on %s: %v", p.name, err)
		}
		for i := range decisions {
			if decisions[i].Allowed {
				passed++
			}
		}
	}
	return passed
}

// ownedBy returns some users whose buckets p owns.
func (c *cluster) ownedBy(p *process, n int) (names []string) {
	c.t.Helper()
	for _, name := range users("of-"+p.name+"-", 100*n) {
		info, err := p.Bucket(c.t.Context(), "l", user(name))
		c.must(err)
		if info.Owner == p.machine.name {
			names = append(names, name)
			if len(names) == n {
				return names
			}
		}
	}
	c.t.Fatalf("%s owns too little: %+v", p.name, p.Status())
	return nil
}

// roles returns the running nodes with the leader first.
func (c *cluster) roles() []*process {
	all := c.running()
	i := slices.IndexFunc(all, func(p *process) bool { return p.Status().Leader == p.machine.name })
	if i < 0 {
		c.t.Fatal("no node leads")
	}
	all[0], all[i] = all[i], all[0]
	return all
}

// strand cuts p off, and waits until it knows. It stays so until heal, which
// waits for the cluster to be exact again.
func (c *cluster) strand(p *process) (heal func()) {
	c.t.Helper()
	mend := c.isolate(p.machine.name)
	c.await(p.name+" knows that it is cut off", recovery, p.Stale)
	time.Sleep(recovery)
	return func() {
		mend()
		time.Sleep(recovery)
		c.awaitRest()
	}
}

// skip moves every clock on at once.
func (c *cluster) skip(by time.Duration) {
	c.note("skip %v", by)
	c.skipped.Add(int64(by))
	time.Sleep(recovery)
	c.awaitRest()
}

func (p *process) complains(of string) bool {
	return strings.Contains(strings.Join(p.Status().Problems, "\n"), of)
}

func (p *process) voters() (names string) {
	for _, m := range p.Status().Members {
		if m.Voter {
			names += m.Name
		}
	}
	return names
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func want[T comparable](c *cluster, what string, got, want T) {
	c.t.Helper()
	if got != want {
		c.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
