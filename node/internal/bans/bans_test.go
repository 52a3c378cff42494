package bans_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/bans"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/paging"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/route"
)

// login returns a policy of two checks a second, with some more keys.
func login(keys string) string {
	return "limits:\n  - {name: login, per: user, rate: 2/s, algorithm: sliding_log, ban: {for: 10s, factor: 2, max: 30s, forget: 1m}" + keys + "}\n"
}

func service(n *rig.Node) *bans.Service { return &bans.Service{Replica: n.Replica, Router: n.Router} }

func decide(t *testing.T, n *rig.Node, ask route.Ask, c *bucket.Check) (d bucket.Decision) {
	t.Helper()
	rig.Must(t, n.Router.Decide(t.Context(), ask, c, &d))
	return d
}

// offend has a user run into the limit, and returns the denial.
func offend(t *testing.T, n *rig.Node, user string) bucket.Decision {
	t.Helper()
	rig.Equal(t, "passed before the ban", n.Passes(user, 2), 2)
	d := n.Check(user)
	rig.Equal(t, "reason", d.Reason, bucket.Banned)
	return d
}

func TestBansGrowAndAreForgotten(t *testing.T) {
	rig.Run(t, login(", charge: always, status: 403"), func(t *testing.T, n *rig.Node) {
		for _, length := range []time.Duration{10 * time.Second, 20 * time.Second, 30 * time.Second, 30 * time.Second} {
			d := offend(t, n, "ada")
			rig.Equal(t, "length", d.RetryAfter, length)
			rig.Equal(t, "status", d.Status, bucket.StatusForbidden)
			rig.Equal(t, "began", d.Limits[0].BanBegan, true)
			time.Sleep(length - time.Millisecond)
			rig.Equal(t, "passed at its very end", n.Passes("ada", 20), 0)
			d = n.Check("ada")
			rig.Equal(t, "left", d.RetryAfter, time.Millisecond)
			rig.Equal(t, "began again", d.Limits[0].BanBegan, false)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute - time.Millisecond)
		rig.Equal(t, "just before it is forgotten", offend(t, n, "ada").RetryAfter, 30*time.Second)
		time.Sleep(30*time.Second + time.Minute)
		rig.Equal(t, "once it is", offend(t, n, "ada").RetryAfter, 10*time.Second)

		time.Sleep(10*time.Second + time.Minute)
		key, _ := n.Replica.Select("login", rig.User("ada"))
		n.Log.Machine.Sweep(key.Subject.Partition(), n.Replica.Time())
		rig.Equal(t, "has a record when all is forgotten", n.Log.Machine.Shard(key.Subject.Partition()).Has(key.Key()), false)
	})
}

func TestRetryAfterWaitsForTheBucketToo(t *testing.T) {
	rig.Run(t, "limits: [{name: login, per: user, rate: 2/minute, algorithm: sliding_log, ban: 10s}]", func(t *testing.T, n *rig.Node) {
		rig.Equal(t, "retry after", offend(t, n, "ada").RetryAfter, time.Minute)
		time.Sleep(time.Minute)
		rig.Equal(t, "allowed", n.Check("ada").Allowed, true)
	})
}

func TestOnlyFailuresAreCharged(t *testing.T) {
	rig.Run(t, login(""), func(t *testing.T, n *rig.Node) {
		ask := &bucket.Check{Attributes: rig.User("ada")}
		for range 2 {
			rig.Equal(t, "may try", decide(t, n, route.Ask{Kind: op.Check}, ask).Allowed, true)
			decide(t, n, route.Ask{Kind: op.Spend}, rig.CheckOf("ada"))
		}
		rig.Equal(t, "a look", decide(t, n, route.Ask{Kind: op.Peek}, ask).Reason, bucket.Exhausted)
		rig.Equal(t, "a third try", decide(t, n, route.Ask{Kind: op.Check}, ask).Reason, bucket.Banned)
		time.Sleep(5 * time.Second)
		rig.Equal(t, "a look once it has refilled", decide(t, n, route.Ask{Kind: op.Peek}, ask).Reason, bucket.Banned)
	})
}

func TestDenialsThatBeginNoBan(t *testing.T) {
	for name, c := range map[string]struct {
		keys string
		deny func(*testing.T, *rig.Node) bucket.Decision
	}{
		"a shadow": {", shadow: true", func(_ *testing.T, n *rig.Node) bucket.Decision { n.Passes("ada", 2); return n.Check("ada") }},
		"a lease": {"", func(_ *testing.T, n *rig.Node) bucket.Decision {
			n.CutOff()
			defer n.Reconnect()
			n.Passes("ada", 2)
			return n.Check("ada")
		}},
		"too large": {"", func(t *testing.T, n *rig.Node) bucket.Decision {
			return decide(t, n, route.Ask{Kind: op.Check}, &bucket.Check{Attributes: rig.User("ada"), Cost: 3})
		}},
		"open reservations": {", unit: failures", func(t *testing.T, n *rig.Node) bucket.Decision {
			c := &bucket.Check{Attributes: rig.User("ada"), Cost: 1, Units: []bucket.Amount{{Unit: "failures", Units: 2}}}
			decide(t, n, route.Ask{Kind: op.Check, TTL: time.Second}, c)
			return decide(t, n, route.Ask{Kind: op.Check, TTL: time.Second}, c)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, login(c.keys), func(t *testing.T, n *rig.Node) {
				outcome := c.deny(t, n).Limits[0]
				rig.Equal(t, "allowed", outcome.Allowed, false)
				rig.Equal(t, "banned", outcome.Banned, false)
				time.Sleep(3 * time.Second)
				rig.Equal(t, "allowed once it has refilled", n.Check("ada").Limits[0].Allowed, true)
			})
		})
	}
}

func TestNobodyHearsOfABanThatIsNotCommitted(t *testing.T) {
	rig.Run(t, login(""), func(t *testing.T, n *rig.Node) {
		n.Passes("ada", 2)
		n.Log.Fail(rig.Lost)
		for range 3 {
			d := n.Check("ada")
			rig.Equal(t, "degraded", d.Degraded, true)
			rig.Equal(t, "banned", d.Reason == bucket.Banned, false)
		}
	})
}

func TestABanHoldsOnANodeThatIsCutOff(t *testing.T) {
	for _, row := range []string{"lease", "deny", "allow"} {
		t.Run(row, func(t *testing.T) {
			rig.Run(t, login(", on_partition: "+row), func(t *testing.T, n *rig.Node) {
				began := time.Now()
				offend(t, n, "ada")
				n.CutOff()
				d := n.Check("ada")
				rig.Equal(t, "degraded", d.Degraded, true)
				rig.Equal(t, "reason", d.Reason, bucket.Banned)
				rig.Equal(t, "retry after", d.RetryAfter, 10*time.Second-time.Since(began))
				time.Sleep(d.RetryAfter)
				rig.Equal(t, "allowed afterwards", n.Check("ada").Allowed, row != "deny")
			})
		})
	}
}

func TestALiftForgivesEverything(t *testing.T) {
	rig.Run(t, login(""), func(t *testing.T, n *rig.Node) {
		subject := offend(t, n, "ada").Limits[0].Subject
		for attempt := range 2 {
			lifted, err := service(n).Lift(t.Context(), "login", subject, "ticket")
			rig.Must(t, err)
			rig.Equal(t, "lifted", lifted, attempt == 0)
		}
		rig.Equal(t, "passed", n.Passes("ada", 2), 2)
		_, err := service(n).Lift(t.Context(), "login", subject, "")
		rig.Must(t, err) // Without a ban, it gives nothing back.
		rig.Equal(t, "the next ban is a first one", n.Check("ada").RetryAfter, 10*time.Second)

		_, err = service(n).Lift(t.Context(), "logon", subject, "")
		rig.Invalid(t, err, "limit")
		n.SetPolicy(login(", shadow: true"))
		_, err = service(n).Lift(t.Context(), "login", subject, "")
		rig.Invalid(t, err, "limit")
	})
}

func TestTheListIsPagedAndKeepsNoSecret(t *testing.T) {
	rig.Run(t, "limits: [{name: api, per: [user, api_key], rate: 1/s, ban: 10s}]", func(t *testing.T, n *rig.Node) {
		attributes := func(i int) []bucket.Attribute {
			return append(rig.User(fmt.Sprint("u\x1b", i)), bucket.Attribute{Name: "api_key", Value: strings.Repeat("secret", 8)})
		}
		for i := range 10 {
			decide(t, n, route.Ask{Kind: op.Check}, &bucket.Check{Attributes: attributes(i / 2), Cost: 1})
		}
		s, seen := service(n), map[string]bool{}
		for q, more := (paging.Query{Size: 2}), true; more; {
			var page []bans.Info
			page, more = s.Page(q, nil)
			for _, ban := range page {
				rig.Equal(t, "listed twice", seen[ban.Whose], false)
				seen[ban.Whose], q.After = true, paging.Position{Limit: ban.Limit, Subject: ban.Subject}
			}
		}
		rig.Equal(t, "listed", len(seen), 5)
		rig.Equal(t, "counted", s.Count()["api"], 5)
		one, _ := s.Page(paging.Query{}, attributes(3))
		if len(one) != 1 || one[0].Whose != "api_key=**** user=u\uFFFD3" {
			t.Errorf("one subject's bans are %+v", one)
		}
		time.Sleep(10 * time.Second)
		rig.Equal(t, "counted once they have ended", s.Count()["api"], 0)
	})
}
