package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// maxTenantsListed is how many tenants of one limit a summary names.
const maxTenantsListed = 25

// Tenant is what one tenant asked of a fair limit and got, over all of that limit's buckets.
type Tenant struct {
	Limit string `json:"limit"`
	// Name has the attributes that the limit shares by: tenant=acme.
	Name     string `json:"tenant"`
	Requests int    `json:"requests"`
	// Denied is how many of those this limit refused, or would have but for shadow.
	Denied int `json:"denied"`
	// Part is what it took of all that the limit's tenants took, from 0 to 1. Slots count for as long
	// as they were held.
	Part float64 `json:"part"`
}

type tenantTally struct {
	Tenant
	// taken is no bucket.Units, since the sum over a long log may be more than those hold.
	taken float64
	// slotTime is slots times the nanoseconds for which they were held.
	slotTime float64
}

// countTenant notes a request under a fair limit. It fits if that limit had room for it, and passed if all had.
func (t *tally) countTenant(l *limitTally, r *traffic.Request, draw *bucket.Draw, fits, passed bool) {
	tenant := l.tenants[draw.Tenant]
	if tenant == nil {
		if l.tenants == nil {
			l.tenants = map[bucket.Tenant]*tenantTally{}
		}
		tenant = &tenantTally{Tenant: Tenant{Limit: draw.Rule.Limit.Name, Name: t.policy.WhoseShare(draw, r.Check.Attributes, t.reveal)}}
		l.tenants[draw.Tenant] = tenant
		t.tracked++
	}
	tenant.Requests++
	switch {
	case !fits:
		tenant.Denied++
	case passed && draw.Rule.Limit.Algorithm == bucket.Concurrency:
		tenant.taken += float64(draw.Cost)
		tenant.slotTime += float64(draw.Cost) * float64(r.Duration)
	case passed:
		tenant.taken += float64(draw.Cost)
	}
}

func busiestTenants(tenants map[bucket.Tenant]*tenantTally) (busiest []Tenant) {
	all := slices.SortedFunc(maps.Values(tenants), func(a, b *tenantTally) int {
		return cmp.Or(b.Requests-a.Requests, strings.Compare(a.Name, b.Name))
	})
	var taken, slotTime float64
	for _, t := range all {
		taken += t.taken
		slotTime += t.slotTime
	}
	for _, t := range all[:min(len(all), maxTenantsListed)] {
		t.Part = t.taken / max(taken, 1)
		if slotTime > 0 {
			t.Part = t.slotTime / slotTime
		}
		busiest = append(busiest, t.Tenant)
	}
	return busiest
}
