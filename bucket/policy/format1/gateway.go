package format1

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

var (
	publicKeyAlgorithms = []string{"ES256", "ES384", "ES512", "EdDSA", "PS256", "PS384", "PS512", "RS256", "RS384", "RS512"}
	secretAlgorithms    = []string{"HS256", "HS384", "HS512"}

	headerPattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}$")
)

func forwardAuth(p *compiled.Policy, n *node) {
	fs := n.fields("max_delay openai_headers")
	p.MaxDelay = fs["max_delay"].duration(2*time.Second, 0, 25*time.Second)
	p.OpenAIHeaders = fs["openai_headers"].flag()
}

func (c *compiler) identify(p *compiled.Policy, n *node) {
	fs := n.fields("trusted_proxies headers jwt")
	p.TrustedProxies = fs["trusted_proxies"].proxies()
	p.Headers = c.origins(fs["headers"], (*node).header)
	if fs["jwt"] == nil {
		return
	}
	p.JWT = c.jwt(fs["jwt"])
	for _, claim := range p.JWT.Claims {
		forgeable := slices.ContainsFunc(p.Headers, func(o compiled.Origin) bool { return o.Attribute == claim.Attribute })
		n.require(!forgeable, "no header for what a claim gives")
	}
}

func (n *node) proxies() (networks []netip.Prefix) {
	if n == nil {
		return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	}
	for _, item := range n.oneOrMany() {
		network, _ := netip.ParsePrefix(item.text())
		addr, err := netip.ParseAddr(item.text())
		if err == nil {
			network = netip.PrefixFrom(addr, addr.BitLen())
		}
		item.require(network.IsValid() && len(networks) < 1000, "up to 1000 addresses or networks")
		networks = append(networks, normalNetwork(network))
	}
	return networks
}

// origins reads a map from attributes to names.
func (c *compiler) origins(n *node, name func(*node) string) (origins []compiled.Origin) {
	for _, e := range n.pairs() {
		own := slices.Contains([]string{"ip", "method", "path", "host"}, e.key)
		n.require(!own && len(origins) < 24, "up to 24 attributes that are not the request's own")
		origins = append(origins, compiled.Origin{Attribute: c.attribute(n, e.key), Name: name(e.value)})
	}
	slices.SortFunc(origins, func(a, b compiled.Origin) int { return strings.Compare(a.Attribute, b.Attribute) })
	return origins
}

func (n *node) header() string { return strings.ToLower(n.matching(headerPattern)) }

func (n *node) setting() string {
	text := n.text()
	n.require(n == nil || text != "" && len(text) <= 2048 && !strings.ContainsFunc(text, unicode.IsControl), "one short line")
	return text
}

func (c *compiler) jwt(n *node) *compiled.JWT {
	fs := n.fields("jwks_url key_file issuer audience algorithms leeway header claims")
	j := &compiled.JWT{
		JWKSURL:    fs["jwks_url"].setting(),
		KeyFile:    fs["key_file"].setting(),
		Issuer:     fs["issuer"].setting(),
		Algorithms: fs["algorithms"].algorithms(),
		Leeway:     fs["leeway"].duration(0, 0, 5*time.Minute),
		Header:     "authorization",
		Claims:     c.origins(fs["claims"], (*node).setting),
	}
	for _, item := range fs["audience"].some() {
		j.Audiences = append(j.Audiences, item.setting())
	}
	if fs["header"] != nil {
		j.Header = fs["header"].header()
	}
	n.require(j.Claims != nil && (j.JWKSURL == "") != (j.KeyFile == ""), "claims, and one of jwks_url and key_file")
	if j.JWKSURL != "" {
		u, err := url.Parse(j.JWKSURL)
		n.require(err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != "" && u.User == nil, "a URL")
		n.require(!slices.Contains(secretAlgorithms, j.Algorithms[0]), "a key_file for a secret")
	}
	return j
}

// algorithms returns names of one family, sorted.
func (n *node) algorithms() (names []string) {
	if n == nil {
		return publicKeyAlgorithms
	}
	items := n.some()
	family := publicKeyAlgorithms
	if slices.ContainsFunc(secretAlgorithms, items[0].is) {
		family = secretAlgorithms
	}
	for _, item := range items {
		i := slices.IndexFunc(family, item.is)
		item.require(i >= 0, "algorithms of one family")
		names = append(names, family[i])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
