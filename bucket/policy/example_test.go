package policy_test

import (
	"fmt"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func ExamplePolicy_Match() {
	p, err := policy.Parse([]byte(policy.Example))
	if err != nil {
		panic(err)
	}
	draws, _ := p.Match(&bucket.Check{Cost: 1, Attributes: []bucket.Attribute{
		{Name: "path", Value: "//api/orders?page=2"},
		{Name: "user", Value: "ada"},
		{Name: "tier", Value: "vip"},
		{Name: "tenant", Value: "acme"},
	}}, nil)
	for _, d := range draws {
		fmt.Printf("%s %q %s\n", d.Rule.Limit.Name, d.Rule.Variant, d.Rule.Rate)
	}
	// Output:
	// api "vip" 150/s
	// plan "" 100000/month
}
