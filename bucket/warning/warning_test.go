package warning

import (
	"math"
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

// A receiver drops repeats by ID, across versions too.
func TestAnIDNeverChanges(t *testing.T) {
	key := bucket.Key{Limit: 1, Subject: bucket.Subject{Hi: 2, Lo: 3}}
	if got, want := NewID("roma", key, 4, 5, 80).String(), "warn_8b38c10fb195f4b1810319eeae9039a9"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhichThresholdsAUseReaches(t *testing.T) {
	for what, c := range map[string]struct {
		use     Use
		highest bucket.Percent
	}{
		"one unit short":                 {Use{Used: 799, Capacity: 1000}, 79},
		"exactly":                        {Use{Used: 800, Capacity: 1000}, 80},
		"with credit":                    {Use{Used: 1500, Capacity: 1000}, 150},
		"unlimited":                      {Use{Used: 1500}, 0},
		"too little left for a check":    {Use{Used: 994, Capacity: 1000, Refused: 7}, 100},
		"denied because of a loss":       {Use{Used: 993, Capacity: 1000, Refused: 7}, 99},
		"one very large check is denied": {Use{Used: 500, Capacity: 1000, Refused: 600}, 50},
		"without overflow":               {Use{Used: math.MaxInt64 - 1, Capacity: math.MaxInt64}, 99},
	} {
		for threshold := bucket.Percent(1); threshold <= 1000; threshold++ {
			if got := c.use.Reaches(threshold); got != (threshold <= c.highest) {
				t.Errorf("%s: reaches %s is %v", what, threshold, got)
			}
		}
	}
}
