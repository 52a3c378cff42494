package faults

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/test/history"
)

// An owner reads its clock for a check, finds itself in its term, and is paused before it decides.
// Its successor gives out the whole limit. The old owner then goes on with that old reading, and
// with room in its allowance.
func TestADecisionAfterTheTermIsTakenBack(t *testing.T) {
	scenario(t, func(c *cluster) {
		l := &limit{per: "user", variants: []string{""}, Limit: history.Limit{
			Name: "l", Algorithm: history.TokenBucket, OnPartition: history.Deny, Period: 2 * time.Second,
		}}
		r := emptyRun(c, 0)
		r.workload = &workload{limits: []*limit{l}, first: []history.Rule{{Count: 10, Allowance: 10}}}
		r.begin()
		nodes := c.roles()
		owner, others := nodes[2:], nodes[:2]
		bucket := r.bucketOwnedBy(owner[0], l)

		trap := &gate{}
		trap.shut()
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			synctest.Wait() // so that the next to read the clock is this check
			owner[0].machine.clock.trap.Store(trap)
			r.check(owner, r.requestFor(4, bucket))
		}()
		time.Sleep(time.Nanosecond)
		over, resume := r.event(history.Pause, owner[0].name), c.pause(owner[0])
		c.await("the successor admits the whole limit", patience, func() bool {
			return r.check(others, r.requestFor(10, bucket))[0].Answer == history.Allowed
		})

		// The check goes on before the rest of its node can hear anything.
		released := c.now()
		trap.open()
		synctest.Wait()
		resume()
		over()
		<-answered
		// An outsider must allow that it was decided before the pause. This test knows that it was not.
		r.record(func(h *history.History) { h.Ops[len(h.Ops)-1].Call = released })
		c.awaitRest()
		r.verify()
	})
}

func (r *run) bucketOwnedBy(p *process, l *limit) target {
	for subject := range 100 {
		info, err := p.Bucket(r.t.Context(), l.Name, r.requestFor(1, l.usual(subject)).check.Attributes)
		r.must(err)
		if info.Owner == p.machine.name {
			return l.usual(subject)
		}
	}
	r.t.Fatalf("%s owns too little: %+v", p.name, p.Status())
	return target{}
}
