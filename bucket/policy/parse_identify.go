package policy

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

const (
	maxTrustedProxies = 1000
	// maxOrigins bounds the headers, and the claims. Together with the attributes
	// that a request and GeoIP give, they fit in one check.
	maxOrigins      = 24
	maxSettingBytes = 2048
	maxLeeway       = 5 * time.Minute
	// longestDelay is under the 30 s for which Traefik waits, whatever it is told.
	longestDelay = 25 * time.Second
)

var (
	identifySection    = section{name: "identify", keys: []string{"trusted_proxies", "headers", "jwt", "paths"}}
	jwtSection         = section{name: "jwt", keys: []string{"jwks_url", "key_file", "issuer", "audience", "algorithms", "leeway", "header", "claims"}}
	forwardAuthSection = section{name: "forward_auth", keys: []string{"max_delay", "openai_headers"}}

	publicKeyAlgorithms = []string{"ES256", "ES384", "ES512", "EdDSA", "PS256", "PS384", "PS512", "RS256", "RS384", "RS512"}
	jwtAlgorithms       = slices.Concat(publicKeyAlgorithms, []string{"HS256", "HS384", "HS512"})

	// ownAttributes come from the request itself.
	ownAttributes = []string{"ip", "method", "path", "host"}
	headerPattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}$")
)

// gateway reads identify and forward_auth, after the limits.
func (p *parser) gateway(identify, answers fields) {
	g := &p.policy.Gateway
	if f := identify["trusted_proxies"]; f.set() {
		g.Identify.TrustedProxies = p.proxies(f)
	}
	g.Identify.JWT = p.jwt(identify["jwt"])
	g.Identify.Headers = p.origins(identify["headers"], "{api_key: X-Api-Key}", func(f field) string {
		if j := g.Identify.JWT; j != nil && slices.ContainsFunc(j.Claims, func(o Origin) bool { return o.Attribute == f.Key }) {
			p.fail(f.Line, "headers: a claim gives %s, so a header must not, or anyone could forge it; use two names, and per: a|b", quote(f.Key))
		}
		return p.headerName(f)
	})

	if answers["max_delay"].set() {
		g.ForwardAuth.MaxDelay = p.durationUpTo(answers["max_delay"], longestDelay)
	}
	g.ForwardAuth.OpenAIHeaders = p.flag(answers["openai_headers"])
	if p.faults == 0 && (identify != nil || answers != nil) && !answers["max_delay"].set() {
		p.warnOfLongDelays(g.ForwardAuth.MaxDelay)
	}
}

func (p *parser) warnOfLongDelays(most time.Duration) {
	for _, s := range p.policy.selectors {
		if s.limit.Algorithm.Delays() && !s.limit.Shadow && slices.ContainsFunc(s.limit.Rules, func(r *bucket.Rule) bool {
			return r.Rate.Count > 0 && float64(r.Capacity-1)*float64(r.Rate.Period) > float64(most)*float64(r.Rate.Count)
		}) {
			p.warn(s.line, "%q can ask for a delay above the %v that forward-auth waits; lower its burst, or set forward_auth: {max_delay: ...}", s.limit.Name, most)
		}
	}
}

func (p *parser) proxies(f field) (networks []netip.Prefix) {
	const what = "an address or a network, such as 10.0.0.0/8"
	items := oneOrMany(f)
	if len(items) > maxTrustedProxies {
		p.fail(f.Line, "%s: has %d entries; the most is %d", f.Key, len(items), maxTrustedProxies)
		return nil
	}
	for _, item := range items {
		text, ok := p.text(item, what)
		if !ok {
			continue
		}
		network, err := netip.ParsePrefix(text)
		if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
			network = netip.PrefixFrom(addr, addr.BitLen())
		} else if err != nil {
			p.expected(item, what)
			continue
		}
		if network.Addr().Is4In6() && network.Bits() >= 96 {
			network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
		}
		if network.Bits() == 0 {
			p.warn(item.Line, "%s: %s trusts everyone, so a client can choose its own address", f.Key, text)
		} else if network != network.Masked() {
			p.warn(item.Line, "%s: %s is read as the whole network %s", f.Key, text, network.Masked())
		}
		networks = append(networks, network.Masked())
	}
	return networks
}

// origins reads a map from attributes to names.
func (p *parser) origins(f field, example string, name func(field) string) (origins []Origin) {
	switch {
	case !f.set():
		return nil
	case f.Value.Kind != tree.Map:
		p.expected(f, "attributes and what gives each, such as "+example)
		return nil
	case len(f.Value.Fields) > maxOrigins:
		p.fail(f.Line, "%s: has %d entries; the most is %d", f.Key, len(f.Value.Fields), maxOrigins)
		return nil
	}
	for _, entry := range f.Value.Fields {
		if slices.Contains(ownAttributes, entry.Key) {
			p.fail(entry.Line, "%s: %s comes from the request itself; choose another name", f.Key, quote(entry.Key))
		}
		origins = append(origins, Origin{p.attribute(entry.Key, entry.Line).name, name(field(entry))})
	}
	slices.SortFunc(origins, func(a, b Origin) int { return strings.Compare(a.Attribute, b.Attribute) })
	return origins
}

func (p *parser) headerName(f field) string {
	const what = "a header's name, such as X-Api-Key"
	name, ok := p.text(f, what)
	if ok && !headerPattern.MatchString(name) {
		p.expected(f, what)
	}
	return strings.ToLower(name)
}

// line returns f as one short line of text, which is empty only if f is left out
// or at fault.
func (p *parser) line(f field, what string) string {
	text, ok := p.text(f, what)
	if ok && (text == "" || len(text) > maxSettingBytes || strings.ContainsFunc(text, unicode.IsControl)) {
		p.expected(f, fmt.Sprintf("%s, on one line of up to %d bytes", what, maxSettingBytes))
		return ""
	}
	return text
}

func (p *parser) durationUpTo(f field, most time.Duration) time.Duration {
	what := fmt.Sprintf("a duration from 0s to %gs", most.Seconds())
	text, ok := p.text(f, what)
	if !ok {
		return 0
	}
	d, err := ParseDuration(text)
	if err != nil || d > most {
		p.expected(f, what)
	}
	return d
}

func (p *parser) jwt(f field) *JWT {
	fs := p.fields(f, &jwtSection)
	if fs == nil {
		return nil
	}
	j := &JWT{
		JWKSURL:    p.jwksURL(fs["jwks_url"]),
		KeyFile:    p.line(fs["key_file"], "the path of a file on every node"),
		Issuer:     p.line(fs["issuer"], "the iss of your tokens"),
		Algorithms: p.algorithms(fs["algorithms"]),
		Leeway:     p.durationUpTo(fs["leeway"], maxLeeway),
		Header:     "authorization",
		Claims:     p.origins(fs["claims"], "{user: sub}", func(f field) string { return p.line(f, "a claim's name") }),
	}
	for _, item := range p.some(fs["audience"]) {
		j.Audiences = append(j.Audiences, p.line(item, "the aud of your tokens"))
	}
	if fs["header"].set() {
		j.Header = p.headerName(fs["header"])
	}
	switch fetched := fs["jwks_url"].set(); {
	case fetched == fs["key_file"].set():
		p.fail(f.Line, "jwt: expected one of jwks_url and key_file, since only a verified token is believed")
	case fetched && j.SharedSecret():
		p.fail(fs["algorithms"].Line, "algorithms: a JWKS is public, so HS256, HS384 and HS512 need a key_file")
	case fetched && (!fs["issuer"].set() || !fs["audience"].set()):
		p.warn(f.Line, "jwt: without both issuer and audience, a token that these keys signed for another service is believed too")
	}
	if claims := fs["claims"]; !claims.set() || claims.Value.Kind == tree.Map && len(claims.Value.Fields) == 0 {
		p.fail(f.Line, "jwt: has no claims, so a token would give nothing; write claims: {user: sub}")
	}
	return j
}

func (p *parser) jwksURL(f field) string {
	const what = "a URL such as https://id.example.com/jwks"
	text := p.line(f, what)
	if text == "" {
		return ""
	}
	switch u, err := url.Parse(text); {
	case err != nil, u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "":
		p.expected(f, what)
	case u.User != nil:
		p.fail(f.Line, "jwks_url: must not hold a user or a password, since anyone who can show the policy would see it")
	case u.Scheme == "http" && u.Hostname() != "localhost" && !normal.Addr(u.Host).IsLoopback():
		p.warn(f.Line, "jwks_url: over http, whoever is on the way can replace the keys; use https")
	}
	return text
}

func (p *parser) algorithms(f field) (names []string) {
	if !f.set() {
		return slices.Clone(publicKeyAlgorithms)
	}
	for _, item := range p.some(f) {
		text, ok := p.text(item, oneOf(jwtAlgorithms))
		if i := slices.IndexFunc(jwtAlgorithms, func(name string) bool { return strings.EqualFold(name, text) }); i >= 0 {
			names = append(names, jwtAlgorithms[i])
		} else if ok {
			p.expected(item, oneOf(jwtAlgorithms))
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return symmetric(name) != symmetric(names[0]) }) {
		p.fail(f.Line, "algorithms: HS256, HS384 and HS512 cannot be mixed with the others, or a public key could pass for the secret")
	}
	slices.Sort(names)
	return slices.Compact(names)
}
