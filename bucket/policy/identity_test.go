package policy_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// The values in these two tests were computed with another SHA-256, and are on
// users' disks. If one fails, the code is wrong.

func TestSubjectsNeverChange(t *testing.T) {
	for _, c := range []struct{ per, check, want string }{
		{"", "ip=203.0.113.7", "e3b0c44298fc1c149afbf4c8996fb924"},
		{"per: ip", "ip=203.0.113.7", "b1c0835bbcb95e295f6c32beb60932eb"},
		{"per: user|ip", "ip=[::ffff:203.0.113.7]:80", "b1c0835bbcb95e295f6c32beb60932eb"},
		{"per: ip", "ip=2001:0DB8:0:1:a:b:c:d", "a0081df3a14a2df73913e3f9ab724f75"},
		{"per: [tenant, user]", "user=ada tenant=acme", "d749af85742ed1d0532722b210ee0c33"},
		{"per: [user, tenant]", "user=ada tenant=acme", "d749af85742ed1d0532722b210ee0c33"},
		{"per: [tenant, user|ip]", "tenant=acme ip=203.0.113.7", "39bf73a79c8fd2eb7cc958646c156d04"},
		{"per: [method, path]", "method=get path=//a%20b?c", "b3086769dc4ae6ca677c8fca1fa57bd9"},
	} {
		// The limit in front has other slots and subjects, which must not matter.
		draws := match(t, parse(t, limits("{name: z, rate: 1/s, per: user|tenant|path}", "{name: a, rate: 1/s, "+c.per+"}")), check(c.check))
		if got := draws[len(draws)-1].Subject.String(); got != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.per, c.check, got, c.want)
		}
	}
}

func TestIDsNeverChange(t *testing.T) {
	p := parse(t, limits(
		"{name: a, rate: 1/s}",
		"{name: login, per: ip, rate: 5/minute, algorithm: sliding_log, match: {path: /login}}",
		"{name: api, per: [user|ip, tenant], rate: 9/s, unit: tokens, variants: [{name: vip}]}",
	)+"fallback: {per_ip: 1/s}")
	want := []bucket.LimitID{0xeee99837963e0dfe, 0x0f6c59ddcc422a06, 0x55d50931600bc825, 0x0fee0e5d6f182424}
	for i, l := range append(p.Limits, p.Fallback.PerIP) {
		if l.ID != want[i] {
			t.Errorf("%s: got %#x, want %#x", l.Name, l.ID, want[i])
		}
	}
	if rules := p.Named("api").Rules; rules[0].VariantID != 0 || rules[1].VariantID != 0xf9505a73 {
		t.Errorf("variants: got %#x and %#x", rules[0].VariantID, rules[1].VariantID)
	}
}

const noon = "2027-01-05T12:00:00Z"

func TestWhoSharesABucket(t *testing.T) {
	for _, c := range []struct {
		per, first, second string
		shared             bool
	}{
		{"[a, b]", "a=x:y b=z", "a=x b=y:z", false},
		{"[a, b]", "a=x_y b=z", "a=x b=y_z", false},
		{"[a, b]", "a=x\x00y b=z", "a=x b=y\x00z", false},
		{"[a, b]", "a=x b=y", "a=y b=x", false},
		{"[a, b]", "a=x b=y", "b=y c=z a=x", true},
		{"user|ip", "user=192.0.2.1", "ip=192.0.2.1", false},
		{"user|ip", "user=ada ip=192.0.2.1", "user=ada ip=192.0.2.2", true},
		{"user", "user=ada", "user=Ada", false},
		{"ip", "ip=192.0.2.1:1000", "ip=192.0.2.1:2000", true},
		{"ip", "ip=2001:db8::1", "ip=2001:db8::ffff:2", true},
		{"ip", "ip=2001:db8::1", "ip=2001:db8:0:1::1", false},
		{"ip", "ip=::ffff:192.0.2.1", "ip=::ffff:192.0.2.2", false},
		{"ip", "ip=unknown", "ip=unknown", true},
		{"ip", "ip=unknown", "ip=other", false},
	} {
		l := newLimiter(t, limits("{name: a, rate: 1/hour, per: "+c.per+"}"), noon)
		l.expect(check(c.first), 2, 1)
		if shared := !l.decide(check(c.second)).Allowed; shared != c.shared {
			t.Errorf("per %s: %q and %q share a bucket: %v", c.per, c.first, c.second, shared)
		}
	}
}

func TestADenialTakesNothing(t *testing.T) {
	l := newLimiter(t, limits("{name: tenant, per: tenant, rate: 10/hour}", "{name: user, per: user, rate: 5/hour}"), noon)
	l.expect(check("tenant=t user=A"), 8, 5)
	l.expect(check("tenant=t user=B"), 5, 5)
	l.expect(check("tenant=t user=C"), 1, 0)
}

func TestAShadowLimitNeverDenies(t *testing.T) {
	l := newLimiter(t, limits("{name: shadow, rate: 1/hour, shadow: true}", "{name: real, rate: 3/hour}"), noon)
	l.expect(check(""), 5, 3)
}

func TestRatesOfZeroAndUnlimited(t *testing.T) {
	for keys, passes := range map[string][2]int{
		"rate: 0/s":                      {0, 0},
		"rate: 0/s, burst: 3":            {3, 0},
		"algorithm: concurrency, max: 0": {0, 0},
		"rate: unlimited":                {5, 5},
	} {
		l := newLimiter(t, limits("{name: a, "+keys+"}"), noon)
		l.expect(check(""), 5, passes[0])
		l.wait(bucket.Year)
		l.expect(check(""), 5, passes[1])
	}
}

func TestWhatStartsBucketsAfresh(t *testing.T) {
	for keys, remaining := range map[string]bucket.Units{
		"per: user, rate: 10/hour":                         8,
		"per: user|ip, rate: 10/hour":                      9,
		"per: user, rate: 10/hour, algorithm: sliding_log": 9,
	} {
		l := newLimiter(t, limits("{name: a, per: user, rate: 100/hour}"), noon)
		l.expect(check("user=ada"), 1, 1)
		l.policy = parse(t, limits("{name: a, "+keys+"}"))
		l.wait(time.Second)
		if got := l.decide(check("user=ada")).Limits[0].Remaining; got != remaining {
			t.Errorf("%s: %d remain, want %d", keys, got, remaining)
		}
	}
}
