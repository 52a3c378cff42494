package meter

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// TenantKey names one tenant of a fair bucket among the heaviest: the tenant, beside half of the subject.
func TenantKey(bucketKey bucket.Key, t bucket.Tenant) bucket.Key {
	bucketKey.Subject.Hi = uint64(t)
	return bucketKey
}

// addTenants is add for the tenants of the fair limits that a check met.
func (h *heaviest) addTenants(p *policy.Policy, c *bucket.Check, d *bucket.Decision, weight uint64) {
	for i := range d.Limits {
		if o := &d.Limits[i]; o.Rule.Limit.Fair {
			h.addTenant(p, c, o, weight)
		}
	}
}

func (h *heaviest) addTenant(p *policy.Policy, c *bucket.Check, o *bucket.Outcome, weight uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := o.Rule.Limit
	e := h.weigh(l, TenantKey(bucket.Key{Subject: o.Subject}, o.Tenant).Subject, weight)
	if !o.Allowed && !l.Shadow {
		e.denied[1] += weight
	}
	if e.whose.length > 0 || p == nil {
		return
	}
	p.EachCounted(l, c.Attributes, e.whose.addAttribute)
	p.EachOfTenant(l, c.Attributes, e.whose.addAttribute)
	if o.Tenant == 0 {
		e.whose.addWord("(no tenant)")
	}
}
