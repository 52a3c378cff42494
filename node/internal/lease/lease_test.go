package lease_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/route"
)

const plan = `limits: [{name: plan, per: user, rate: 90/day}]`

// cutOff makes n one of three members, and out of touch with the other two.
func cutOff(n *rig.Node) {
	n.AddMember("b")
	n.AddMember("c")
	n.CutOff()
}

func TestAMemberAdmitsItsShareAndReportsIt(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		cutOff(n)
		rig.Equal(t, "passed while cut off", n.Passes("a", 90), 30)
		rig.Equal(t, "owing while cut off", n.Leases.Owing(), true)
		n.Reconnect()
		rig.Equal(t, "owing afterwards", n.Leases.Owing(), false)
		rig.Equal(t, "passed afterwards", n.Passes("a", 90), 60)
	})
}

func TestAReportWhoseAnswerWasLostCountsOnce(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		n.Log.Fail(rig.Unanswered)
		d, err := n.Replica.Select("plan", rig.User("a"))
		rig.Must(t, err)
		d.Need, d.Cost = 10, 10
		_, passed := n.Leases.Decide(&lease.Request{Draws: []bucket.Draw{d}})
		rig.Equal(t, "passed", passed, true)
		time.Sleep(time.Second)
		n.Reconnect()
		rig.Equal(t, "passed afterwards", n.Passes("a", 90), 80)
	})
}

func TestACrashGivesNoFreshShare(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		cutOff(n)
		n.Passes("a", 1)
		restarted := lease.New(n.Leases.Config)
		restarted.InContact()
		d, err := n.Replica.Select("plan", rig.User("a"))
		rig.Must(t, err)
		d.Need, d.Cost = 1, 1
		_, passed := restarted.Decide(&lease.Request{Draws: []bucket.Draw{d}, Peek: true})
		rig.Equal(t, "passed", passed, false)
	})
}

func TestNothingIsAdmittedThatACrashCouldHide(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		cutOff(n)
		n.Disk.Fail(errors.New("no space left"))
		rig.Equal(t, "passed", n.Passes("a", 5), 0)
	})
}

func TestSealedLeasesAnswerNothing(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		cutOff(n)
		n.Passes("a", 1)
		n.Leases.Seal()
		err := n.Router.Decide(t.Context(), route.Ask{Kind: op.Check}, rig.CheckOf("a"), new(bucket.Decision))
		rig.Is(t, err, route.ErrNoOwner)
		rig.Equal(t, "settled before its report", n.Leases.Settled(), false)
		n.Reconnect()
		rig.Equal(t, "settled after it", n.Leases.Settled(), true)
	})
}
