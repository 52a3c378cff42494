package usage

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

func TestAShorterKeepDeletesNothingForAWeek(t *testing.T) {
	const (
		plan = "name: l, per: user, algorithm: fixed_window, rate: 100/month"
		long = plan + ", usage: {keep: 400d}"
		old  = "01-04T00Z 01-05T00Z 3 final"
	)
	for name, short := range map[string]string{
		"a slip of the finger":        plan + ", usage: {keep: 4d}",
		"notify without usage":        plan + ", notify: 80%",
		"with buckets that are fresh": "name: l, per: user, rate: 5/s, usage: {keep: 4d}",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegion(t, "2027-01-04T12:00:00Z", monthly)
			r.apply(long)
			r.use(1, 3)
			r.wait(100 * bucket.Day)

			r.apply(short)
			r.wait(6 * bucket.Day)
			r.apply(long)
			r.wait(30 * bucket.Day)
			r.want(ByDay, old)

			r.apply(short)
			r.wait(6 * bucket.Day)
			r.apply(short) // Another revision does not start the week again.
			r.want(ByDay, old)
			r.wait(bucket.Day)
			if !r.Empty() {
				t.Error("the book still has usage a week later")
			}
		})
	}
}
