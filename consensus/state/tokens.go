package state

import (
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/rights"
)

// tokensFeature is the named tokens, which all regions share.
var tokensFeature = feature{
	saved: []string{"Tokens"},
	local: []string{"TokensChanged"},
	apply: func(m *Machine, v *View, c *Command) (Refusal, error) {
		if c.Tokens == nil {
			return "", errNotMine
		}
		next, refusal := v.Tokens.after(c.Tokens, v.Cluster)
		if refusal == "" {
			v.Tokens, v.TokensChanged, m.hasNews = next, v.Index, true
		}
		return refusal, nil
	},
	needs: func(c *Command) (Level, error) {
		if c.Tokens == nil {
			return Level1, nil
		}
		return Level2, nil
	},
	afterRestore: func(v, before *View) {
		// Whoever may restore could otherwise bring back a revoked token, or write any into the
		// file. A region that has never had a token can be restored only with the admin token.
		if len(before.Tokens.Issued) > 0 {
			v.Tokens = before.Tokens
		} else if len(v.Tokens.Issued) > 0 {
			v.TokensChanged = v.Index
		}
	},
}

// MaxTokens is how many tokens there may be before no more can be created. Regions that create
// theirs at the same moment can pass it together.
const MaxTokens = 512

// Token is a named token. It never changes.
type Token struct {
	Name   string       `json:"name"`
	Rights rights.Set   `json:"rights"`
	Limits rights.Scope `json:"limits,omitempty"`
	// Expires is zero for never. It and Created are by the region's clocks.
	Expires bucket.Instant `json:"expires,omitempty"`
	Created bucket.Instant `json:"created"`
	// By is the name of whoever created it.
	By     string `json:"by"`
	Serial Serial `json:"serial"`
}

// Serial says that a token was the Nth that a cluster created.
type Serial struct {
	Cluster string   `json:"cluster"`
	N       Sequence `json:"n"`
}

// Tokens is a set that regions can merge in any order, any number of times: an observed-remove
// set with a version vector. A token that Issued counts and Live lacks has been revoked. So a
// revocation takes no room, is never forgotten, and wins over every copy of its token, however late.
type Tokens struct {
	Live map[rights.Hash]Token `json:"live,omitempty"`
	// Issued is how many of each cluster's tokens are known here, revoked or not.
	Issued map[string]Sequence `json:"issued,omitempty"`
}

// Knows reports whether a token is live, or has been revoked.
func (t Tokens) Knows(s Serial) bool { return s.N <= t.Issued[s.Cluster] }

// Named returns the hashes of the live tokens that have a name. There is more than one only if
// several regions gave out the name at the same moment.
func (t Tokens) Named(name string) (hashes []rights.Hash) {
	for hash, token := range t.Live {
		if token.Name == name {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// Merged returns what two regions know together, and whether that is more than t knows.
func (t Tokens) Merged(other Tokens) (_ Tokens, changed bool) {
	next := Tokens{Live: editable(t.Live), Issued: editable(t.Issued)}
	maps.DeleteFunc(next.Live, func(hash rights.Hash, token Token) bool {
		_, live := other.Live[hash]
		return !live && other.Knows(token.Serial)
	})
	changed = len(next.Live) < len(t.Live)
	for hash, token := range other.Live {
		if !t.Knows(token.Serial) {
			next.Live[hash] = token
		}
	}
	for cluster, n := range other.Issued {
		if n > next.Issued[cluster] {
			next.Issued[cluster], changed = n, true
		}
	}
	return next, changed
}

// ChangeTokens merges, or else revokes and then creates, all or nothing. Repeated, it is refused:
// as Unchanged, or since the name is taken.
type ChangeTokens struct {
	// Merge is another region's set.
	Merge  *Tokens       `json:"merge,omitempty"`
	Revoke []rights.Hash `json:"revoke,omitempty"`
	Create *CreateToken  `json:"create,omitempty"`
}

// CreateToken adds a token, and gives it its Serial.
type CreateToken struct {
	Hash rights.Hash `json:"hash"`
	Token
}

func (t Tokens) after(c *ChangeTokens, cluster string) (Tokens, Refusal) {
	if c.Merge != nil {
		next, changed := t.Merged(*c.Merge)
		if !changed {
			return t, Unchanged
		}
		return next, ""
	}
	next := Tokens{Live: editable(t.Live), Issued: editable(t.Issued)}
	maps.DeleteFunc(next.Live, func(hash rights.Hash, _ Token) bool { return slices.Contains(c.Revoke, hash) })
	switch {
	case c.Create == nil && len(next.Live) == len(t.Live):
		return t, Unchanged
	case c.Create == nil:
		return next, ""
	case next.Named(c.Create.Name) != nil:
		return t, NameTaken
	case len(next.Live) >= MaxTokens:
		return t, Full
	}
	next.Issued[cluster]++
	token := c.Create.Token
	token.Serial = Serial{cluster, next.Issued[cluster]}
	next.Live[c.Create.Hash] = token
	return next, ""
}
