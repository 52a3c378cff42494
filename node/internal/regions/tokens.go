package regions

import (
	"context"
	"errors"
	"fmt"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// tokensVersion names one state of a region's tokens.
func tokensVersion(v *state.View) string { return fmt.Sprint(v.Cluster, "/", v.TokensChanged) }

// sharedTokens is a region's whole set, which goes with a digest to an asker that lacks it.
type sharedTokens struct {
	Version string       `json:"version"`
	Set     state.Tokens `json:"set"`
}

// noTokensYet is the version that a follower has before it has merged any.
const noTokensYet = "none"

// tokensFor returns nil if q does not ask for tokens, or has them as they are.
func tokensFor(v *state.View, q *state.Query) *sharedTokens {
	if q.Tokens == "" || q.Tokens == tokensVersion(v) {
		return nil
	}
	return &sharedTokens{Version: tokensVersion(v), Set: v.Tokens}
}

// takesTokens reports whether a region, whose policy in force is theirs, may create and revoke
// tokens here. That is whichever may change the policy: one that is listed, and that is of this
// cluster, which it shows by having a revision that is known here.
func takesTokens(v *state.View, region bucket.Region, theirs state.Stamp) bool {
	inForce := listInForce(v)
	trusted := len(inForce) == 0 || inForce.names(region) && has(v.Policies.All(), theirs)
	return trusted && v.Level() >= state.Level2
}

// mergeTokens puts the tokens of a reply in the log, if they have anything new.
func (f *follower) mergeTokens(ctx context.Context, r *reply) error {
	v := f.view()
	if r.Tokens == nil || !takesTokens(v, f.region, r.Digest.Policy) {
		return nil
	}
	if _, changed := v.Tokens.Merged(r.Tokens.Set); changed {
		err := f.append(ctx, state.Command{Tokens: &state.ChangeTokens{Merge: &r.Tokens.Set}})
		if err != nil && !errors.Is(err, errUnchanged) {
			return err
		}
		go f.Log.Announce(ctx)
	}
	f.tokens = r.Tokens.Version
	return nil
}

// MayChangeTokens refuses to create or revoke a token through a region that the others would not
// follow. If none of those listed was ever heard from, the list is more likely misspelt.
func MayChangeTokens(v *state.View) error {
	inForce := listInForce(v)
	for _, region := range inForce {
		if _, heard := v.Abroad[region]; heard && !inForce.names(v.Region) {
			return bucket.Invalid("token", "can be created and revoked only through the policy's regions (%s), and this is %s", inForce, v.Region)
		}
	}
	return nil
}
