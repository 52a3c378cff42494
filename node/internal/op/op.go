// Package op is what one node asks of another, or of itself, and how that travels.
package op

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/consensus/state"
)

// Kind is what an op asks for. The values are part of the peer protocol.
type Kind uint8

// The kinds that are about buckets. None is sent twice unless its comment says what happens then.
// A receiver refuses a kind that it does not know.
const (
	// Check takes its draws if all of them fit.
	Check Kind = iota
	// Peek judges its draws and takes nothing.
	Peek
	// Spend charges or refunds its draws, fit or not.
	Spend
	// Block holds units for as many checks as it can, up to Checks, of each draw's Need.
	Block
	// Conclude ends a tentative check. It gets no answer; lost or late, the holds
	// run out and are charged.
	Conclude
	// Amend settles a reservation at each draw's Cost, or with a TTL extends it.
	// Repeated, a settlement finds no hold.
	Amend
	// AmendLease is Amend for the member whose lease granted the reservation.
	AmendLease
	// Inspect answers with an Inspection of its one draw, as do the next three.
	Inspect
	// Reset forgets what was used.
	Reset
	// Grant adds Credit. Repeated, it finds that credit there.
	Grant
	// Retune puts the rule in force, override and all, on record.
	Retune
)

// The kinds that are calls of package rpc. Each has only a Payload.
const (
	// Propose appends Payload to the log, and answers with its state.Result.
	Propose Kind = Retune + 1 + iota
	// Digest answers another region's state.Query, in Payload.
	Digest
	// Override appends another region's state.SetOverride, as Propose does, through any member.
	Override
	// Flush is answered once the log has all that the receiver admitted before.
	Flush
	// Traffic answers with what the receiver has counted, in Payload.
	Traffic
	// BeginProbe has the receiver watch for a mark, and EndProbe answers with what it saw. They
	// need feature level 2.
	BeginProbe
	EndProbe
	// AwaitTokens is answered once the receiver has a change to the tokens. It needs feature level 2.
	AwaitTokens
	// Prepare has the receiver load the policies of the proposal in Payload, ahead of its entry.
	// It needs feature level 2.
	Prepare
	// SyncOverrides appends another region's state.SyncPiece, as Override does. It needs feature level 2.
	SyncOverrides
	// ReadTrail answers with entries of a region's audit trail. It needs feature level 2.
	ReadTrail
)

// Revoke is a kind that is about buckets. It takes back what is left of Credit, and answers with an
// Inspection. Repeated, it finds nothing left. It needs feature level 2. Its value leaves the calls room to grow.
const Revoke Kind = 64

// Lift is a kind that is about buckets. It is Reset for a subject that is banned, and changes no other.
// It needs feature level 2.
const Lift Kind = 69

// Judges reports whether an op's answer has a verdict for each of its draws.
func (k Kind) Judges() bool { return k == Check || k == Peek || k == Spend || k == Block }

// Outcome is how an op ended. The values are part of the peer protocol.
type Outcome uint8

// The outcomes. Only Done, and those that are InDoubt, may have changed anything.
const (
	Done Outcome = iota
	// Moving: the receiver is not the one to ask just now. Ask again.
	Moving
	// NoOwner: the owner is out of reach, or its term has lapsed.
	NoOwner
	// Overloaded: too much is queued for the receiver.
	Overloaded
	// Refused: the op cannot be done, for the reason in Payload.
	Refused
	// Uncommitted: the log did not take it in time. A check's units were given back.
	Uncommitted
	// Unknown: the connection broke after it was sent, or its answer was overdue.
	Unknown

	outcomes
)

// InDoubt reports whether an op may have taken effect although it was not Done.
func (o Outcome) InDoubt() bool { return o == Uncommitted || o == Unknown }

func (o Outcome) String() string {
	return [outcomes]string{"done", "moving", "no owner", "overloaded", "refused", "uncommitted", "unknown"}[o]
}

// Draw is a bucket.Draw that can travel.
type Draw struct {
	Key        bucket.Key
	Ref        bucket.RuleRef
	Need, Cost bucket.Units
	// Whose names the subject of a check under a limit with bans, in case it gets one.
	Whose string
	// Tenant needs feature level 2, as a fair limit does.
	Tenant bucket.Tenant
	// Rule saves the sender's own node from resolving Ref. It does not travel.
	Rule *bucket.Rule
}

// DrawOf returns d as it travels.
func DrawOf(d *bucket.Draw) Draw {
	return Draw{Key: d.Key(), Ref: d.Rule.Ref(), Need: d.Need, Cost: d.Cost, Tenant: d.Tenant, Rule: d.Rule}
}

// Request is the asking half of an op.
type Request struct {
	Kind Kind
	// Revision is the policy that the draws came from, and After an entry that the
	// receiver must have applied. A receiver that is behind answers Moving.
	Revision state.RevisionNumber
	After    state.Index
	// Patience is how long the receiver may wait for a commit.
	Patience time.Duration
	Draws    []Draw

	Hold      bucket.HoldID
	Tentative bool
	Ending    bucket.Ending
	// TTL makes a check a reservation.
	TTL    time.Duration
	Credit bucket.Credit
	// At is when an AmendLease was asked for, by the agreed time.
	At bucket.Instant
	// Checks is how many a block is wanted for.
	Checks int64
	// Charge is the ID of a Spend, which may then be repeated. It needs feature level 2.
	Charge bucket.ChargeID
	Span   Span
	// Origin goes with a change that the audit trail keeps.
	Origin *Origin
	Waiting
	// Values has those of the subjects that have usage: see PackValues. An op that stays on its node has
	// their Source instead, which may be read only until it is decided.
	Values []byte
	Source Source
}

// Response is the answering half.
type Response struct {
	Outcome Outcome
	// Passed says that a check fits, or that another kind of op changed something.
	Passed bool
	// Settled says that an Amend found no hold, and that the owner remembers settling it.
	Settled bool
	// Queued says that a Wait has stood in the queue.
	Queued   bool
	Verdicts []bucket.Verdict
	// Granted is how many checks a block has.
	Granted int64
	// Billed says that the owner has counted usage for it. It does not travel.
	Billed bool
}

// Op is one request and, later, its response.
type Op struct {
	Request
	Response
	// Payload is the question or answer of a call, an Inspection, or the reason for a refusal.
	Payload []byte
	// Foreign says that it came from another region, whose revisions are its own.
	Foreign bool
	// Protocol is the version of the peer protocol that it came in, and is answered in.
	Protocol int
	// Sender ends with the stream that it came on. It is nil for this node's own.
	Sender context.Context
	// Due, if set, is when its sender stops waiting for a peer, on the monotonic clock.
	Due time.Duration
	// Sink is told of a response that was not ready at once. It must not block.
	Sink Sink
}

// Sink takes ops whose responses are ready.
type Sink interface{ Finish(*Op) }

// Clear empties o for another use, keeping its slices and its sink.
func (o *Op) Clear() {
	o.Request, o.Response, o.Payload = Request{Draws: o.Draws[:0], Values: o.Values[:0]}, Response{Verdicts: o.Verdicts[:0]}, nil
}

// Inspection is one bucket in full.
type Inspection struct {
	Rate      bucket.Rate     `json:"rate"`
	Unlimited bool            `json:"unlimited"`
	Capacity  bucket.Units    `json:"capacity"`
	Used      bucket.Units    `json:"used"`
	Held      bucket.Units    `json:"held"`
	Remaining bucket.Units    `json:"remaining"`
	Reset     time.Duration   `json:"reset_ns"`
	Credits   []bucket.Credit `json:"credits"`
	// Scale is what a schedule, demand and conduct make of a refill; zero if there is none.
	Scale  bucket.Scale   `json:"scale,omitempty"`
	Repute *bucket.Repute `json:"repute,omitempty"`
	// Variant names the rule that the figures go by. The first release leaves it out.
	Variant string `json:"variant,omitempty"`
	// Lost is what bucket.Bucket.Lost returns.
	Lost bucket.Units `json:"lost,omitempty"`
	// Ban is the one in force or remembered, and Banned says which.
	Ban    bucket.Ban `json:"ban,omitzero"`
	Banned bool       `json:"banned,omitempty"`
	// Sharing is set in the answer to an Inspect of a fair bucket.
	Sharing *bucket.Sharing `json:"sharing,omitempty"`
	// Queue is set in the answer to an Inspect of a bucket that checks wait for.
	Queue queue.Summary `json:"queue,omitzero"`
}

// InspectionOf describes a bucket that has been advanced under r.
func InspectionOf(b *bucket.Bucket, r *bucket.Rule) Inspection {
	if r.Bucketless() {
		return Inspection{Variant: r.Variant, Unlimited: r.Unlimited}
	}
	s := b.Standing(r)
	in := Inspection{
		Variant: r.Variant, Rate: r.Rate, Capacity: b.Capacity(r), Used: b.Counted(r), Held: b.Held(),
		Remaining: s.Remaining, Reset: s.Reset, Credits: b.Credits, Repute: b.Repute(r),
	}
	if r.Limit.Bans() {
		in.Ban, in.Banned = b.LastBan(), b.Banned(r.Limit)
	}
	if r.Limit.Algorithm.Refills() {
		in.Scale = b.Scale(r)
	}
	return in
}

// Signal is the sink of one op that one goroutine waits for. It needs room for one.
type Signal chan struct{}

// Finish implements Sink.
func (s Signal) Finish(*Op) { s <- struct{}{} }

// Wait returns once the op is finished, or ctx has ended.
func (s Signal) Wait(ctx context.Context) error {
	select {
	case <-s:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
