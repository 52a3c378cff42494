package owner

import (
	"maps"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// holdNoteKept is longer than a replica can lag behind its owner's commits, since the owner's term
// lapses unless it is renewed through the log.
const holdNoteKept = 2 * state.Term

// holdNotes has the reservations that an owner has lately granted, extended or settled. Its replica's
// book may not show that yet, and a bucket has no hold under an unlimited rule, or after a reset.
type holdNotes map[heldIn]holdNote

type heldIn struct {
	key bucket.Key
	id  bucket.HoldID
}

type holdNote struct {
	// deadline is zero once the hold is settled.
	deadline bucket.Instant
	age      time.Duration
}

// noteHold records when a hold runs out, or with zero that it is settled. A block always has a bucket.
func (p *partition) noteHold(key bucket.Key, id bucket.HoldID, deadline bucket.Instant) {
	if id.IsBlock() {
		return
	}
	if p.billing.holds == nil {
		p.billing.holds = holdNotes{}
	}
	p.billing.holds[heldIn{key, id}] = holdNote{deadline: deadline}
}

// heldForUsage reports whether a reservation is still to be settled at a time, whatever its bucket holds.
func (p *partition) heldForUsage(key bucket.Key, id bucket.HoldID, at bucket.Instant) bool {
	if note, known := p.billing.holds[heldIn{key, id}]; known {
		return note.deadline > at
	}
	return !id.IsBlock() && p.shard.HeldUntil(key, id) > at
}

// ageHoldNotes drops those that the replica must have caught up with.
func (p *partition) ageHoldNotes(by time.Duration) {
	notes := p.billing.holds
	for which, note := range notes {
		notes[which] = holdNote{note.deadline, note.age + by}
	}
	maps.DeleteFunc(notes, func(_ heldIn, note holdNote) bool { return note.age > holdNoteKept })
	if len(notes) == 0 {
		p.billing.holds = nil // A map keeps the room that a crowd took.
	}
}
