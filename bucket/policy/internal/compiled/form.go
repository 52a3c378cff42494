// Package compiled is the form in which a policy is stored: what its source meant on the
// day that it was applied, with every default resolved and every value normalised.
// It is for Varco's own packages. Others want policy.Load and Policy.Compiled.
//
// What was stored must mean the same for ever. So a field can be added, if its zero value
// means what was meant without it, but none can be renamed, removed or read another way.
// A version that does not know a field refuses the policies that use it.
package compiled

import (
	"net/netip"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Policy is a whole policy. Lists keep the source's order unless they say otherwise,
// since answers and explanations show it. An empty list is nil.
//
// The fields that JSON leaves out are stored in tables: see [Encode].
type Policy struct {
	Regions []bucket.Region `json:"regions,omitempty"`
	Limits  []Limit         `json:"-"`
	Parts   []Part          `json:"-"`
	// Part is the name of the part that this is. Its paths are not folded, whatever its main policy says.
	Part string `json:"part,omitzero"`

	FallbackFor   time.Duration `json:"fallback_for_ns"`
	FallbackPerIP *Limit        `json:"-"`

	TrustedProxies []netip.Prefix `json:"trusted_proxies,omitempty"`
	Headers        []Origin       `json:"headers,omitempty"`
	JWT            *JWT           `json:"jwt,omitempty"`
	MaxDelay       time.Duration  `json:"max_delay_ns,omitzero"`
	OpenAIHeaders  bool           `json:"openai_headers,omitzero"`
	// LoosePaths folds the paths of requests. Those in Limits are folded already.
	LoosePaths bool `json:"loose_paths,omitzero"`
}

// Part is the declaration of a part, with its share in percent.
type Part struct {
	Name  string    `json:"name"`
	Share int       `json:"share"`
	Match Condition `json:"-"`
}

// Limit is a limit with the conditions that lead a request to it.
type Limit struct {
	ID   bucket.LimitID `json:"id"`
	Name string         `json:"name"`
	// Line is where the limit starts in the source. It is shown, and means nothing.
	Line   int `json:"line,omitzero"`
	Filter `json:"-"`
	// Per is sorted. Each entry stands for the first of its attributes that is present.
	Per [][]string `json:"per,omitempty"`
	// Groupings are in the order of Per, for those of its attributes that have one.
	Groupings []Grouping `json:"groupings,omitempty"`
	Fair      *Fair      `json:"fair,omitempty"`

	Algorithm   string        `json:"algorithm"`
	OnPartition string        `json:"on_partition"`
	Home        bucket.Region `json:"home,omitzero"`
	Allowance   bucket.Units  `json:"allowance,omitzero"`
	Unit        string        `json:"unit,omitzero"`
	// Currency makes every amount of the limit billionths of it.
	Currency  bucket.Currency  `json:"currency,omitzero"`
	KeepUsage time.Duration    `json:"keep_usage_ns,omitzero"`
	Notify    []bucket.Percent `json:"notify,omitempty"`
	// Zone is an IANA name, or empty for UTC.
	Zone       string      `json:"zone,omitzero"`
	Schedule   []Scaling   `json:"schedule,omitempty"`
	Tuning     *Tuning     `json:"tuning,omitempty"`
	Reputation *Reputation `json:"reputation,omitempty"`
	Ban        *Ban        `json:"ban,omitempty"`

	Shadow       bool `json:"shadow,omitzero"`
	Hidden       bool `json:"hidden,omitzero"`
	ChargeAlways bool `json:"charge_always,omitzero"`
	CallerRate   bool `json:"caller_rate,omitzero"`

	// Rules has the limit's own rule, then one for each of Variants.
	Rules    []Rule    `json:"-"`
	Variants []Variant `json:"-"`
	// Salt deals the subjects among the variants' arms, if there are any.
	Salt uint64 `json:"salt,omitzero"`
	// Replaces has the names of other limits.
	Replaces []string `json:"replaces,omitempty"`
}

// Grouping counts several values of an attribute as one. A length of zero is the default:
// the whole address for IPv4, and 64 for IPv6.
type Grouping struct {
	Attribute string `json:"attribute"`
	IPv4Bits  uint8  `json:"ipv4_bits,omitzero"`
	IPv6Bits  uint8  `json:"ipv6_bits,omitzero"`
	Lowercase bool   `json:"lowercase,omitzero"`
}

// Fair makes a limit fair. By and Groupings make up a tenant, as a limit's Per and Groupings make up a
// subject. Without them all callers are one tenant, and only priorities count.
type Fair struct {
	By        [][]string `json:"by,omitempty"`
	Groupings []Grouping `json:"groupings,omitempty"`
}

// Variant is the requests that get one rule of a limit.
type Variant struct {
	ID     bucket.VariantID `json:"id"`
	Name   string           `json:"name"`
	Filter `json:"-"`
	Arm    *Arm `json:"arm,omitempty"`
}

// Arm is the lots from Start to before End, in thousandths of a percent.
type Arm struct {
	Start int64 `json:"start,omitzero"`
	End   int64 `json:"end,omitzero"`
}

// Rule is a [bucket.Rule], with all that it inherits.
type Rule struct {
	Rate      Rate          `json:"rate,omitzero"`
	Capacity  bucket.Units  `json:"capacity,omitzero"`
	Unlimited bool          `json:"unlimited,omitzero"`
	Adaptive  Adaptive      `json:"adaptive,omitzero"`
	StartsOn  int           `json:"starts_on,omitzero"`
	Cost      bucket.Units  `json:"cost"`
	Status    bucket.Status `json:"status"`
	Message   string        `json:"-"`
	Prices    []Price       `json:"-"`

	Weight   bucket.Weight   `json:"weight,omitzero"`
	Priority bucket.Priority `json:"priority,omitzero"`
}

// Price is a [bucket.Price]. Lists are sorted by unit.
type Price struct {
	Unit   string       `json:"unit"`
	Amount bucket.Units `json:"amount"`
	Per    bucket.Units `json:"per"`
}

// Rate is a [bucket.Rate].
type Rate struct {
	Count  bucket.Units  `json:"count,omitzero"`
	Period time.Duration `json:"period_ns"`
}

// Adaptive is a [bucket.Adaptive], or zero for a rate that demand does not move.
type Adaptive struct {
	Min  Rate         `json:"min"`
	Max  Rate         `json:"max"`
	Low  bucket.Scale `json:"low"`
	High bucket.Scale `json:"high"`
}

// Tuning is a [bucket.Tuning].
type Tuning struct {
	Confidence float64       `json:"confidence"`
	Every      time.Duration `json:"every_ns"`
	Few        int           `json:"few"`
	Watch      bool          `json:"watch,omitzero"`
}

// Reputation is a [bucket.Reputation].
type Reputation struct {
	Min      bucket.Scale  `json:"min"`
	Max      bucket.Scale  `json:"max"`
	HalfLife time.Duration `json:"half_life_ns"`
}

// Ban is a [bucket.BanRule].
type Ban struct {
	For    time.Duration `json:"for_ns"`
	Factor bucket.Scale  `json:"factor"`
	Max    time.Duration `json:"max_ns"`
	Forget time.Duration `json:"forget_ns,omitzero"`
}

// Scaling is a [bucket.Scaling].
type Scaling struct {
	Days  uint8         `json:"days,omitzero"`
	Start time.Duration `json:"start_ns,omitzero"`
	End   time.Duration `json:"end_ns,omitzero"`
	From  bucket.Date   `json:"from,omitzero"`
	Until bucket.Date   `json:"until,omitzero"`
	Scale bucket.Scale  `json:"scale"`
}

// Filter admits the requests that fit Match, if there is one, and do not fit Except.
type Filter struct{ Match, Except Condition }

// Condition fits when any of its clauses does.
type Condition []Clause

// Clause fits when all of its tests do.
type Clause []Test

// Test fits when its attribute fits any of its values.
type Test struct {
	Attribute string  `json:"attribute"`
	Values    []Value `json:"-"`
}

// Value is a network, or else a text in which * stands for any run of characters.
type Value struct {
	Text    Text         `json:"text,omitzero"`
	Network netip.Prefix `json:"network,omitzero"`
}

// Origin is the header or the claim that gives an attribute. Lists are sorted by attribute.
type Origin struct {
	Attribute string `json:"attribute"`
	Name      string `json:"name"`
}

// JWT is which tokens are believed, and what they give.
type JWT struct {
	JWKSURL   string   `json:"jwks_url,omitzero"`
	KeyFile   string   `json:"key_file,omitzero"`
	Issuer    string   `json:"issuer,omitzero"`
	Audiences []string `json:"audiences,omitempty"`
	// Algorithms are sorted.
	Algorithms []string      `json:"algorithms"`
	Leeway     time.Duration `json:"leeway_ns,omitzero"`
	Header     string        `json:"header"`
	Claims     []Origin      `json:"claims"`
}
