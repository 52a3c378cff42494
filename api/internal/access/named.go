package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// Directory is the node that knows the named tokens.
type Directory interface {
	Tokens() []node.Token
	// TokensVersion changes with them, and is zero until there has been one.
	TokensVersion() uint64
	Now() time.Time
	Ready() error
	Stale() bool
}

// named is one version of a Directory's tokens. A lookup's time can tell only of a guess's hash,
// which brings nobody nearer to a token.
type named struct {
	version uint64
	byHash  map[rights.Hash]*Identity
}

// HasNamedTokens reports whether the region has ever had one.
func (g *Gate) HasNamedTokens() bool { return g.Directory != nil && g.Directory.TokensVersion() != 0 }

func (g *Gate) namedTokens() map[rights.Hash]*Identity {
	version, known := g.Directory.TokensVersion(), g.named.Load()
	if known != nil && known.version == version {
		return known.byHash
	}
	known = &named{version: version, byHash: map[rights.Hash]*Identity{}}
	for _, t := range g.Directory.Tokens() {
		id := &Identity{Name: t.Name, Rights: t.Rights, Limits: t.Limits, Expires: t.Expires, hash: t.Hash}
		if id.Confined() {
			id.confining = WithCaller(context.Background(), Caller{Identity: *id})
		}
		known.byHash[t.Hash] = id
	}
	g.named.Store(known)
	return known.byHash
}

var (
	errRevoked = &Refusal{Unknown: true, reason: "this node does not know the token that was sent: it has been revoked, or is another cluster's"}
	// Unlike errRevoked, this makes a client try another node.
	errBehind = &node.Error{Kind: node.ErrUnavailable, Cause: errors.New("this node does not know the token that was sent, but it is not in touch with its region")}
)

// holder returns who has a named token that is still good.
func (g *Gate) holder(hash rights.Hash) (*Identity, error) {
	id := g.namedTokens()[hash]
	switch {
	case id == nil && (g.Directory.Stale() || g.Directory.Ready() != nil):
		return nil, errBehind
	case id == nil:
		return nil, errRevoked
	case !id.Expires.IsZero() && !g.Directory.Now().Before(id.Expires):
		return nil, &Refusal{Unknown: true, reason: fmt.Sprintf("the token %s expired at %s", id.Name, id.Expires.UTC().Format(time.RFC3339))}
	}
	return id, nil
}

func (g *Gate) judgeNamed(need Need, hash rights.Hash) (*Identity, error) {
	switch id, err := g.holder(hash); {
	case err != nil:
		return nil, err
	case need == Administer:
		return nil, Forbid("only the admin token may do this, and %s is a named token", id.Name)
	case id.Rights&need.Any == 0 && need == Charge: // Its amounts have not been read.
		return nil, Forbid("this needs the right refund to give units back, or check to spend them, and the token %s has only: %s", id.Name, id.Rights)
	case id.Rights&need.Any == 0:
		return nil, Forbid("this needs the right %s, and the token %s has only: %s", need.Any.Names()[0], id.Name, id.Rights)
	case id.Confined() && !need.Confines:
		return nil, Forbid("this concerns every limit, and the token %s is confined to the limits %s", id.Name, id.Limits)
	default:
		return id, nil
	}
}

// Recheck is for a call that lasts. It refuses a named token that has expired or been revoked since
// it was admitted, and passes any other.
func (g *Gate) Recheck(id *Identity) error {
	if !id.IsNamed() {
		return nil
	}
	_, err := g.holder(id.hash)
	return err
}
