package console

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// maxTypedBytes keeps an address within what a node and a proxy take, however it is encoded.
	maxTypedBytes = 2048
	// hashDigits is as much of a hash as `varco top` shows.
	hashDigits = 8
)

// who is the subject or the request that a page is about: some attributes, or a subject's hash, or nobody.
type who struct {
	attributes map[string]string
	hash       string
	// sealed is how it came, if it has a secret.
	sealed string
}

var (
	// pair is NAME=VALUE or NAME: VALUE, with the value in quotes if it has spaces. Phones and mail programs curl them.
	pair          = regexp.MustCompile(`^([\w.-]+)\s*[=:]\s*("(?:[^"\\]|\\.)*"|[“„][^“”]*[”“]|\S+?)[,;]?(?:\s+|$)`)
	inCurlyQuotes = regexp.MustCompile(`^[“„]([^“”]*)[”“]$`)
	wholeHash     = regexp.MustCompile(`^[0-9a-fA-F]{32}$`)
)

// readPairs reads what was typed into a field. Its errors quote no value, which may be a secret.
// The names in single take one value, which must be in quotes if it could be meant as a pattern or a list.
func readPairs(field, text, example string, single []string) (map[string]string, error) {
	if len(text) > maxTypedBytes {
		return nil, bucket.Invalid(field, "has %d bytes; the most is %d", len(text), maxTypedBytes)
	}
	pairs := map[string]string{}
	for text != "" {
		m := pair.FindStringSubmatch(text)
		if m == nil {
			return nil, bucket.Invalid(field, "write NAME=VALUE, such as %s, and put a value with spaces in double quotes", example)
		}
		name, value := m[1], m[2]
		if _, repeated := pairs[name]; repeated {
			return nil, bucket.Invalid(field, "%s is given twice", name)
		}
		if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' && utf8.ValidString(unquoted) {
			value = unquoted
		} else if curled := inCurlyQuotes.FindStringSubmatch(value); curled != nil {
			value = curled[1]
		} else if looksLikeMany(value) && slices.ContainsFunc(single, func(s string) bool { return strings.EqualFold(s, name) }) {
			return nil, bucket.Invalid(field, "%s looks like a pattern or a list, and this takes one subject. "+
				"Put a space between attributes, or double quotes around a value that really has that text", name)
		}
		pairs[name], text = value, text[len(m[0]):]
	}
	return pairs, nil
}

// looksLikeMany reports whether a value has a wildcard or a separator. The stars of a mask are neither.
func looksLikeMany(value string) bool {
	return strings.ContainsAny(strings.TrimPrefix(value, policy.Masked), "*,;")
}

// readWho takes a name in any case for the one that the limits count by.
func readWho(text string, countedBy []string) (who, error) {
	if wholeHash.MatchString(text) {
		return who{hash: strings.ToLower(text)}, nil
	}
	typed, err := readPairs("subject", text, exampleOf(countedBy), countedBy)
	if err != nil {
		return who{}, err
	}
	w := who{attributes: map[string]string{}}
	for name, value := range typed {
		alike := slices.IndexFunc(countedBy, func(counted string) bool { return strings.EqualFold(counted, name) })
		if alike >= 0 && !slices.Contains(countedBy, name) {
			name = countedBy[alike]
		}
		if _, repeated := w.attributes[name]; repeated {
			return who{}, bucket.Invalid("subject", "%s is given twice", name)
		}
		if strings.HasPrefix(value, policy.Masked) {
			return who{}, bucket.Invalid("subject", "%s is masked here: type its whole value", name)
		}
		w.attributes[name] = value
	}
	return w, nil
}

// exampleOf returns a subject that the policy at hand could have.
func exampleOf(countedBy []string) string {
	for _, example := range []string{"tenant=acme", "user=ada", "ip=203.0.113.7"} {
		if name, _, _ := strings.Cut(example, "="); len(countedBy) == 0 || slices.Contains(countedBy, name) {
			return example
		}
	}
	return countedBy[0] + "=…"
}

// who reads whom the page is about.
func (v *visit) who() (who, error) {
	text, sealed := v.field("q"), v.field("sealed")
	if text != "" || sealed == "" {
		return readWho(text, v.rules.CountedBy())
	}
	text, err := v.unseal(sealed)
	if err != nil {
		return who{}, err
	}
	w, err := readWho(text, nil)
	w.sealed = sealed
	return w, err
}

// under returns w as a limit counts it, which may be more people than w is.
func (v *visit) under(w who, l *bucket.Limit) (who, error) {
	if w.hash != "" {
		return w, nil
	}
	counted, err := v.rules.SubjectUnder(l, w.attributes)
	return who{attributes: counted}, err
}

// whoInAddress is who, with any secret sealed for the addresses that the page will have.
func (v *visit) whoInAddress() (who, error) {
	w, err := v.who()
	if err == nil && w.Secret() && w.sealed == "" {
		w.sealed, err = v.seal(w.spell(false))
	}
	return w, err
}

// search turns a form that may have a secret into the address of its page.
func search(v *visit) error {
	target := strings.TrimPrefix(v.r.URL.Path, root)
	w, err := v.whoInAddress()
	switch {
	case err != nil && target == "subject":
		return lookup(v, err)
	case err != nil:
		return err
	}
	return v.redirect(w.address(target, v.r.Form))
}

// Secret reports whether any of the values may be one.
func (w who) Secret() bool { return w.spell(true) != w.spell(false) }

// Given reports whether there is anybody.
func (w who) Given() bool { return w.hash != "" || len(w.attributes) > 0 }

// String names w, with secrets masked.
func (w who) String() string {
	switch {
	case w.hash != "":
		return "subject " + w.hash[:hashDigits]
	case len(w.attributes) == 0:
		return "everyone"
	}
	return w.spell(true)
}

// Typed is what to put back in a field. A secret is not put back.
func (w who) Typed() string {
	if w.Secret() {
		return ""
	}
	return w.spell(false)
}

// Sealed is for a form that keeps a secret subject.
func (w who) Sealed() string { return w.sealed }

func (w who) spell(mask bool) string {
	if w.hash != "" {
		return w.hash
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(w.attributes)) {
		value := w.attributes[name]
		if shown, masked := policy.Mask(name, value); masked && mask {
			value = policy.Masked + shown
		}
		if quoted := strconv.Quote(value); value == "" || strings.ContainsAny(value, " “„") || looksLikeMany(value) || quoted != `"`+value+`"` {
			value = quoted
		}
		pairs = append(pairs, name+"="+value)
	}
	return strings.Join(pairs, " ")
}

// literal returns the attributes for a call that would refuse a value that looks like a pattern or a list.
// Such a value was typed in quotes, or readWho would have refused it.
func (w who) literal(countedBy []string) map[string]string {
	attributes := maps.Clone(w.attributes)
	for name, value := range attributes {
		if name != "ip" && slices.Contains(countedBy, name) && strings.ContainsAny(value, "*,") && !strings.Contains(value, `"`) {
			attributes[name] = `"` + value + `"`
		}
	}
	return attributes
}

func (w who) address(page string, query url.Values) string {
	query.Set("q", w.Typed())
	query.Set("sealed", w.sealed)
	return address(page, query)
}

// Link returns the address of a page about w, with more names and values in turn.
func (w who) Link(page string, pairs ...string) string {
	return link(page, append(pairs, "q", w.Typed(), "sealed", w.sealed)...)
}

// A mention is a subject in a list.
type mention struct {
	Label, Hash, Link string
	// typed has its attributes, if they are known and no secret.
	typed string
}

// mention links to a subject by its attributes if its label has them whole, and else by its hash.
func (v *visit) mention(limit, label, hash string) mention {
	m := mention{Label: label}
	w, err := readWho(label, nil)
	switch {
	case label == "everyone":
		m.Link = link("subject", "limit", limit)
	case err == nil && !w.Secret() && v.rules.Identifies(limit, w.attributes, hash):
		m.Link, m.typed = w.Link("subject"), w.Typed()
	case wholeHash.MatchString(hash):
		m.Hash, m.Link = hash[:hashDigits], link("subject", "q", hash)
	case label == "":
		m.Hash = hash[:min(len(hash), hashDigits)]
	}
	return m
}
