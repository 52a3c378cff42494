package policy

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

// Identify is how an HTTP request becomes attributes. It only names keys: each
// node reads or fetches them for itself.
type Identify struct {
	// TrustedProxies may say whom they forward for. Loopback by default.
	TrustedProxies []netip.Prefix
	// Headers are by attribute, and their names are in lower case.
	Headers []Origin
	// JWT is nil if tokens are not read.
	JWT *JWT
	// LoosePaths ignores the letter case, final slash and parameters of every check's path,
	// whether or not it came through a gateway.
	LoosePaths bool
}

// Origin is the header or the claim that gives an attribute.
type Origin struct{ Attribute, Name string }

// JWT is which tokens are believed, and what they give.
type JWT struct {
	// Exactly one of JWKSURL and KeyFile is set.
	JWKSURL, KeyFile string
	// Issuer and Audiences are not checked if they are empty.
	Issuer    string
	Audiences []string
	// Algorithms are sorted. Either all of them use a shared secret, or none does.
	Algorithms []string
	Leeway     time.Duration
	// Header carries the token. It is in lower case.
	Header string
	// Claims are by attribute. No header gives the same one.
	Claims []Origin
}

// SharedSecret reports whether KeyFile holds a secret in place of public keys.
func (j *JWT) SharedSecret() bool { return slices.ContainsFunc(j.Algorithms, symmetric) }

func symmetric(algorithm string) bool { return strings.HasPrefix(algorithm, "HS") }

// ForwardAuth is how a gateway is answered.
type ForwardAuth struct {
	// MaxDelay is the longest that an answer is held back for a leaky bucket.
	MaxDelay      time.Duration
	OpenAIHeaders bool
}

// Gateway is the part of a policy for callers that pass on a whole HTTP request.
type Gateway struct {
	Identify    Identify
	ForwardAuth ForwardAuth
}

// DefaultGateway returns what holds where a policy says nothing.
func DefaultGateway() Gateway {
	return Gateway{
		Identify:    Identify{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}},
		ForwardAuth: ForwardAuth{MaxDelay: 2 * time.Second},
	}
}

// ParseAddr reads an address as the ip attribute is read: without its brackets,
// port or zone. The result is invalid if s is no address.
func ParseAddr(s string) netip.Addr { return normal.Addr(s) }

func diffGateway(before, after *Gateway) []Change {
	const regrouped = "requests may now count against other subjects, whose buckets start afresh"
	settings := func(g *Gateway) []setting {
		j := cmp.Or(g.Identify.JWT, new(JWT))
		var leeway string
		if j.Leeway > 0 {
			leeway = j.Leeway.String()
		}
		paths := pathStyles[0]
		if g.Identify.LoosePaths {
			paths = pathStyles[1]
		}
		return []setting{
			{key: "identify: paths", shown: paths, warning: "requests may now meet other limits, and under per: path count against other subjects, whose buckets start afresh"},
			listSetting("identify: trusted_proxies", g.Identify.TrustedProxies, netip.Prefix.String, regrouped),
			listSetting("identify: headers", g.Identify.Headers, Origin.describe, regrouped),
			textSetting("identify: jwt: jwks_url", j.JWKSURL),
			textSetting("identify: jwt: key_file", j.KeyFile),
			textSetting("identify: jwt: issuer", j.Issuer),
			listSetting("identify: jwt: audience", j.Audiences, strconv.Quote, ""),
			{key: "identify: jwt: algorithms", shown: strings.Join(j.Algorithms, ", ")},
			{key: "identify: jwt: leeway", shown: leeway},
			{key: "identify: jwt: header", shown: j.Header},
			listSetting("identify: jwt: claims", j.Claims, Origin.describe, regrouped),
			{key: "forward_auth: max_delay", shown: g.ForwardAuth.MaxDelay.String()},
			{key: "forward_auth: openai_headers", shown: strconv.FormatBool(g.ForwardAuth.OpenAIHeaders)},
		}
	}
	changes := diffSettings("", "", settings(before), settings(after))
	for i := range changes {
		changes[i].Section, changes[i].Text, _ = strings.Cut(changes[i].Text, ": ")
	}
	return changes
}

func (o Origin) describe() string { return o.Attribute + " from " + strconv.Quote(o.Name) }

func textSetting(key, text string) setting {
	if text == "" {
		return setting{key: key}
	}
	return setting{key: key, shown: quote(text), exact: text}
}

func listSetting[T any](key string, items []T, describe func(T) string, warning string) setting {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = describe(item)
	}
	slices.Sort(texts)
	return setting{key: key, exact: strings.Join(texts, ", "), shown: strings.Join(abridged(texts), ", "), warning: warning}
}
