package promise_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/promise"
)

var start = bucket.At(time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func units(word string) bucket.Units { return bucket.Units(must(strconv.Atoi(word))) }

func ruleOf(keys []string) *bucket.Rule {
	return must(policy.Parse([]byte("limits: [{name: l, " + strings.Join(keys, " ") + "}]"))).Limits[0].Rules[0]
}

// owner is one bucket in its owner's memory, and in the log.
type owner struct {
	rule    *bucket.Rule
	elapsed time.Duration
	ledger  promise.Ledger

	memory, sent, logged bucket.Bucket
	covered              bucket.Units
}

func (o *owner) do(t *testing.T, verb string, args []string) string {
	now := start.Add(o.elapsed)
	switch verb {
	case "limit":
		o.rule = ruleOf(args)
	case "wait":
		o.elapsed += must(time.ParseDuration(args[0]))
	case "grant":
		must(o.memory.Grant(bucket.Credit{ID: 1, Left: units(args[0]), Expires: bucket.Never}))
	case "check":
		return o.take(units(args[0]), units(args[0]), bucket.Act{})
	case "reserve":
		return o.take(units(args[0]), units(args[0]), bucket.Act{Hold: bucket.HoldIDStep, ReserveUntil: now.Add(time.Minute)})
	case "charge":
		return o.take(0, units(args[0]), bucket.Act{})
	case "send":
		o.ledger, o.covered = o.ledger.Sent(0)
		o.sent = o.memory.Clone()
	case "committed":
		o.ledger, o.logged = o.ledger.Committed(o.covered), o.sent
	case "failed":
		o.ledger = o.ledger.Failed().MadeDue()
	case "crash":
		o.logged.Lose(o.rule, now, o.rule.Allowance())
		o.memory, o.ledger = o.logged.Clone(), promise.Ledger{}
	case "left":
		o.memory.Advance(o.rule, now)
		return fmt.Sprint(o.memory.Available(o.rule))
	default:
		t.Fatalf("no such verb: %s", verb)
	}
	return ""
}

func (o *owner) take(need, cost bucket.Units, act bucket.Act) string {
	cells := []bucket.Cell{{Draw: bucket.Draw{Rule: o.rule, Need: need, Cost: cost}, Bucket: o.memory}}
	c := &cells[0]
	c.Bucket.Advance(o.rule, start.Add(o.elapsed))
	if c.Bucket.Refilled(o.rule) {
		o.ledger = o.ledger.Refilled()
	}
	if !bucket.Judge(cells) {
		return "denied"
	}
	waits, due := o.ledger.NeedsCommit(c, &act), o.ledger.WantsRecord(c, cost, &act)
	o.ledger = o.ledger.Took(cost, waits)
	bucket.Apply(cells, true, &act)
	o.memory = c.Bucket
	if due {
		o.ledger = o.ledger.MadeDue()
	}
	switch {
	case waits:
		return "waits for a commit"
	case due:
		return "admitted, and a record is due"
	}
	return "admitted"
}

// termStage is an owner's clocks, its term and one partition, and the leader's clock.
type termStage struct {
	now, renewal promise.Reading
	// deciding is the term that a decision began under.
	term, deciding promise.Term
	tenure         promise.Tenure
	// silence is how long the leader has seen no renewal. It sees each the moment it is sent,
	// and its clock runs 1% fast: both are the worst for the owner.
	silence time.Duration
}

func newTermStage() *termStage { return &termStage{now: promise.Reading{Wall: start}} }

func (s *termStage) do(t *testing.T, verb string, args []string) string {
	switch verb {
	case "renew":
		s.renewal, s.silence = s.now, 0
	case "accepted":
		s.term = promise.TermFrom(s.renewal)
	case "wait":
		s.wait(must(time.ParseDuration(args[0])), strings.Join(args[1:], " "))
	case "step":
		s.now.Wall = s.now.Wall.Add(must(time.ParseDuration(args[0])))
	case "begin":
		s.deciding = s.term
		return map[bool]string{true: "may decide", false: "no term"}[s.deciding.Covers(s.now)]
	case "answer":
		return map[bool]string{true: "counts", false: "thrown away"}[s.deciding.Covers(s.now)]
	case "leader":
		return map[bool]string{true: "may end the term", false: "waits"}[s.silence >= state.EndAfter]
	case "view":
		var isNew bool
		s.tenure, isNew = s.tenure.Following(args[0] == "mine", state.Epoch(units(args[1])))
		return map[bool]string{true: "forgets its buckets"}[isNew]
	case "stop":
		s.tenure.Phase = promise.Stopped
	case "serves":
		return fmt.Sprint(s.tenure.Serves(state.Epoch(units(args[0]))))
	default:
		t.Fatalf("no such verb: %s", verb)
	}
	return ""
}

func (s *termStage) wait(d time.Duration, frozen string) {
	s.silence += d + d/100
	if frozen != "with the wall clock frozen" {
		s.now.Wall = s.now.Wall.Add(d)
	}
	if frozen != "with the monotonic clock frozen" {
		s.now.Mono += d
	}
}

// member is one subject's lease on the first member of a region, and that member's replica.
type member struct {
	rule     *bucket.Rule
	elapsed  time.Duration
	standing promise.Membership
	replica  bucket.Bucket
	lease    promise.Lease
}

func (m *member) do(t *testing.T, verb string, args []string) string {
	switch now := start.Add(m.elapsed); verb {
	case "limit":
		m.rule = ruleOf(args)
	case "members":
		m.standing.Self, m.standing.Members = "a", make([]state.Member, units(args[0]))
		m.standing.Members[0].ID = "a"
	case "regions":
		m.standing.Shared, m.standing.Region = true, "here"
		for _, name := range args {
			m.standing.Regions = append(m.standing.Regions, bucket.Region(name))
		}
	case "logged":
		m.replica.Advance(m.rule, now)
		m.replica.Charge(m.rule, units(args[0]))
	case "emptied":
		m.lease = promise.Lease{EmptiedAt: now}
	case "wait":
		m.elapsed += must(time.ParseDuration(args[0]))
	case "outage":
		m.standing.Halvings = promise.Halvings(must(time.ParseDuration(args[0])), 15*time.Minute)
	case "flood":
		return m.flood(now)
	default:
		t.Fatalf("no such verb: %s", verb)
	}
	return ""
}

// flood checks until it is denied, and says how many passed and what the denial was.
func (m *member) flood(now bucket.Instant) string {
	share, has := m.standing.Share()
	for passed := 0; ; passed++ {
		known := bucket.Cell{Draw: bucket.Draw{Rule: m.rule, Need: 1, Cost: 1}, Bucket: m.replica}
		known.Bucket.Advance(m.rule, now)
		known.Judge()
		cells := []bucket.Cell{m.lease.Judge(&known, share, now, has)}
		if cells[0].Verdict.Reason != bucket.Fits {
			var d bucket.Decision
			d.Combine([]bucket.Draw{known.Draw}, []bucket.Verdict{cells[0].Verdict})
			return fmt.Sprintf("%d pass, then %d %s", passed, d.Status, d.Reason)
		}
		bucket.Apply(cells, true, &bucket.Act{})
		m.lease.Used, m.lease.Bucket, m.lease.Share = true, cells[0].Bucket, share
	}
}

// poll is votes, one to a line: what is asked, and then each owner's ballot.
type poll struct{}

var (
	asks = map[string]promise.Vote{
		"check": {}, "refund": {NeedsOwners: true}, "charge-with-id": {NeedsOwners: true, Repeatable: true},
	}
	ballots = map[string]promise.Ballot{
		"yes": {Outcome: op.Done, Passed: true}, "no": {Outcome: op.Done},
		"moving": {Outcome: op.Moving, WorthRetrying: true}, "unreachable": {Outcome: op.NoOwner},
		"unknown": {Outcome: op.Unknown}, "unknown-but-moved": {Outcome: op.Unknown, WorthRetrying: true},
		"overloaded": {Outcome: op.Overloaded}, "refused": {Outcome: op.Refused},
	}
)

func (poll) do(t *testing.T, verb string, args []string) string {
	if verb == "holds" {
		return fmt.Sprint(promise.NeedsHolds(int(units(args[0])), slices.Contains(args, "denied")))
	}
	vote, known := asks[verb]
	for _, word := range args {
		ballot, ok := ballots[word]
		known = known && ok
		vote = vote.With(ballot)
	}
	if !known {
		t.Fatalf("no such vote: %s %v", verb, args)
	}
	step, failure := vote.Result()
	result := [...]string{"admit", "deny", "ask leases", "try again", "fail"}[step] + [...]string{"", ": overloaded", ": refused", ": no owner"}[failure]
	if step == promise.AskLeases && vote.Denied {
		result += ", which take nothing"
	}
	return result
}
