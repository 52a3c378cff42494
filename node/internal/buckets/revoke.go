package buckets

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// Revocation is what became of a grant that was to be taken back.
type Revocation struct {
	// Applied is false if nothing was left of it.
	Applied bool
	Credit  bucket.Credit
	Bucket  Info
}

// Revoke takes back what is left of the grant with an ID. The note goes to the audit trail.
func (s *Service) Revoke(ctx context.Context, limit string, attrs []bucket.Attribute, id, note string) (Revocation, error) {
	d, err := s.selectToChange(limit, attrs)
	if err != nil {
		return Revocation{}, err
	}
	if id == "" || len(id) > bucket.MaxNameBytes {
		return Revocation{}, bucket.Invalid("id", "must be the id that the grant was given, of 1 to %d bytes", bucket.MaxNameBytes)
	}
	if err := replica.ValidNote(note); err != nil {
		return Revocation{}, err
	}
	if err := s.requireLevel2("revoking a grant", d.Rule.Limit); err != nil {
		return Revocation{}, err
	}
	hash := bucket.CreditNamed(id)
	origin := op.NewOrigin(s.Replica.Actor(ctx), withNote("id "+id, note))
	info, applied, err := s.askOwner(ctx, d, op.Request{Kind: op.Revoke, Credit: bucket.Credit{ID: hash}, Origin: origin})
	if err != nil {
		return Revocation{}, err
	}
	i := slices.IndexFunc(info.Credits, func(c bucket.Credit) bool { return c.ID == hash })
	if i < 0 {
		why := "; it may have expired"
		if here := s.Replica.OnlyHere(d.Rule.Limit); here != "" {
			why = here + ", unless it has expired"
		}
		return Revocation{}, fail.NotFound("this subject has no grant with the id %q under %q%s", id, limit, why)
	}
	return Revocation{Applied: applied, Credit: info.Credits[i], Bucket: info}, nil
}

// requireLevel2 refuses what some owner of a limit's buckets could not keep.
func (s *Service) requireLevel2(what string, l *bucket.Limit) error {
	if l.Home != "" {
		return s.Upgrade.Require(what, state.Level2, upgrade.EveryRegion)
	}
	return s.Upgrade.Require(what, state.Level2, upgrade.ThisRegion)
}

// withNote adds an operator's note, if there is one, to what the audit trail says of a change.
func withNote(text, note string) string {
	if note == "" {
		return text
	}
	return text + ": " + note
}
