package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/bans"
	"github.com/varco-limiter/varco/node/internal/paging"
)

type (
	// BanInfo is one subject's ban under one limit.
	BanInfo = bans.Info
	// BanQuery asks for one page of the bans.
	BanQuery = paging.Query
)

// Bans returns a page of the bans in force, by limit and then subject, and whether more follow. With
// attributes, it has only the subjects that those name.
func (n *Node) Bans(q BanQuery, attributes []bucket.Attribute) (page []BanInfo, more bool) {
	return n.bans.Page(q, attributes)
}

// BansInForce counts the bans under each limit that has `ban`, by its name.
func (n *Node) BansInForce() map[string]int { return n.bans.Count() }

// LiftBan ends a subject's ban, and forgets its earlier ones and what it has used. If no ban is in
// force it changes nothing, and reports false.
func (n *Node) LiftBan(ctx context.Context, limit string, subject bucket.Subject, note string) (lifted bool, _ error) {
	return n.bans.Lift(ctx, limit, subject, note)
}
