package rig_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestTheRigKeepsItsTermUntilItIsCutOff(t *testing.T) {
	rig.Run(t, `limits: [{name: plan, per: user, rate: 3/day}]`, func(t *testing.T, n *rig.Node) {
		time.Sleep(10 * state.Term)
		rig.Equal(t, "degraded at first", n.Check("a").Degraded, false)
		n.CutOff()
		rig.Equal(t, "degraded when cut off", n.Check("a").Degraded, true)
		n.Reconnect()
		rig.Equal(t, "degraded afterwards", n.Check("a").Degraded, false)
	})
}
