package rollout

import (
	"bytes"
	"slices"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// Revision is one policy that was applied.
type Revision struct {
	// Part is empty for the main policy.
	Part   string
	Number uint64
	At     time.Time
	// By is the node that it was applied through, in Region.
	By, Region string
	// Token is the name of the token that applied it. It is empty for one applied at level 1.
	Token  string
	Note   string
	Source []byte
	// Overruled says that it was applied on one side of a split, and the other side's won.
	Overruled bool
}

func describe(r *state.Revision) Revision {
	return Revision{Part: r.Part, Number: r.Stamp.Number, At: r.Stamp.At.Time(), By: r.By, Token: r.Token, Region: string(r.Stamp.Region), Note: r.Note, Source: r.Source}
}

// History returns the revisions that the region keeps of a part, or with no name of the main policy, newest first.
func (s *Service) History(part string) (all []Revision, _ error) {
	line, err := s.lineage(part)
	for _, k := range history(line) {
		revision := describe(&k.Revision)
		revision.Overruled = k.overruled
		all = append(all, revision)
	}
	return all, err
}

type kept struct {
	state.Revision
	overruled bool
}

// history walks back from the revision in force, from each to its parent. One that this line of
// descent passes by was overruled.
func history(line state.Lineage) (all []kept) {
	ancestor := line.Stamp()
	for _, r := range slices.Backward(line.All()) {
		if r.Stamp == ancestor {
			ancestor = r.Parent
			all = append(all, kept{Revision: r})
		} else {
			all = append(all, kept{Revision: r, overruled: r.Stamp.Number >= ancestor.Number})
		}
	}
	// Regions that were given the same file did not disagree, so that is listed once.
	return slices.DeleteFunc(slices.Clone(all), func(k kept) bool {
		return k.overruled && slices.ContainsFunc(all, func(winner kept) bool {
			return !winner.overruled && winner.Stamp.Number == k.Stamp.Number && bytes.Equal(winner.Source, k.Source)
		})
	})
}

// find returns the revision of a number that was not overruled.
func find(line state.Lineage, number uint64) (*state.Revision, error) {
	all := history(line)
	if len(all) == 0 && line.Part != "" {
		return nil, fail.NotFound("part %s has no revision yet", line.Part)
	}
	if len(all) == 0 {
		return nil, fail.NoPolicy()
	}
	i := slices.IndexFunc(all, func(k kept) bool { return k.Stamp.Number == number && !k.overruled })
	if i < 0 {
		return nil, fail.NotFound("revision %d; the region keeps %d to %d", number, all[len(all)-1].Stamp.Number, all[0].Stamp.Number)
	}
	return &all[i].Revision, nil
}

// preceding returns the number of the kept revision that was in force before another, or zero. Numbers
// have a gap after a restore.
func preceding(line state.Lineage, number uint64) uint64 {
	for _, k := range history(line) {
		if !k.overruled && k.Stamp.Number < number {
			return k.Stamp.Number
		}
	}
	return 0
}

// following returns the number of the revision that was in force after another, or zero.
func following(line state.Lineage, number uint64) uint64 {
	for _, k := range slices.Backward(history(line)) {
		if !k.overruled && k.Stamp.Number > number {
			return k.Stamp.Number
		}
	}
	return 0
}
