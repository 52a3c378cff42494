package state

import (
	"cmp"
	"fmt"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/format1"
)

// Revision is one main policy, or one part, that was applied.
type Revision struct {
	// Number and At are when it came into force in this region.
	Number RevisionNumber `json:"number"`
	At     bucket.Instant `json:"at"`
	// Parent is the revision that it was applied over.
	Stamp  Stamp  `json:"stamp"`
	Parent Stamp  `json:"parent"`
	By     string `json:"by"`
	Note   string `json:"note,omitempty"`
	Source []byte `json:"source"`
	// Token is who applied it, as the audit trail has it. It is empty in format 1.
	Token string `json:"token,omitempty"`
	// Compiled is what Source meant when it was applied. It is nil in format 1.
	Compiled []byte `json:"compiled,omitempty"`
	// Gone has the regions that the limits' homes are not to wait for.
	Gone []bucket.Region `json:"gone,omitempty"`
	// Part is empty for the main policy. Under is the main policy's revision that a part was applied under.
	Part  string `json:"part,omitempty"`
	Under Stamp  `json:"under,omitzero"`

	// loaded is what Policy returned ahead of time, until the revision is in force. See Machine.Prepare.
	loaded *policy.Policy
}

// Stamp names a revision of one Lineage in every region.
type Stamp struct {
	// Number is one more than that of the revision which it was applied over, unless a restore has
	// taken that number back. It is the one that operators see.
	Number uint64         `json:"number"`
	At     bucket.Instant `json:"at"`
	Region bucket.Region  `json:"region"`
}

// Compare orders revisions so that the last wins: by number, then by time. Among first
// revisions the earliest wins, so that a new region's file replaces nothing.
func (s Stamp) Compare(other Stamp) int {
	byTime := cmp.Compare(s.At, other.At)
	if s.Number == 1 {
		byTime = -byTime
	}
	return cmp.Or(cmp.Compare(s.Number, other.Number), byTime, cmp.Compare(s.Region, other.Region))
}

func byStamp(a, b Revision) int { return a.Stamp.Compare(b.Stamp) }

// Policy returns what r means, with new limits on every call. The parser of the day has no
// part in that: a revision has its compiled form, or else is one of format 1.
func (r *Revision) Policy() (_ *policy.Policy, err error) {
	compiled := r.Compiled
	if compiled == nil {
		compiled, err = format1.Compile(r.Source)
	}
	var p *policy.Policy
	if err == nil {
		p, err = policy.Load(compiled, r.Source)
	}
	if err == nil && p.Part != r.Part {
		err = fmt.Errorf("it is for the part %q, and was compiled for %q", r.Part, p.Part)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: revision %d of the policy: %w", ErrNewerFormat, r.Stamp.Number, err)
	}
	return p, nil
}

// PolicyLevel returns the level that a policy needs: level 1 if its source alone means the same
// in format 1.
func PolicyLevel(p *policy.Policy) Level {
	if p.Part != "" || p.Parts != nil {
		return Level2
	}
	if old, err := (&Revision{Source: p.Source}).Policy(); err == nil && old.SameMeaning(p) {
		return Level1
	}
	return Level2
}

// inFormat1 returns r without its token, and without its compiled form unless it would then mean
// something else.
func (r Revision) inFormat1() Revision {
	r.Token = ""
	if r.Compiled == nil {
		return r
	}
	if p, err := r.Policy(); err == nil && PolicyLevel(p) == Level1 {
		r.Compiled = nil
	}
	return r
}

func revisionsNeed(revisions ...Revision) (level Level, _ error) {
	for _, r := range revisions {
		if _, err := r.Policy(); err != nil {
			return 0, err
		}
		if r.Compiled != nil || r.Token != "" {
			level = Level2
		}
	}
	return level, nil
}
