package regions

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

const now = bucket.Instant(time.Hour)

// sharing returns region b, whose one limit has its home in a. That was last heard so long ago.
func sharing(t *testing.T, silence time.Duration) *state.View {
	v := &state.View{Founding: state.Founding{Region: "b"}, Policies: &state.Policies{Current: homeIn(t, "a"), History: after(state.Stamp{}, "b: a, b")}}
	v.Homed = map[bucket.LimitID]*state.Keeping{v.Policies.Current.Limits[0].ID: {Custody: state.Custody{Holder: "a"}}}
	v.Abroad = map[bucket.Region]state.Abroad{"a": {Heard: now.Add(-silence), Current: now.Add(-silence), Policy: v.Policies.Stamp()}}
	return v
}

func homeIn(t *testing.T, home string) *policy.Policy {
	p, err := policy.Parse([]byte("regions: [a, b, c]\nlimits: [{name: plan, per: user, rate: 3/day, home: " + home + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestHowEachRegionIsDescribed(t *testing.T) {
	v := sharing(t, time.Minute)
	all := Describe(v, "b", now)
	if len(all) != 3 || all[0].Contact != Silent || all[1].Contact != Here || all[2].Contact != NeverHeard {
		t.Fatalf("got %+v", all)
	}
	if a := all[0]; a.Lag != time.Minute || !slices.Equal(a.Limits, []string{"plan"}) {
		t.Errorf("got %+v", a)
	}
	for stale, blamed := range map[bool]bool{false: true, true: false} {
		if problems := Problems(v, "b", now, stale); problems.Has("region a") != blamed || !problems.Has("region c") {
			t.Errorf("stale is %t: %q", stale, problems)
		}
	}
}

func TestALimitLeavesASilentHomeOnlyByForce(t *testing.T) {
	for name, c := range map[string]struct {
		silence       time.Duration
		to            string
		forced        bool
		taken, failed bool
	}{
		"heard from":            {0, "b", false, false, false},
		"silent":                {time.Minute, "b", false, false, true},
		"silent, and forced":    {time.Minute, "b", true, true, false},
		"to one that is silent": {time.Minute, "c", true, false, true},
	} {
		taken, err := Takeovers(sharing(t, c.silence), now, homeIn(t, c.to).Limits, c.forced)
		if (len(taken) == 1) != c.taken || errors.Is(err, fail.ErrUnchanged) != c.failed {
			t.Errorf("%s: %v, %v", name, taken, err)
		} else if c.taken && !taken[0].Copied.Equal(now.Add(-c.silence).Time()) {
			t.Errorf("%s: copied until %s", name, taken[0].Copied)
		}
	}
}
