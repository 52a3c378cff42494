package clock

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const origin = bucket.Instant(1_800_000_000 * time.Second)

func reading(wall, mono time.Duration) Reading { return Reading{Wall: origin.Add(wall), Mono: mono} }

func TestTheAgreedTimeIgnoresOneBadClock(t *testing.T) {
	good, bad := reading(0, 0), reading(time.Hour, 0)
	survey := func(voters int, leader Reading, heard ...Reading) Survey {
		s := Survey{Voters: voters, Leader: leader.Origin()}
		for _, r := range heard {
			s.Origins = append(s.Origins, r.Origin())
		}
		return s
	}
	for name, c := range map[string]struct {
		start, now Reading
		surveys    []Survey
		off        bool
	}{
		"another's is bad":             {good, good, []Survey{survey(3, bad, good, good, bad)}, false},
		"its own is bad":               {bad, bad, []Survey{survey(3, bad, good, good, bad)}, true},
		"it starts bad, with one peer": {bad, bad, []Survey{survey(3, good, bad, good)}, true},
		"its own steps, of two":        {good, bad, []Survey{survey(2, good, good, good), survey(2, bad, bad, good)}, true},
		"the other's steps, of two":    {good, good, []Survey{survey(2, good, good, good), survey(2, bad, bad, good)}, false},
		"its own steps while cut off":  {good, bad, []Survey{survey(3, good, good, good), survey(3, Reading{}, bad)}, true},
	} {
		a := NewAgreement(c.start)
		for _, s := range c.surveys {
			a.Update(s)
		}
		if a.Off(c.now) != c.off || a.Time(c.now) != good.Wall {
			t.Errorf("%s: off is %v, and the time is out by %s", name, a.Off(c.now), a.Time(c.now).Sub(good.Wall))
		}
	}
}
