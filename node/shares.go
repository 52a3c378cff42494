package node

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/meter"
)

// FairTenants returns how many tenants owe or hold something in the fair buckets that this node owns.
func (n *Node) FairTenants() map[bucket.LimitID]int { return n.owner.FairTenants() }

// TenantKey returns the Key that a tenant of some bucket has in Traffic.Tenants.
func TenantKey(key bucket.Key, t bucket.Tenant) bucket.Key { return meter.TenantKey(key, t) }
