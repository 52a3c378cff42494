package traffic

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// missing is the attributes and units that are looked for, and that no request has had yet.
type missing []string

func newMissing(o *Options) (m missing) {
	for _, f := range newRecords(o).fields {
		if f.part != "time" && f.part != "cost" && f.part != "wait_ms" && !f.isDuration && f.part != policy.Replaced {
			m = append(m, f.part)
		}
	}
	return m
}

// without strikes out what c has.
func (m missing) without(c *bucket.Check) missing {
	return slices.DeleteFunc(m, func(part string) bool {
		unit, isUnit := strings.CutPrefix(part, unitPrefix)
		if isUnit {
			return slices.ContainsFunc(c.Units, func(u bucket.Amount) bool { return u.Unit == unit })
		}
		return slices.ContainsFunc(c.Attributes, func(a bucket.Attribute) bool { return a.Name == part && a.Value != "" })
	})
}
