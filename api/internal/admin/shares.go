package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// namesTimeout is how long a bucket's shares wait for the members to say who its tenants are.
const namesTimeout = 500 * time.Millisecond

// sharesOf describes how a fair bucket is shared. Its owner knows the tenants only as hashes, so their
// names and rates come from the members that took their checks.
func (s *Service) sharesOf(ctx context.Context, info *node.BucketInfo) *varcov1.Shares {
	limit := s.named(info.Limit)
	if info.Sharing == nil || limit == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, namesTimeout)
	defer cancel()
	seen := heavyRates{}
	for _, m := range s.Node.RegionTraffic(ctx) {
		seen.add(m.Tenants, m.Window, info.Limit)
	}
	share := func(t bucket.TenantShare) *varcov1.TenantShare {
		traffic := seen[node.TenantKey(bucket.Key{Limit: limit.ID, Subject: info.Subject}, t.Tenant)]
		return &varcov1.TenantShare{
			Tenant: t.Tenant.String(), Whose: cmp.Or(standIns[t.Tenant], traffic.GetWhose()),
			Weight: int32(t.Weight), Priority: int32(t.Priority), Part: t.Part, Owed: int64(t.Owed), Held: int64(t.Held),
			CheckRate: traffic.GetCheckRate(), DeniedRate: traffic.GetDeniedRate(),
		}
	}
	shares := &varcov1.Shares{Tenants: int64(info.Sharing.Tenants)}
	for _, t := range info.Sharing.Largest {
		shares.Largest = append(shares.Largest, share(t))
	}
	if own := info.Sharing.Own; own.Tenant != 0 {
		shares.Own = share(own)
	}
	return shares
}

// standIns names the tenants that are nobody in particular.
var standIns = map[bucket.Tenant]string{0: "(no tenant)", bucket.Crowd: "(all that there was no room for)"}

// busiestTenants adds up the members' heaviest tenants.
func busiestTenants(members []node.MemberTraffic, r *varcov1.TrafficRequest) []*varcov1.SubjectTraffic {
	sums := heavyRates{}
	for _, m := range members {
		sums.add(m.Tenants, m.Window, r.Limit)
	}
	for key, sum := range sums {
		sum.Subject = key.Subject.Tenant().String()
	}
	return sums.heaviest(int(r.Subjects))
}
