package access

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// directory has one version of the tokens for each number of them.
type directory struct {
	tokens []node.Token
	now    time.Time
	stale  bool
}

func (d *directory) Tokens() []node.Token  { return d.tokens }
func (d *directory) TokensVersion() uint64 { return uint64(len(d.tokens) + 1) }
func (d *directory) Now() time.Time        { return d.now }
func (d *directory) Ready() error          { return nil }
func (d *directory) Stale() bool           { return d.stale }

func withToken(can rights.Set) (*directory, Credentials) {
	secret, now := rights.NewToken(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	token := node.Token{Hash: rights.HashOf(secret), Name: "desk", Rights: can, Limits: rights.Scope{"plan*"}, Expires: now.Add(time.Hour)}
	return &directory{tokens: []node.Token{token}, now: now}, Credentials{Token: secret}
}

func TestANamedTokenHasTheSameRightsWhateverTheFiles(t *testing.T) {
	d, desk := withToken(rights.Read)
	for files := range 8 {
		gate := &Gate{Directory: d, Loopback: files&1 != 0}
		gate.SetAdminTokens([]string{"admin"}[:files>>1&1])
		gate.SetAPITokens([]string{"api"}[:files>>2])
		for need, want := range map[Need]bool{
			{Any: rights.Read, Confines: true}: true, Nothing: true,
			{Any: rights.Read}: false, {Any: rights.Policy, Confines: true}: false, Check: false, Charge: false, Refund: false, Administer: false,
		} {
			if err := gate.Admit(need, desk); (err == nil) != want {
				t.Errorf("files %03b, need %+v: %v", files, need, err)
			}
			if gate.Admit(need, Credentials{Token: rights.NewToken()}) == nil && need != Nothing {
				t.Errorf("files %03b, need %+v: an unknown named token got in", files, need)
			}
		}
	}
}

func TestACutOffNodeGoesByWhatItKnewAndByItsClock(t *testing.T) {
	d, desk := withToken(rights.Check)
	d.stale = true
	gate := &Gate{Directory: d}
	id, err := gate.Identify(Check, desk)
	if err != nil {
		t.Fatal(err)
	}
	if err := gate.Admit(Check, Credentials{Token: rights.NewToken()}); !errors.Is(err, node.ErrUnavailable) {
		t.Errorf("a token that may be newer than its replica: %v", err)
	}
	d.now = d.now.Add(time.Hour)
	for _, err := range []error{gate.Admit(Check, desk), gate.Recheck(id)} {
		if err == nil || !strings.Contains(err.Error(), "desk expired at 2030-01-01T01:00:00Z") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAdmittingANamedTokenAllocatesNothing(t *testing.T) {
	d, desk := withToken(rights.Check)
	gate := &Gate{Directory: d}
	n := testing.AllocsPerRun(10, func() {
		id, err := gate.Identify(Check, desk)
		if err != nil || !Confinement(id.Context()).Covers("plan") || gate.Recheck(id) != nil {
			t.Fatal(err)
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}
