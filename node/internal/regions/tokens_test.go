package regions

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

func TestWhoseTokensAreTaken(t *testing.T) {
	listing := []string{"b:", "b: a, b"}
	ours, foreign := viewOf(t, listing...).Policies.Stamp(), state.Stamp{Number: 2, Region: "a"}
	for name, c := range map[string]struct {
		history []string
		level   state.Level
		region  bucket.Region
		theirs  state.Stamp
		want    bool
	}{
		"any, with no list in force":         {[]string{"b:"}, state.Level2, "x", foreign, true},
		"none at level 1":                    {listing, state.Level1, "a", ours, false},
		"a listed region's":                  {listing, state.Level2, "a", ours, true},
		"the same, a revision behind":        {listing, state.Level2, "a", state.Stamp{Number: 1, Region: "b"}, true},
		"not one that only follows":          {listing, state.Level2, "x", ours, false},
		"not another cluster of listed name": {listing, state.Level2, "a", foreign, false},
	} {
		v := viewOf(t, c.history...)
		v.Raised = c.level
		if got := takesTokens(v, c.region, c.theirs); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
