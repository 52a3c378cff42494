package policy_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

// The model is the reference's words on paths, addresses and subjects, made of the standard
// library's parts. It shares no code with Match.

type modelLimit struct {
	match, except string // a pattern for the path, if any
	network       string
	variants      []modelVariant
	replaces      int // the index of another limit, or -1
	per           string
}

type modelVariant struct {
	match     string
	perSecond int
}

const modelRate = 10

type modelPolicy struct {
	limits         []modelLimit
	loose, format1 bool
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func randomModel(random *rand.Rand) *modelPolicy {
	pattern := func() string { return pick(random, "/a/*", "/b/*", "/a", "/A/", "/a/b", "*b", "/*/a/*", "/") }
	m := &modelPolicy{loose: random.IntN(2) == 0, format1: random.IntN(4) == 0}
	const count = 4
	for i := range count {
		l := modelLimit{
			match: pick(random, "", pattern(), pattern()), except: pick(random, "", "", pattern()),
			network:  pick(random, "", "", "", "192.0.2.0/25", "64:ff9b::/96"),
			replaces: pick(random, -1, -1, (i+1+random.IntN(count-1))%count),
			per:      pick(random, "path", "ip", "ip /24 /56", "user", "user lowercase"),
		}
		for range random.IntN(3) {
			l.variants = append(l.variants, modelVariant{pattern(), pick(random, 1, 5, 50)})
		}
		m.limits = append(m.limits, l)
	}
	return m
}

func (m *modelPolicy) source() string {
	var each []string
	for i, l := range m.limits {
		var tests, variants []string
		if l.match != "" {
			tests = append(tests, fmt.Sprintf("path: %q", l.match))
		}
		if l.network != "" {
			tests = append(tests, "ip: "+l.network)
		}
		for j, v := range l.variants {
			variants = append(variants, fmt.Sprintf("{name: v%d, match: {path: %q}, rate: %d/s}", j, v.match, v.perSecond))
		}
		text := fmt.Sprintf("name: l%d, rate: %d/s, per: %s, match: {%s}, variants: [%s]", i, modelRate, l.per, strings.Join(tests, ", "), strings.Join(variants, ", "))
		if l.except != "" {
			text += fmt.Sprintf(", except: {path: %q}", l.except)
		}
		if l.replaces >= 0 {
			text += fmt.Sprintf(", replaces: l%d", l.replaces)
		}
		each = append(each, "{"+text+"}")
	}
	if m.loose {
		return limits(each...) + loose
	}
	return limits(each...)
}

var modelParameters = regexp.MustCompile(`;[^/]*`)

func (m *modelPolicy) readings(target string) []string {
	decode := func(s string) string {
		decoded, _ := url.PathUnescape(s)
		return decoded
	}
	keepingSlashes := func(s string) string { return decode(strings.ReplaceAll(s, "%2f", "%252F")) }
	clean := func(s string) string {
		if last := s[strings.LastIndex(s, "/")+1:]; last == "" || last == "." || last == ".." {
			return strings.TrimSuffix(path.Clean(s), "/") + "/"
		}
		return path.Clean(s)
	}
	all := []string{clean(decode(target))}
	if m.loose || !m.format1 {
		all = append(all, clean(keepingSlashes(target)), keepingSlashes(clean(target)))
		if segments := strings.Split(target, "/"); slices.Contains(segments, ".") || slices.Contains(segments, "..") {
			all = append(all, keepingSlashes(target))
		}
	}
	if m.loose {
		all = slices.Insert(all, 0, clean(decode(modelParameters.ReplaceAllString(target, ""))))
		for i, reading := range all {
			names := strings.FieldsFunc(modelParameters.ReplaceAllString(reading, ""), func(c rune) bool { return c == '/' })
			all[i] = "/" + strings.ToLower(strings.Join(names, "/"))
		}
	}
	return all
}

func (m *modelPolicy) fits(pattern, reading string) bool {
	if m.loose {
		return glob(strings.ToLower(pattern), reading) || reading != "/" && glob(strings.ToLower(pattern), reading+"/")
	}
	return glob(pattern, reading)
}

func glob(pattern, s string) bool {
	if pattern == "" {
		return s == ""
	}
	if pattern[0] == '*' {
		return glob(pattern[1:], s) || s != "" && glob(pattern, s[1:])
	}
	return s != "" && s[0] == pattern[0] && glob(pattern[1:], s[1:])
}

type modelRequest struct {
	target, user string
	ip           netip.Addr
}

// client returns the address that a request counts as.
func (m *modelPolicy) client(r modelRequest) netip.Addr {
	if !m.format1 && strings.HasPrefix(r.ip.String(), "64:ff9b::") {
		addr, _ := netip.AddrFromSlice(r.ip.AsSlice()[12:])
		return addr
	}
	return r.ip
}

func (m *modelPolicy) matches(l modelLimit, r modelRequest, reading string) bool {
	network, err := netip.ParsePrefix(l.network)
	return (l.match == "" || m.fits(l.match, reading)) && (err != nil || network.Contains(r.ip) || network.Contains(m.client(r)))
}

func (m *modelPolicy) admits(l modelLimit, r modelRequest, reading string) bool {
	return m.matches(l, r, reading) && !m.fits(l.except, reading)
}

func (m *modelPolicy) subject(l modelLimit, r modelRequest, reading string) string {
	client := m.client(r)
	network := func(bits int) string { return "ip=" + netip.PrefixFrom(client, bits).Masked().String() }
	switch {
	case l.per == "path":
		return "path=" + reading
	case l.per == "user":
		return "user=" + r.user
	case l.per == "user lowercase":
		return "user=" + strings.ToLower(r.user)
	case l.per == "ip" && client.Is4():
		return "ip=" + client.String()
	case l.per == "ip":
		return network(64)
	case client.Is4():
		return network(24)
	}
	return network(56)
}

// A modelDraw is a limit that is met, at a rate, for a subject.
type modelDraw struct {
	limit     string
	perSecond int
	subject   string
}

func (m *modelPolicy) draws(r modelRequest) (draws []modelDraw) {
	all := m.readings(r.target)
	where := func(holds func(string) bool) []string {
		return slices.DeleteFunc(slices.Clone(all), func(reading string) bool { return !holds(reading) })
	}
	for i, l := range m.limits {
		standing := where(func(reading string) bool { return m.admits(l, r, reading) })
		if len(standing) == 0 && len(where(func(reading string) bool { return m.fits(l.except, reading) })) < len(all) {
			standing = where(func(reading string) bool { return m.matches(l, r, reading) })
		}
		var options []modelDraw
		kept := false
		for _, reading := range standing {
			kept = kept || !slices.ContainsFunc(m.limits, func(by modelLimit) bool { return by.replaces == i && m.admits(by, r, reading) })
			d := modelDraw{fmt.Sprint("l", i), modelRate, m.subject(l, r, reading)}
			if j := slices.IndexFunc(l.variants, func(v modelVariant) bool { return m.fits(v.match, reading) }); j >= 0 {
				d.perSecond = l.variants[j].perSecond
			}
			options = append(options, d)
		}
		if kept {
			draws = append(draws, slices.MinFunc(options, func(a, b modelDraw) int { return a.perSecond - b.perSecond }))
		}
	}
	return draws
}

func randomRequest(random *rand.Rand) modelRequest {
	target := "/"
	for range random.IntN(5) {
		target += pick(random, "a", "a", "b", "A", "%61", "..", "%2e%2e", ".", "", "a;x", "..;", ";") + pick(random, "/", "/", "/", "%2f")
	}
	ip := pick(random, "192.0.2.1", "192.0.2.200", "64:ff9b::192.0.2.1", "64:ff9b::192.0.2.200", "2001:db8:0:1::1", "2001:db8:0:2::1")
	return modelRequest{target + pick(random, "", "a", "b", "B;x", ".."), pick(random, "ada", "Ada"), netip.MustParseAddr(ip)}
}

func TestMatchAgreesWithTheModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		m := randomModel(random)
		p := parse(t, m.source())
		p.KeepFormat1(m.format1)
		// Two draws have one subject exactly if the model spells theirs alike.
		subjects, spellings := map[string]bucket.Subject{}, map[bucket.Subject]string{}
		for range 100 {
			r := randomRequest(random)
			got, want := match(t, p, check(fmt.Sprintf("path=%s user=%s ip=%s", r.target, r.user, r.ip))), m.draws(r)
			same := slices.EqualFunc(got, want, func(d bucket.Draw, w modelDraw) bool {
				if _, seen := subjects[w.subject]; !seen && spellings[d.Subject] == "" {
					subjects[w.subject], spellings[d.Subject] = d.Subject, w.subject
				}
				return d.Rule.Limit.Name == w.limit && int(d.Rule.Rate.Count) == w.perSecond && spellings[d.Subject] == w.subject
			})
			if !same {
				t.Fatalf("%s\nformat 1: %v; %+v, read as %q\nwant %v", m.source(), m.format1, r, m.readings(r.target), want)
			}
		}
	}
}
