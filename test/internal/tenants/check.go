package tenants

import "github.com/varco-limiter/varco/bucket"

// Check returns c as a node takes it.
func (c Call) Check() *bucket.Check {
	return &bucket.Check{
		Attributes: []bucket.Attribute{{Name: "case", Value: c.Case}, {Name: "tenant", Value: c.Tenant}, {Name: "plan", Value: c.Plan}},
		Cost:       1, Wait: c.Wait,
		Units: []bucket.Amount{{Unit: "tokens", Units: bucket.Units(c.Tokens)}},
	}
}
