// Package history checks the answers that clients got against Varco's promise.
//
// It imports nothing of Varco and has its own model of each algorithm. It sees
// only what an outsider could write down: each call and its answer, and what was
// done to the cluster meanwhile. An answer was decided at some unknown moment
// between its call and its return, so every doubt goes to the cluster: a
// violation is one under every order of events, and a history that passes might
// still hide one that needs luck to see.
//
// Times are durations since History.Start, on one true clock. The work grows
// with the square of the number of admissions to one bucket.
package history

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Forever is the end of what never ended.
const Forever time.Duration = math.MaxInt64 / 4

// History is everything that is known of one run.
type History struct {
	// Start places the edges of windows.
	Start  time.Time
	Limits []Limit
	Ops    []Op
	Events []Event
	// Restores are in order, and each was saved after the one before it had ended.
	Restores  []Restore
	StepsBack []StepBack
	// Exports and Warnings are of the limits that have Usage and Notify.
	Exports  []Export
	Warnings []Warning
	// Members is how many the region had at the start.
	Members int
	// Regions, if there are several, has the size of each. Those do not change.
	Regions map[string]int

	// Skew is the most that a clock which decided was ahead of the true one, or
	// behind it, apart from StepsBack.
	Skew time.Duration
	// Recovery is how soon after a fault ends the cluster must be exact again.
	Recovery time.Duration
	// Lag is how long a message or a commit may take when there is no fault.
	Lag time.Duration
	// Transit is the least that a message takes. A degraded answer that came
	// sooner cannot have been counted by an owner as well.
	Transit time.Duration
	// Prompt is the most that a call takes when nothing gets in its way. One that
	// took longer during a fault may have been tried, and counted, more than once.
	Prompt time.Duration
	// Deadline, if set, is how soon every call must be answered, without an
	// error, unless its own node crashed or paused.
	Deadline time.Duration
	// Crowded says that subjects may have shared overflow buckets, which can
	// deny anyone. Only the upper bounds are checked then.
	Crowded bool

	// overtaken has the calls that a restore undid before their nodes had reported their denials.
	overtaken []Op
}

// Verb is what a call asks for.
type Verb uint8

// The verbs.
const (
	Check Verb = iota
	Reserve
	Settle
	Extend
	// Charge takes units whether or not they are there. Negative units are a refund.
	Charge
	// The rest are an operator's. Each has one draw, which names the bucket.
	Grant
	Reset
	SetOverride
	DeleteOverride
	// Revoke ends the grant that has its ID.
	Revoke
	// Lift is a Reset if the subject is banned, and otherwise Unchanged.
	Lift
)

func (v Verb) String() string {
	return [...]string{"check", "reserve", "settle", "extend", "charge", "grant", "reset", "set override", "delete override", "revoke", "lift"}[v]
}

// Answer is how a call ended.
type Answer uint8

// The answers. Failed is an error or no answer at all: the outcome is unknown.
const (
	Failed Answer = iota
	Allowed
	Exhausted
	Partitioned
	TooLarge
	Changed   // a settle, an extend or an operator's call took effect
	Unchanged // it was late or repeated
	Banned
)

func (a Answer) String() string {
	return [...]string{"failed", "allowed", "exhausted", "partitioned", "too_large", "changed", "unchanged", "banned"}[a]
}

// Op is one call and its answer. Each check of a batch is an Op.
type Op struct {
	Verb Verb
	// Node names the process that was called. One that restarts takes a new name.
	Node, Region string
	Call, Return time.Duration
	// Draws has every limit that a check, a charge or a reservation met. For a settle
	// it has what was used; a limit left out is charged as held.
	Draws []Draw
	// Outside has the limits that a confined call met, and that its token's patterns do not cover.
	// They are not in Draws: the call must not charge them, be denied by them, or show them.
	Outside []Draw
	// Reservation ties a settle or an extend to the Reserve that returned it.
	Reservation string
	TTL         time.Duration
	// ID is the same for each attempt at one grant or charge, which then counts once.
	ID string
	// Override is what SetOverride sets.
	Override Override
	// Only confines a DeleteOverride to one layer.
	Only Layer
	// Expires ends an override or a grant. Zero is never.
	Expires time.Duration
	// Shed says that the node was overloaded, and left this check to on_partition. Its answer may
	// be degraded while all is well, and is under the bound of any other degraded answer.
	Shed bool
	// Wait is how long a check or a reservation may wait for its turn. It is the same throughout a batch.
	Wait time.Duration

	Answer            Answer
	Degraded          bool
	RetryAfter, Delay time.Duration
	// Waited is how long the answer says that it did wait.
	Waited time.Duration
	// Queued says that the answer gave other waiters as its cause.
	Queued bool
	// Blocked says that the answer gave a block as its cause.
	Blocked bool
	// Error is shown in a violation, for a call that Failed.
	Error string

	// arrived is Call, before that was narrowed to the last try of a wait.
	arrived time.Duration
	// doubtful says that a restore may have undone the call, or changed its rules.
	doubtful bool
	// misread is how far off a node may have taken Expires to be, as the clocks stepped.
	misread time.Duration
}

// Draw is what a call asked of one bucket.
type Draw struct {
	Limit string
	// Subject is the same for two draws only if they are sure to share an owner.
	Subject string
	Units   int64
	// Counts is set under a rule with prices. Units is then the amount that the answer gave, if any.
	Counts *Counts
	// Denied says that the answer listed this limit as not allowed.
	Denied bool
	// Banned says that it was for a ban.
	Banned bool
	// Tenant and Priority are the call's, and OverShare says that a fair limit denied it for its share.
	Tenant    string
	Priority  int
	OverShare bool
	// Shown says that the answer listed it at all. It is read only in Outside.
	Shown bool
	// Variant names the one that the call's attributes fit, if any.
	Variant string
}

func (o *Op) String() string {
	text := fmt.Sprintf("%v on %s from %v to %v %v: %v", o.Verb, o.Node, o.Call, o.Return, o.Draws, o.Answer)
	if o.Verb == SetOverride {
		text += fmt.Sprintf(", %+v", o.Override)
	}
	if o.Expires != 0 {
		text += fmt.Sprintf(", expires at %v", o.Expires)
	}
	if o.ID != "" {
		text += ", id " + o.ID
	}
	if len(o.Outside) > 0 {
		text += fmt.Sprintf(", confined away from %v", o.Outside)
	}
	if o.Wait > 0 {
		text += fmt.Sprintf(", waited %v of %v", o.Waited, o.Wait)
	}
	if o.Shed {
		text += ", shed"
	}
	if o.Degraded {
		text += ", degraded"
	}
	if o.Error != "" {
		text += " (" + o.Error + ")"
	}
	return text
}

// spansOwners reports whether o's draws may have had different owners. If such
// an answer is degraded, it does not say which of them was out of reach.
func (o *Op) spansOwners() bool {
	if o.Shed { // It asks none.
		return false
	}
	for _, d := range o.Draws {
		if d.Subject != o.Draws[0].Subject {
			return true
		}
	}
	return false
}

// needsOwner reports whether o fails without an owner, where other calls get a
// degraded answer.
func (o *Op) needsOwner() bool {
	if o.Verb == Charge {
		return o.ID != "" || slices.ContainsFunc(o.Draws, func(d Draw) bool { return d.Units < 0 })
	}
	return o.Verb == Extend || o.Verb >= Grant
}

// EventKind is what was done to the cluster.
type EventKind uint8

// The kinds. The first four are faults: from their start until Recovery after
// their end, answers may be degraded.
const (
	// Crash ends Node at From. It lasts as long as it leaves no majority.
	Crash EventKind = iota
	// Pause freezes Node.
	Pause
	// Fault is any other: a split, a bad link, disk or clock.
	Fault
	// Divide is a fault of the links between regions, which nothing within one may notice.
	Divide
	// Loss is one node lost, at any time in the faults around From. Each costs a
	// subject at most one allowance.
	Loss
	// Join adds a member, by Until.
	Join
	// Leave takes a member away, no sooner than From.
	Leave
	// Stop ends Node as planned.
	Stop
	// StartCutOff says that Node started at From and reached nobody before Until.
	StartCutOff
	// Move gives limits other homes, as planned.
	Move
	// Takeover moves limits by force at Until, starting from copies that were current at From.
	Takeover
	// Deposed is the time in which the region Node may not know of a takeover.
	Deposed
	// Homeless is the time in which limits may be without their homes, or their counts
	// not yet added up again. Each region then counts by itself.
	Homeless
)

// Event is one thing that was done to the cluster.
type Event struct {
	Kind EventKind
	Node string
	// Until is taken as From if it is earlier.
	From, Until time.Duration
}

// Promise is one part of what Varco promises.
type Promise string

// The parts.
const (
	WithinLimit   Promise = "owners admit no more than the limit"
	WithinLease   Promise = "a node admits no more than its lease"
	WithinBound   Promise = "the region admits no more than the limit and its leases"
	WithinRegion  Promise = "a region admits no more than its lease"
	StaysSpent    Promise = "a lease starts from what was left"
	EvenlySpaced  Promise = "a leaky bucket's delays space admissions evenly"
	NothingLost   Promise = "a subject loses no more than one allowance per lost node"
	FollowsPolicy Promise = "without an owner, a limit does what on_partition says"
	ExactWhenWell Promise = "without a fault, every answer is an owner's"
	AnswersInTime Promise = "a live node answers in time"
	StaysBlocked  Promise = "a subject that is blocked is denied"
	StaysBanned   Promise = "a subject that is banned is denied"
	BansAreEarned Promise = "only running into the limit gets a subject banned"
	WaitsItsTurn  Promise = "a waiter is denied early only if it cannot be served in time, and only an owner serves it"
	StaysConfined Promise = "a confined call draws only on its own limits"
	CountsOnce    Promise = "a grant or a charge with an id counts once"
	SettlesOnce   Promise = "a reservation lasts until its deadline and settles once"
)

// Violation is proof that a promise was broken.
type Violation struct {
	Promise Promise
	// Limit and Subject name the bucket, if it is about one.
	Limit, Subject string
	// At is when the answer that proves it was returned.
	At     time.Duration
	Detail string
}

func (v Violation) String() string {
	if v.Limit == "" {
		return fmt.Sprintf("broken: %s: %s", v.Promise, v.Detail)
	}
	return fmt.Sprintf("broken: %s: limit %s, subject %s: %s", v.Promise, v.Limit, v.Subject, v.Detail)
}
