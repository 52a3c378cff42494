package shed

import (
	"testing"
	"time"
)

func TestALargerCrowdIsToldToStayAwayLonger(t *testing.T) {
	for crowd, want := range map[int]struct{ longest, mostASecond int }{100: {1, 100}, 2000: {6, 450}, 10_000: {8, 1300}} {
		var table timetable
		const seconds = 240
		// Each caller comes back as it is told, and is refused again.
		var due [seconds + LongestDelay]int
		due[0] = crowd
		began, longest, refusals := time.Now(), ShortestDelay, 0
		for second := range seconds {
			for i := range due[second] {
				r := table.book(began.Add(time.Duration(second)*time.Second + time.Duration(i)*time.Second/time.Duration(due[second])))
				due[second+int(r)]++
				longest, refusals = max(longest, r), refusals+1
			}
		}
		if int(longest) > want.longest || refusals/seconds > want.mostASecond {
			t.Errorf("%d callers: delays of up to %d s, and %d refusals a second", crowd, longest, refusals/seconds)
		}
		if r := table.book(began.Add(2 * seconds * time.Second)); r != ShortestDelay {
			t.Errorf("%d callers: long after, the delay is %d s", crowd, r)
		}
	}
}
