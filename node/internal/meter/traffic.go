package meter

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Traffic is the checks that one node has answered. Total is since it started, and Recent
// within Window.
type Traffic struct {
	Window        time.Duration
	Total, Recent Decisions
	// Rules are in policy order.
	Rules []RuleTraffic
	// Heaviest has the buckets that most recent checks met, in no order.
	Heaviest []Heavy
	// Tenants has the same for the tenants of fair buckets. Each Key is a TenantKey.
	Tenants []Heavy
	// Unmet names the limits that no call to this node has met since they were applied or last
	// changed, in policy order.
	Unmet []string
	// UnknownUnits counts the calls that named a unit which no limit counts, by that name. Past 32
	// names, the rest count as "(others)".
	UnknownUnits map[string]uint64
	// Waiting counts the checks that wait for this node's buckets, by the name of their limit, and Queues
	// has the longest of those queues.
	Waiting map[string]int
	Queues  []Queue
}

// Decisions counts checks, each once.
type Decisions struct {
	// Every check is one of these. One that failed got an error, and no decision.
	Allowed, Exhausted, TooLarge, Partitioned, Banned, Failed uint64
	// It may also be any of these. FromBlocks are those that clients admitted themselves.
	Forwarded, Degraded, FromBlocks uint64
}

// Denied returns how many were denied, for any reason.
func (d Decisions) Denied() uint64 { return d.Exhausted + d.TooLarge + d.Partitioned + d.Banned }

// RuleName names a variant of a limit, or with no variant the limit's own rule.
type RuleName struct{ Limit, Variant string }

// RuleTraffic is the checks that met one rule.
type RuleTraffic struct {
	RuleName
	Total, Recent Outcomes
}

// Outcomes counts checks by one limit's part in them.
type Outcomes struct {
	Allowed, Denied uint64
	// ShadowDenied would have been denied, were it not a shadow limit.
	ShadowDenied uint64
	// DeniedByOther fitted this limit, and not another.
	DeniedByOther uint64
	// Banned is those of Denied that met a ban, and BansBegun those of them that began it.
	Banned, BansBegun uint64
	// OverShare is those of Denied and ShadowDenied that a fair limit had room for.
	OverShare uint64
}

// Heavy is one bucket's recent checks, as a sample estimates them.
type Heavy struct {
	Key   bucket.Key
	Limit string
	// Whose is its subject's attributes, with secrets masked. It is empty on a node that
	// has only taken blocks back.
	Whose          string
	Checks, Denied uint64
}
