package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node/internal/ticket"
	"github.com/varco-limiter/varco/node/internal/tokens"
)

type (
	// Token is a named token, without its secret.
	Token = tokens.Token
	// CreatedToken is a new token, with its secret.
	CreatedToken = tokens.Created
)

// Tokens returns the named tokens that have not been revoked, in order of name. A node that is cut
// off returns those that it last knew.
func (n *Node) Tokens() []Token { return n.tokens.List() }

// TokensVersion changes whenever Tokens does. It is zero in a region that has never had a token.
func (n *Node) TokensVersion() uint64 { return uint64(n.replica.View().TokensChanged) }

// CreateToken makes a token with the name, rights, limits, expiry and creator of t. It returns once
// every node that answers within two seconds has it.
func (n *Node) CreateToken(ctx context.Context, t Token) (CreatedToken, error) {
	return n.tokens.Create(ctx, t)
}

// RevokeTokens ends tokens for good. It waits as CreateToken does, and names the nodes that may
// still accept them.
func (n *Node) RevokeTokens(ctx context.Context, hashes ...rights.Hash) (unconfirmed []string, _ error) {
	return n.tokens.Revoke(ctx, hashes)
}

// LimitsHeldBy names the limits under which a reservation or a block holds units. Any other text has none.
func (n *Node) LimitsHeldBy(reservation string) []string {
	return ticket.Limits(n.replica.View(), reservation)
}
