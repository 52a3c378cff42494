package display

import (
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// An Arm is one rule of a limit, and what became of the checks that met it.
type Arm struct {
	Limit   string `json:"limit"`
	Variant string `json:"variant"`
	// Share is empty for a rule that has none.
	Share  string `json:"share"`
	Rate   string `json:"rate"`
	Checks int    `json:"checks"`
	// Denied includes those that a shadow limit would have.
	Denied int  `json:"denied"`
	Shadow bool `json:"shadow"`
}

// Shares knows which variants have a share of the subjects, as a policy does.
type Shares interface {
	Share(*bucket.Rule) (policy.Portion, bool)
}

// ArmOf finds a rule's checks among those that were counted.
func ArmOf(p Shares, rule *bucket.Rule, counted []*varcov1.RuleTraffic) Arm {
	a := Arm{Limit: rule.Limit.Name, Variant: rule.Variant, Rate: policy.DescribeSize(rule), Shadow: rule.Limit.Shadow}
	if share, ok := p.Share(rule); ok {
		a.Share = share.String()
	}
	for _, t := range counted {
		if t.Limit == a.Limit && t.Variant == a.Variant {
			a.Checks, a.Denied = int(t.Allowed+t.Denied+t.ShadowDenied+t.DeniedByOther), int(t.Denied+t.ShadowDenied)
		}
	}
	return a
}
