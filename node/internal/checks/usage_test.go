package checks_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func billed(keys string) string {
	return "limits: [{name: l, per: user, usage: {keep: 9d}, " + keys + "}]"
}

// logged returns the usage of user "ada" that the log has now.
func logged(n *rig.Node) (sum usage.Counts) {
	for _, row := range n.Log.Machine.Usage(usage.Query{Limit: "l", Attributes: rig.User("ada"), Size: 100}).Rows {
		sum = sum.Plus(row.Counts)
	}
	return sum
}

// bill returns it once all has been logged.
func bill(n *rig.Node) usage.Counts {
	time.Sleep(2 * time.Second)
	return logged(n)
}

func TestEveryKindOfLimitCountsUsage(t *testing.T) {
	for keys, want := range map[string]usage.Counts{
		"rate: 3/day":                             {Used: 3, Denied: 2},
		"rate: 3/day, algorithm: leaky_bucket":    {Used: 3, Denied: 2},
		"rate: 3/day, algorithm: fixed_window":    {Used: 3, Denied: 2},
		"rate: 3/day, algorithm: sliding_window":  {Used: 3, Denied: 2},
		"rate: 3/day, algorithm: sliding_log":     {Used: 3, Denied: 2},
		"rate: 3/day, algorithm: anchored_window": {Used: 3, Denied: 2},
		"max: 3, algorithm: concurrency":          {Used: 5},
		"rate: 100000/s, cost: 2":                 {Used: 10},
		"rate: unlimited":                         {Used: 5},
		"rate: 3/day, shadow: true":               {Used: 5},
		"rate: 3/day, charge: always":             {Used: 5, Denied: 2},
		"rate: 0/s":                               {Denied: 5},
	} {
		rig.Run(t, billed(keys), func(t *testing.T, n *rig.Node) {
			rig.Must(t, service(n).Peek(t.Context(), rig.CheckOf("ada"), new(bucket.Decision)))
			n.Passes("ada", 5)
			rig.Equal(t, keys, bill(n), want)
		})
	}
}

func TestSettlementsAndChargesCountOnce(t *testing.T) {
	for _, keys := range []string{"rate: 1000/day", "rate: unlimited", "rate: 1000/day, variants: [{name: big, match: {user: ada}, rate: unlimited}]"} {
		rig.Run(t, billed("unit: tokens, "+keys), func(t *testing.T, n *rig.Node) {
			s, check := service(n), rig.CheckOf("ada")
			var settled, forgotten bucket.Decision
			check.Units = tokens("tokens", 100)
			rig.Must(t, s.Reserve(t.Context(), check, time.Minute, &settled))
			rig.Must(t, s.Reserve(t.Context(), check, time.Minute, &forgotten))
			rig.Equal(t, keys+": held", bill(n), usage.Counts{})
			for _, first := range []bool{true, false} {
				amended, err := s.Settle(t.Context(), settled.Reservation, tokens("tokens", 30))
				rig.Must(t, err)
				rig.Equal(t, keys+": changed", amended.Changed, first)
			}
			rig.Equal(t, keys+": settled", logged(n), usage.Counts{Used: 30})

			for range 2 {
				for id, amount := range map[string]bucket.Units{"charge": 12, "refund": -2} {
					check.ChargeID, check.Units = id, tokens("tokens", amount)
					rig.Must(t, s.Charge(t.Context(), check, new(bucket.Decision)))
				}
			}
			time.Sleep(time.Minute)
			late, err := s.Settle(t.Context(), forgotten.Reservation, tokens("tokens", 1))
			rig.Must(t, err)
			rig.Equal(t, keys+": expired", late.Expired, true)
			rig.Equal(t, keys, bill(n), usage.Counts{Used: 40, Unconfirmed: 100})
		})
	}
}

func TestARefundOnAnUnlimitedPlanIsAudited(t *testing.T) {
	rig.Run(t, billed("rate: unlimited"), func(t *testing.T, n *rig.Node) {
		rig.Must(t, service(n).Charge(t.Context(), &bucket.Check{Attributes: rig.User("ada"), Cost: -5}, new(bucket.Decision)))
		rig.Equal(t, "usage", logged(n), usage.Counts{Used: -5})
		trail, err := json.Marshal(n.Log.Machine.Trail())
		rig.Must(t, err)
		rig.Equal(t, "audited", strings.Contains(string(trail), "amount 5"), true)
	})
}

func TestABlockCountsWhatItsHolderSaysItUsed(t *testing.T) {
	rig.Run(t, billed("rate: 100000/s"), func(t *testing.T, n *rig.Node) {
		s := service(n)
		_, token, err := s.TakeBlock(t.Context(), rig.CheckOf("ada"), 50, new(bucket.Decision))
		rig.Must(t, err)
		rig.Must(t, s.ReturnBlock(t.Context(), token, 20))
		rig.Must(t, s.ReturnBlock(t.Context(), token, 20))
		_, _, err = s.TakeBlock(t.Context(), rig.CheckOf("ada"), 70, new(bucket.Decision))
		rig.Must(t, err)
		rig.Equal(t, "usage", bill(n), usage.Counts{Used: 20, Unconfirmed: 70})
	})
}

func TestCreditIsAPartOfWhatWasUsed(t *testing.T) {
	rig.Run(t, billed("rate: 10/day, algorithm: fixed_window, unit: tokens"), func(t *testing.T, n *rig.Node) {
		s, check := service(n), rig.CheckOf("ada")
		draw, err := n.Replica.Select("l", check.Attributes)
		rig.Must(t, err)
		done := make(op.Signal, 1)
		grant := op.Request{Kind: op.Grant, Patience: time.Second, Draws: []op.Draw{op.DrawOf(&draw)}, Credit: bucket.Credit{ID: 1, Left: 90, Expires: bucket.Never}}
		n.Owner.Do(&op.Op{Request: grant, Sink: done}, n.Replica.Now())
		<-done

		var d bucket.Decision
		check.Units = tokens("tokens", 14)
		rig.Must(t, s.Check(t.Context(), check, &d))
		rig.Equal(t, "after a check", logged(n), usage.Counts{Used: 14, FromCredit: 4})
		rig.Must(t, s.Reserve(t.Context(), check, time.Minute, &d))
		_, err = s.Settle(t.Context(), d.Reservation, tokens("tokens", 6))
		rig.Must(t, err)
		rig.Equal(t, "after a settlement", logged(n), usage.Counts{Used: 20, FromCredit: 10})

		n.CutOff()
		rig.Must(t, s.Charge(t.Context(), check, &d))
		n.Reconnect()
		rig.Equal(t, "after a lease", bill(n), usage.Counts{Used: 34, FromCredit: 24})
	})
}

func TestTheLogLacksAtMostAnAllowanceOrTwoSecondsOfUse(t *testing.T) {
	for keys, most := range map[string]bucket.Units{
		"rate: 1000/s, allowance: 0": 0, "rate: 1000/s, allowance: 5": 5, "rate: unlimited, allowance: 5": 5, "rate: 1000/s, allowance: 900": 200,
	} {
		rig.Run(t, billed("on_partition: deny, "+keys), func(t *testing.T, n *rig.Node) {
			var answered bucket.Units
			for i := range 800 {
				if i == 490 {
					n.Log.Fail(rig.Lost)
				}
				if d := n.Check("ada"); d.Allowed && !d.Degraded {
					answered++
				}
				if lacks := answered - logged(n).Used; lacks > most {
					t.Fatalf("%s: the log lacks %d of %d", keys, lacks, answered)
				}
				time.Sleep(11 * time.Millisecond) // The bucket refills after each check.
			}
		})
	}
}

func TestACheckWhoseCommitFailedCountsOnlyIfItPassed(t *testing.T) {
	for _, fault := range []rig.Fault{rig.Lost, rig.Unanswered} {
		for onPartition, want := range map[string]usage.Counts{"lease": {Used: 8}, "deny": {Used: 7, Denied: 1}} {
			rig.Run(t, billed("rate: 1000/day, allowance: 0, on_partition: "+onPartition), func(t *testing.T, n *rig.Node) {
				n.Passes("ada", 7)
				n.Log.Fail(fault)
				rig.Equal(t, "degraded", n.Check("ada").Degraded, true)
				n.Reconnect()
				rig.Equal(t, onPartition, bill(n), want)
			})
		}
	}
}

func TestALeaseCountsWhatHasLongSinceRefilled(t *testing.T) {
	for _, keys := range []string{"rate: 100/s", "rate: unlimited", "rate: 1/s, on_partition: allow"} {
		rig.Run(t, billed(keys), func(t *testing.T, n *rig.Node) {
			n.CutOff()
			rig.Equal(t, "passed", n.Passes("ada", 20), 20)
			time.Sleep(time.Minute)
			n.Leases.Sweep()
			n.Reconnect()
			rig.Equal(t, keys, bill(n), usage.Counts{Used: 20})
			rig.Equal(t, "owing", n.Leases.Owing(), false)
		})
	}
}

func TestUsageAllocatesNothingForASubjectThatItHasSeen(t *testing.T) {
	rig.Run(t, billed("rate: 100000/s"), func(t *testing.T, n *rig.Node) {
		s, check := service(n), rig.CheckOf("ada")
		draws, err := n.Replica.Policy().Match(check, nil)
		rig.Must(t, err)
		var d bucket.Decision
		forwarded := op.Request{Draws: []op.Draw{op.DrawOf(&draws[0])}}
		// The least of several: under the race detector a sync.Pool drops some of what it is given.
		least := 1.0
		for range 100 {
			least = min(least, testing.AllocsPerRun(1, func() {
				rig.Must(t, s.Check(t.Context(), check, &d))
				forwarded.PackValues(op.Source{Policy: n.Replica.Policy(), Check: check})
			}))
		}
		rig.Equal(t, "allocations", least, 0)
	})
}
