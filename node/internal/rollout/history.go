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
	return Revision{Number: r.Stamp.Number, At: r.Stamp.At.Time(), By: r.By, Token: r.Token, Region: string(r.Stamp.Region), Note: r.Note, Source: r.Source}
}

// History returns the revisions that the region keeps, newest first.
func (s *Service) History() (all []Revision) {
	for _, k := range history(s.Replica.View().Policies) {
		revision := describe(&k.Revision)
		revision.Overruled = k.overruled
		all = append(all, revision)
	}
	return all
}

type kept struct {
	state.Revision
	overruled bool
}

// history walks back from the revision in force, from each to its parent. One that this line of
// descent passes by was overruled.
func history(policies *state.Policies) (all []kept) {
	ancestor := policies.Stamp()
	for _, r := range slices.Backward(policies.All()) {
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
func find(policies *state.Policies, number uint64) (*state.Revision, error) {
	all := history(policies)
	if len(all) == 0 {
		return nil, fail.NoPolicy()
	}
	i := slices.IndexFunc(all, func(k kept) bool { return k.Stamp.Number == number && !k.overruled })
	if i < 0 {
		return nil, fail.NotFound("revision %d; the region keeps %d to %d", number, all[len(all)-1].Stamp.Number, all[0].Stamp.Number)
	}
	return &all[i].Revision, nil
}
