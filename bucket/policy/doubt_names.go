package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A limit is skipped for a request that lacks an attribute which it names, so a name that no
// caller sends turns it off. Callers may send any name, which is why these are only warnings.

// A mention is the first place where a limit names an attribute.
type mention struct {
	name string
	line int
	// counted says that it is in a per.
	counted bool
}

func (p *parser) mention(name string, line int, counted bool) {
	if _, known := p.policy.slots[name]; !known && len(p.mentions) < maxAttributeNames {
		p.mentions = append(p.mentions, mention{name, line, counted})
	}
}

// doubtNames runs last, once it is known which attributes identify gives.
func (p *parser) doubtNames() {
	identify := p.policy.Identify
	origins := identify.Headers
	if identify.JWT != nil {
		origins = slices.Concat(origins, identify.JWT.Claims)
	}
	given := each(origins, func(o Origin) string { return o.Attribute })
	unused := slices.DeleteFunc(slices.Clone(given), func(name string) bool {
		return slices.ContainsFunc(p.mentions, func(m mention) bool { return m.name == name })
	})
	for _, m := range p.mentions {
		if slices.Contains(given, m.name) || strings.HasPrefix(m.name, envoyPrefix) {
			continue
		}
		cause := m.doubt(len(given) > 0)
		if near := nearest(m.name, unused); near != "" && !slices.Contains(builtIn, m.name) {
			cause = "is not given by identify, whose " + quote(near) + " no limit uses; did you mean that?"
		}
		if cause != "" {
			p.warn(m.line, "%s %s", quote(m.name), cause)
		}
	}
}

var (
	builtIn = slices.Concat(ownAttributes, []string{"country", "eu"})

	// foreignNames are other tools' words, which no caller is likely to choose for itself.
	foreignNames = map[string]string{
		"remote_addr": "ip", "binary_remote_addr": "ip", "remote_host": "ip", "remote_ip": "ip", "remoteaddr": "ip",
		"x_forwarded_for": "ip", "http_x_forwarded_for": "ip", "x_real_ip": "ip", "http_x_real_ip": "ip", "req.ip": "ip", "request.ip": "ip",
		"ips": "ip", "cidr": "ip", "request_uri": "path", "paths": "path", "path_prefix": "path", "pathprefix": "path", "path_regex": "path",
		"req.path": "path", "request.path": "path", "request_method": "method", "methods": "method", "req.method": "method",
		"request.method": "method", "hosts": "host", "http_host": "host", "server_name": "host", "countries": "country",
	}
	// synonyms are good names for a caller of the API, but a gateway never gives them.
	synonyms = map[string]string{
		"client_ip": "ip", "clientip": "ip", "source_ip": "ip", "ip_address": "ip", "address": "ip", "src": "ip",
		"uri": "path", "url": "path", "route": "path", "endpoint": "path", "prefix": "path", "verb": "method", "hostname": "host",
	}

	gluedLengths = regexp.MustCompile(`^ip(?:v?[46])?[/:]([0-9]+)(?:/([0-9]+))?$`)
	gluedLower   = regexp.MustCompile(`^(?:to_?)?lower(?:case)?[(:](\w+)\)?$|^(\w+)[.:/](?:to_?)?lower(?:case)?(?:\(\))?$`)
	strayLength  = regexp.MustCompile(`^/[0-9]+$`)
	gluedNames   = regexp.MustCompile(`[+&;]+`)
	headerLike   = regexp.MustCompile(`^(?:(?:req\.|request\.)?headers?[.:]|http_x_|x-)|^(?:authorization|user-agent)$`)
	claimLike    = regexp.MustCompile(`^(?:jwt|claims?)[.:]`)
)

// doubt returns why no request is likely to have m, and what to write instead.
func (m mention) doubt(throughGateway bool) string {
	lower := strings.ToLower(m.name)
	plain := strings.Trim(lower, "$%{}<>:")
	own := foreignNames[strings.ReplaceAll(plain, "-", "_")]
	if own == "" && (throughGateway || plain != lower) {
		own = synonyms[plain]
	}
	switch {
	case lower != m.name && slices.Contains(builtIn, lower):
		return "is not the attribute " + quote(lower) + ": letter case matters in names"
	case own != "":
		return "is an attribute that Varco never gives; write " + own
	case headerLike.MatchString(plain), plain != lower && strings.HasPrefix(plain, "http_"):
		return "looks like a header, and those are not attributes by themselves; give it a name, as in identify: {headers: {api_key: X-Api-Key}}"
	case claimLike.MatchString(plain):
		return "looks like a token's claim, and those are not attributes by themselves; give it a name in identify's jwt, as in claims: {user: sub}"
	case m.counted && gluedNames.MatchString(m.name):
		return "is one attribute's name; for each combination, write per: [" + gluedNames.ReplaceAllString(m.name, ", ") + "]"
	case plain != lower && plain != "":
		return "is taken as a name, signs and all, since a policy has no variables; write " + bare(plain)
	case m.counted:
		return doubtSubject(lower)
	}
	return ""
}

// doubtSubject is for the names that are wrong only in a per.
func doubtSubject(name string) string {
	const cause = "is taken for an attribute's name, and a request without it is not limited; "
	if parts := gluedLengths.FindStringSubmatch(name); parts != nil {
		return cause + "to count by network, write ip /" + strings.TrimSuffix(parts[1]+" /"+parts[2], " /") + ", with the space"
	}
	if parts := gluedLower.FindStringSubmatch(name); parts != nil {
		return cause + "to ignore letter case, write " + parts[1] + parts[2] + " " + lowercase
	}
	parts := strings.FieldsFunc(name, func(c rune) bool { return c == '/' || c == ':' })
	switch {
	case len(parts) > 1 && slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(builtIn, part) }):
		return cause + "for each combination, write per: [" + strings.Join(parts, ", ") + "]"
	case slices.Contains([]string{"*", "all", "global", "everyone", "none", "null", "~", "false"}, name):
		return cause + "for one bucket for all, leave per out"
	case isPeriod(name):
		return cause + "a period belongs in the rate, as in rate: 100/minute"
	}
	return ""
}

// doubtStrayGroupings finds the words of a grouping that a comma or a bar has parted from
// their attribute. parts has the attributes of one per, as they are written.
func (p *parser) doubtStrayGroupings(parts []string, line int) {
	const text = "per: %s is taken for an attribute's name; to %s, write %s, with only a space between the words"
	address, name := "ip", ""
	var lengths []string
	lower := ""
	for _, part := range parts {
		first, _, _ := strings.Cut(part, " ")
		switch {
		case strayLength.MatchString(part):
			lengths = append(lengths, part)
		case strings.EqualFold(part, lowercase):
			lower = part
		case first == "ip":
			address = part
		case lower == "" || name == "": // the last before the word, or else the first after it
			name = first
		}
	}
	if lengths != nil {
		p.warn(line, text, quote(lengths[0]), "count by network", address+" "+strings.Join(lengths, " "))
	}
	if lower != "" {
		p.warn(line, text, quote(lower), "ignore letter case", cmp.Or(name, "email")+" "+lowercase)
	}
}

func isPeriod(word string) bool {
	_, err := ParseRate("1/" + word)
	return err == nil && len(word) > 1
}
