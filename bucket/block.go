package bucket

import "time"

// BlockLasts is how long a block may be spent, counted from when it was asked for. A block is a batch of a
// hot bucket's units, which the owner holds while another node or a client spends them without asking.
const BlockLasts = 500 * time.Millisecond

// minBlockAllowance is the least allowance that is worth blocks. Each costs two commits, and has at most
// half an allowance.
const minBlockAllowance = 64

// The two lowest bits of a HoldID say what kind it is, so that a record does.
const (
	// HoldIDStep is the distance from one check's ID to the next.
	HoldIDStep HoldID = 4
	leasedHold HoldID = 1
	blockHold  HoldID = 2
)

// Leased returns the ID for the same check's holds under a lease. They must not be
// taken for an owner's holds that the check gave up on.
func (id HoldID) Leased() HoldID { return id | leasedHold }

// Block returns id as a block's.
func (id HoldID) Block() HoldID { return id | blockHold }

// IsBlock reports whether id is a block's.
func (id HoldID) IsBlock() bool { return id&blockHold != 0 }

// BlockHeld is how long an owner holds a block: its life, and as long again to be settled.
const BlockHeld = 2 * BlockLasts

// GivesBlocks reports whether r's buckets may. A token bucket does, and a window that is
// longer than a block. The others' answers depend on each check's turn, as do those of a
// fair limit, and of one with bans.
func (r *Rule) GivesBlocks() bool {
	l := r.Limit
	if r.Allowance() < minBlockAllowance || !r.counts() || l.Shadow || l.ChargeAlways || l.Ban != nil || l.Fair {
		return false
	}
	return algorithms[l.Algorithm].blocks && (!l.Algorithm.Aligned() || r.Rate.Period > BlockHeld)
}

// BlockRoom returns the largest block that b gives now. Each takes half of what the
// others leave of one allowance, so that there is some for the next to ask. And all
// together stay under a third of what is left, so that they shrink to nothing as the
// bucket empties, and little is stranded while somebody else is denied.
func (b *Bucket) BlockRoom(r *Rule) Units {
	// A block counts in the window where it ends, so that must be the one where it begins.
	if !r.GivesBlocks() || r.Limit.Algorithm.Aligned() && r.windowEnd(b.At, r.Rate.Period).Sub(b.At) <= BlockHeld {
		return 0
	}
	var out Units
	for i := range b.Holds {
		if b.Holds[i].ID.IsBlock() {
			out += b.Holds[i].Units
		}
	}
	left := b.free(r) - b.Held()
	return max(min((r.Allowance()-out)/2, (left-2*out)/3), 0)
}
