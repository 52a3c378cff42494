package health

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestALimitWithNoRoomForMoreSubjectsIsAProblem(t *testing.T) {
	rig.Run(t, "limits: [{name: plan, per: user, rate: 100/s, usage: {keep: 1d}}]", func(t *testing.T, n *rig.Node) {
		machine, rule := n.Log.Machine, n.Replica.Policy().Limits[0].Rules[0]
		// All of these subjects are in one partition.
		admit := func(from, to uint64) {
			for i := from; i < to; i++ {
				draw := bucket.Draw{Rule: rule, Subject: bucket.Subject{Lo: 1 + i}, Need: 1, Cost: 1}
				x := &op.Op{Request: op.Request{Kind: op.Check, Draws: []op.Draw{op.DrawOf(&draw)}}}
				rig.Equal(t, "admitted", n.Owner.Do(x, n.Replica.Now()) && x.Passed, true)
			}
			time.Sleep(2 * time.Second)
		}
		admit(0, 4000)
		rig.Equal(t, "problems with room left", len(usageProblems(machine)), 0)
		admit(4000, 4100)
		if problems := usageProblems(machine); len(problems) != 1 || !strings.Contains(problems[0].Text, `"plan" keeps the usage of 4096 subjects`) {
			t.Errorf("got the problems %v", problems)
		}
		rig.Equal(t, "unlisted", machine.Usage(usage.Query{Limit: "plan"}).Unlisted, usage.Counts{Used: 4})
	})
}
