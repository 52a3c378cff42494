package policy_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// namedBy returns the subject that an operator's NAME=VALUE names under a limit with some `per`, and the one
// that a request with another value counts against.
func namedBy(t *testing.T, per, typed, sent string) (named, met bucket.Subject, _ error) {
	t.Helper()
	p, err := policy.Parse([]byte("limits: [{name: l, rate: 1/s, per: '" + per + "'}]"))
	if err != nil {
		t.Fatal(err)
	}
	name, value, _ := strings.Cut(typed, "=")
	if draws, _ := p.Match(&bucket.Check{Cost: 1, Attributes: []bucket.Attribute{{Name: name, Value: sent}}}, nil); draws != nil {
		met = draws[0].Subject
	}
	attributes, err := p.Literal("l", []bucket.Attribute{{Name: name, Value: value}})
	if err != nil {
		return named, met, err
	}
	d, err := p.Select("l", attributes)
	return d.Subject, met, err
}

func TestAValueThatIsOneSubjectNamesIt(t *testing.T) {
	for _, c := range [][3]string{
		{"ip /24", "ip=203.0.113.0/24", "203.0.113.77"},
		{"ip /24", "ip=203.0.113.9/24", "203.0.113.77"},
		{"ip /24", "ip=::ffff:203.0.113.0/120", "203.0.113.77"},
		{"ip", "ip=203.0.113.7/32", "203.0.113.7"},
		{"ip", "ip=2001:DB8:0::/64", "2001:db8::7"},
		{"ip /24 /56", "ip=2001:db8:0:100::/56", "2001:db8:0:1ff::7"},
		{"ip", "ip=unknown", "unknown"},
		{"user", "user=Acme, Inc.", "Acme, Inc."},
		{"user", "user=CN=ada,OU=sales", "CN=ada,OU=sales"},
		{"user", `user="ada,bob"`, "ada,bob"},
		{"user", `user="*"`, "*"},
		{"user", `user="ada"`, `"ada"`},
	} {
		if named, met, err := namedBy(t, c[0], c[1], c[2]); named != met || err != nil {
			t.Errorf("per %s: %s does not name the bucket of %s: %v", c[0], c[1], c[2], err)
		}
	}
}

func TestAValueThatIsManySubjectsIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"ip", "ip=203.0.113.0/24", `counts single addresses. To cover them all, give the limit a variant in the policy; this one blocks: variants: [{name: blocked, match: {ip: "203.0.113.0/24"}, rate: 0/s}]`},
		{"user|ip", "ip=203.0.113.0/24", "counts single addresses"},
		{"ip", "ip=2001:db8::/48", "is many subjects"},
		{"ip /24", "ip=203.0.0.0/16", "is many subjects"},
		{"ip /24", "ip=203.0.113.128/25", "so give 203.0.113.0/24"},
		{"ip", "ip=203.0.113.*", "is not one address"},
		{"ip", "ip=203.0.113.1-203.0.113.9", "is not one address"},
		{"ip", "ip=203.0.113.1, 203.0.113.2", "is not one address"},
		{"ip", "ip=203.0.113.256", "is not one address"},
		{"user", "user=bot-*", `match: {user: "bot-*"}`},
		{"path", "path=/api/*", "is a pattern"},
		{"path", "path=/login, /signup", "is a list"},
		{"user", "user=ada,bob", "is a list"},
		{"user", "user=[ada, bob]", "is a list"},
	} {
		if _, _, err := namedBy(t, c[0], c[1], ""); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("per %s: %s got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestTheAdviceForANetworkBlocksIt(t *testing.T) {
	_, _, refusal := namedBy(t, "ip", "ip=203.0.113.0/24", "")
	_, variants, _ := strings.Cut(refusal.Error(), "this one blocks: ")
	p, err := policy.Parse([]byte("limits: [{name: l, rate: 1/s, per: ip, " + variants + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	d, err := p.Select("l", []bucket.Attribute{{Name: "ip", Value: "203.0.113.77"}})
	if err != nil || d.Rule.Capacity != 0 {
		t.Errorf("an address in the network gets %+v, %v", d.Rule, err)
	}
}
