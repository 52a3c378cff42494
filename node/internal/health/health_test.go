package health_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/health"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/ring"
)

func TestWhatANodeSaysItWaitsFor(t *testing.T) {
	self := ring.Member{ID: "1", Name: "a", Region: "roma"}
	formed := ring.Member{ID: "2", Name: "b", Region: "roma", Cluster: "x", Joined: true}
	namesake := ring.Member{ID: "3", PeerAddr: "192.0.2.3:7429", Name: "a", Region: "roma", Cluster: "x", Joined: true}
	for want, s := range map[string]health.Startup{
		"data directory (no space)": {DiskFault: errors.New("no space")},
		"the same --secret-file":    {Founders: []string{"a", "b"}, SecretsDiffer: true},
		"one node each named b, c":  {Founders: []string{"a", "b", "c"}},
		"needs --bootstrap":         {},
		"has met none there":        {Seen: []ring.Member{formed}},
		"leader to admit it":        {Seen: []ring.Member{formed}, Cluster: "x"},
		"another node is named a":   {Seen: []ring.Member{namesake}, Cluster: "x"},
		"the most members":          {InGroup: true, Refusal: state.Full},
		"has no leader":             {InGroup: true},
		"catching up":               {InGroup: true, Leader: "2"},
		"not every partition":       {InGroup: true, Leader: "2", Renewed: true, View: &state.View{}},
		"has no policy yet":         {InGroup: true, Leader: "2", Renewed: true, View: &state.View{Opened: true}},
	} {
		s.Self, s.Name, s.Region, s.Seen = "1", "a", "roma", append(s.Seen, self)
		if got := s.WaitingFor(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestEachConditionIsOneProblem(t *testing.T) {
	p, err := policy.Parse([]byte("regions: [roma, milano]\nlimits: []"))
	rig.Must(t, err)
	view := &state.View{Members: make([]state.Member, 3), Policies: &state.Policies{Current: p}}
	for _, c := range []struct {
		health.Condition
		kind, text string
	}{
		{health.Condition{DiskFault: errors.New("no space")}, "disk", "no space"},
		{health.Condition{MoveFault: errors.New("no room")}, "log move", "no room"},
		{health.Condition{UpkeepFault: errors.New("no space")}, "log upkeep", "no space"},
		{health.Condition{Stale: true}, "cut off", "read-only"},
		{health.Condition{Skew: -time.Minute}, "clock", "-1m0s"},
		{health.Condition{Lead: time.Minute}, "clocks stepped back", "in 1h40m0s"},
		{health.Condition{Overflowing: true, MaxBuckets: 7}, "overflow", "7 buckets"},
		{health.Condition{Outage: health.Outage{Partitions: 5, Longest: time.Second}}, "leases", "leases of 1/3"},
		{health.Condition{Outage: health.Outage{Partitions: 5, Longest: 24 * time.Hour}}, "quartered leases", "leases of 1/12"},
		{health.Condition{HomeOutages: map[bucket.Region]health.Outage{"milano": {Partitions: 5}}}, "leases of milano 0", "a lease of 1/2"},
	} {
		c.View = view
		if got := c.Problems(); len(got) != 1 || got[0].Kind != c.kind || !strings.Contains(got[0].Text, c.text) {
			t.Errorf("got %q, want %q with %q", got, c.kind, c.text)
		}
	}
	sound := health.Condition{View: view, Skew: clock.MaxSkew, Overflows: 9}
	rig.Equal(t, "problems of a sound node", len(sound.Problems()), 0)
}
