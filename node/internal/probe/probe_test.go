package probe_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/probe"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const plan = `limits: [{name: plan, per: user, rate: 1/day}, {name: trial, rate: 1/day, shadow: true}]`

// see decides a check, and shows it to a probe's service.
func see(t *testing.T, n *rig.Node, s *probe.Service, path string) {
	c := rig.CheckOf("ada")
	c.Attributes = append(c.Attributes, bucket.Attribute{Name: "path", Value: path}, bucket.Attribute{Name: "api_key", Value: "secret"})
	var d bucket.Decision
	rig.Must(t, n.Router.Decide(t.Context(), route.Ask{Kind: op.Check}, c, &d))
	s.See(c, &d)
}

func service(n *rig.Node, peers rig.Peers) *probe.Service {
	return &probe.Service{Replica: n.Replica, Upgrade: n.Upgrade, Peers: peers.Client()}
}

func TestEveryMemberKeepsTheMarkedChecksAndNoOthers(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		n.AddMember("near")
		n.AddMember("far")
		near, server := service(n, nil), rpc.Server{}
		near.Register(server)
		self := service(n, rig.Peers{"near": server})

		mark, err := self.Open(t.Context())
		rig.Must(t, err)
		see(t, n, near, "/a?probe="+string(mark)+"first&b=1")
		see(t, n, self, "/a")
		see(t, n, self, "/a?probe="+string(mark)+"second")
		found, err := self.Close(t.Context(), mark)
		rig.Must(t, err)

		var got []string
		for _, s := range found.Sightings {
			got = append(got, fmt.Sprintln(s.Node, s.Label, s.Status, s.Attributes[2].Value, s.Limits[0].Enforced, s.Limits[1].Enforced))
		}
		rig.Equal(t, "seen", strings.Join(got, ""), "near first 200 **** true false\nself second 429 **** true false\n")
		rig.Equal(t, "unwatched", strings.Join(found.Unwatched, ","), "far")
		_, err = self.Close(t.Context(), mark)
		rig.Is(t, err, fail.ErrNotFound)
	})
}

func TestALimitThatACheckCannotUseUpIsNotEnforced(t *testing.T) {
	const limits = `limits:
  - {name: tokens, rate: 100/day, unit: tokens}
  - {name: slots, algorithm: concurrency, max: 5}
  - {name: trial, rate: 100/day, unit: tokens, shadow: true}`
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s := service(n, nil)
		for name, c := range map[string]struct {
			units       []bucket.Amount
			reservation string
			want        string
		}{
			"a gateway's check": {nil, "", "enforced [], undrawn [tokens slots]"},
			"another unit":      {[]bucket.Amount{{Unit: "hits", Units: 1}}, "", "enforced [], undrawn [tokens slots]"},
			"none of the unit":  {[]bucket.Amount{{Unit: "tokens"}}, "", "enforced [], undrawn [tokens slots]"},
			"the unit":          {[]bucket.Amount{{Unit: "tokens", Units: 1}}, "", "enforced [tokens], undrawn [slots]"},
			"a reservation":     {nil, "r1", "enforced [slots], undrawn [tokens]"},
		} {
			mark, err := s.Open(t.Context())
			rig.Must(t, err)
			check := &bucket.Check{Cost: 1, Units: c.units, Attributes: []bucket.Attribute{{Name: "path", Value: "/" + string(mark)}}}
			var d bucket.Decision
			rig.Must(t, n.Router.Decide(t.Context(), route.Ask{Kind: op.Check}, check, &d))
			d.Reservation = c.reservation
			s.See(check, &d)
			found, err := s.Close(t.Context(), mark)
			rig.Must(t, err)
			var enforced, undrawn []string
			for _, met := range found.Sightings[0].Limits {
				if met.Enforced {
					enforced = append(enforced, met.Limit)
				}
				if met.Undrawn {
					undrawn = append(undrawn, met.Limit)
				}
			}
			rig.Equal(t, name, fmt.Sprintf("enforced %v, undrawn %v", enforced, undrawn), c.want)
		}
	})
}

func TestALimitThatBlocksIsEnforcedWithoutItsUnit(t *testing.T) {
	rig.Run(t, `limits: [{name: closed, rate: 0/s, unit: tokens}]`, func(t *testing.T, n *rig.Node) {
		s := service(n, nil)
		mark, err := s.Open(t.Context())
		rig.Must(t, err)
		see(t, n, s, "/"+string(mark))
		found, err := s.Close(t.Context(), mark)
		rig.Must(t, err)
		rig.Equal(t, "status", found.Sightings[0].Status, bucket.StatusTooManyRequests)
		rig.Equal(t, "enforced", found.Sightings[0].Limits[0].Enforced, true)
	})
}

func TestProbesAreBoundedInNumberSizeAndTime(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		s := service(n, nil)
		var marks []probe.Mark
		for range 8 {
			mark, err := s.Open(t.Context())
			rig.Must(t, err)
			marks = append(marks, mark)
		}
		_, err := s.Open(t.Context())
		rig.Is(t, err, fail.ErrUnavailable)

		for range 100 {
			see(t, n, s, string(marks[0])+"/"+strings.Repeat("\xff", 5000))
		}
		found, err := s.Close(t.Context(), marks[0])
		rig.Must(t, err)
		rig.Equal(t, "sightings", len(found.Sightings), 64)
		rig.Equal(t, "path", found.Sightings[0].Attributes[1].Value, string(marks[0])+"/\uFFFD")

		time.Sleep(probe.Lasts + time.Second)
		_, err = s.Close(t.Context(), marks[1])
		rig.Is(t, err, fail.ErrNotFound)
	})
}

func TestAProbeWaitsForTheUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := service(rig.Start(t, state.Level1, plan), nil).Open(t.Context())
		rig.Is(t, err, fail.ErrNeedsUpgrade)
	})
}
