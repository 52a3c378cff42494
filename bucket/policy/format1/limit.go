package format1

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

const (
	tokenBucket   = "token_bucket"
	leakyBucket   = "leaky_bucket"
	fixedWindow   = "fixed_window"
	slidingLog    = "sliding_log"
	slidingWindow = "sliding_window"
	concurrency   = "concurrency"

	ruleKeys    = "name match except rate burst max cost starts_on status message adaptive"
	variantKeys = ruleKeys + " share"
	limitKeys   = ruleKeys + " per algorithm variants timezone schedule unit shadow hidden charge caller_rate" +
		" on_partition allowance replaces home reputation"

	// allSubjects is a share of 100%.
	allSubjects = 100_000
)

// A draft is a limit that is being read.
type draft struct {
	compiled.Limit
	// tunings has each `adaptive` of its rules.
	tunings []fields
}

func (l *draft) refills() bool { return l.Algorithm == tokenBucket || l.Algorithm == leakyBucket }

func (c *compiler) limit(item *node) compiled.Limit {
	fs := item.fields(limitKeys)
	item.require(fs["name"] != nil && (fs["rate"] != nil || fs["max"] != nil), "a name, and a rate or a max")
	l := &draft{Limit: compiled.Limit{
		Name:         fs["name"].name(),
		Line:         item.line,
		Filter:       c.filter(fs),
		Per:          c.per(fs["per"]),
		Algorithm:    fs["algorithm"].word(tokenBucket, leakyBucket, fixedWindow, slidingLog, slidingWindow, concurrency),
		OnPartition:  fs["on_partition"].word("lease", "deny", "allow"),
		Home:         bucket.Region(fs["home"].matching(regionPattern)),
		Unit:         fs["unit"].name(),
		Zone:         fs["timezone"].zone(),
		Schedule:     fs["schedule"].schedule(),
		Shadow:       fs["shadow"].flag(),
		Hidden:       fs["hidden"].flag(),
		ChargeAlways: fs["charge"].word("allowed", "always") == "always",
		CallerRate:   fs["caller_rate"].flag(),
	}}
	item.require(l.Home == "" || slices.Contains(c.regions, l.Home), "a home among the regions")
	item.require(l.Algorithm != concurrency || l.Schedule == nil && !l.CallerRate && !l.ChargeAlways, "only slots on a concurrency limit")
	l.ID = limitID(&l.Limit)
	for _, replaced := range fs["replaces"].some() {
		if name := replaced.name(); !slices.Contains(l.Replaces, name) {
			l.Replaces = append(l.Replaces, name)
		}
	}
	l.Reputation = l.reputation(fs["reputation"])
	l.Rules = []compiled.Rule{l.rule(fs, compiled.Rule{Cost: 1, Status: 429})}
	for _, variant := range fs["variants"].list(1000) {
		c.addVariant(l, variant)
	}
	l.Tuning = l.tuning()
	l.Allowance = l.allowance(fs["allowance"])
	l.checkStartsOn(fs["starts_on"], l.Rules...)
	c.prover.spendOnWarnings(&l.Limit)
	return l.Limit
}

func limitID(l *compiled.Limit) bucket.LimitID {
	parts := []string{l.Name, l.Algorithm}
	for _, choice := range l.Per {
		parts = append(parts, strings.Join(choice, "|"))
	}
	var input []byte
	for _, part := range parts {
		input = binary.BigEndian.AppendUint32(input, uint32(len(part)))
		input = append(input, part...)
	}
	sum := sha256.Sum256(input)
	return bucket.LimitID(binary.BigEndian.Uint64(sum[:]))
}

func (c *compiler) addVariant(l *draft, item *node) {
	fs := item.fields(variantKeys)
	item.require(fs["name"] != nil, "a name")
	v := compiled.Variant{Name: fs["name"].name(), Filter: c.filter(fs)}
	sum := sha256.Sum256([]byte(v.Name))
	v.ID = max(bucket.VariantID(binary.BigEndian.Uint32(sum[:])), 1)
	taken := slices.ContainsFunc(l.Variants, func(earlier compiled.Variant) bool { return earlier.ID == v.ID })
	item.require(!taken, "a name of its own")
	rule := l.rule(fs, l.Rules[0])
	l.checkStartsOn(fs["starts_on"], rule)
	if fs["share"] != nil {
		v.Arm = c.arm(l, v.Match, fs["share"])
		salt := sha256.Sum256([]byte("share " + l.Name))
		l.Salt = binary.BigEndian.Uint64(salt[:])
	}
	l.Rules = append(l.Rules, rule)
	l.Variants = append(l.Variants, v)
}

// arm places a share after those of the earlier variants that may fit the same requests.
func (c *compiler) arm(l *draft, match compiled.Condition, share *node) *compiled.Arm {
	size, percent := share.percentage()
	var start int64
	for _, earlier := range l.Variants {
		if earlier.Arm != nil && !c.prover.disjoint(earlier.Match, match) {
			start = max(start, earlier.Arm.End)
		}
	}
	share.require(percent && size <= allSubjects-start && l.Per != nil, "a percentage of the subjects that are left")
	return &compiled.Arm{Start: start, End: start + size}
}

// allowance is by default one second of refill, at most a tenth of the capacity, and at
// least 1 from a capacity of 100 up: the smallest of that among the rules that count.
func (l *draft) allowance(given *node) bucket.Units {
	if l.Algorithm == concurrency {
		return given.whole(0, 0, 0)
	}
	var defaults []bucket.Units
	most := bucket.Units(maxUnits)
	for _, r := range l.Rules {
		if r.Capacity == 0 {
			continue
		}
		second := r.Rate.Count * 1000 / bucket.Units(r.Rate.Period/time.Millisecond)
		allowance := min(second, r.Capacity/10)
		if r.Capacity >= 100 {
			allowance = max(allowance, 1)
		}
		defaults = append(defaults, allowance)
		most = min(most, r.Capacity)
	}
	if defaults == nil {
		return given.whole(0, 0, most)
	}
	return given.whole(slices.Min(defaults), 0, most)
}

func (l *draft) checkStartsOn(given *node, rules ...compiled.Rule) {
	monthly := slices.ContainsFunc(rules, func(r compiled.Rule) bool { return r.Rate.Period == month })
	given.require(given == nil || monthly || l.CallerRate && l.Algorithm == fixedWindow, "a monthly window for starts_on")
}
