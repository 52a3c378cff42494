package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// A value of a match is any text, so a habit from another tool is valid and never fits.
// These doubts are only warnings: a caller may send that very text, and a policy that was
// once accepted stays so. Each returns its cause and the right spelling, or nothing.

// doubtValue warns of a value that no request is likely to have, and reports whether it did.
func (p *parser) doubtValue(name string, f field) bool {
	if strings.HasPrefix(name, envoyPrefix) {
		return false // An imported value means its very text.
	}
	if unremarkable(name, f.Value) || p.doubted == maxDoubted {
		return false
	}
	p.doubted++
	for _, doubt := range []func(name string, value *tree.Node) string{
		doubtTyping, doubtRegexp, doubtList, doubtOperator, doubtPath, doubtHost, doubtCountry, doubtMethod,
	} {
		if cause := doubt(name, f.Value); cause != "" {
			p.warn(f.Line, "%s: %s %s", name, quote(f.Value.Text), cause)
			return true
		}
	}
	return false
}

// maxDoubted bounds the values that are looked at closely, since aliases can make millions.
const maxDoubted = 20_000

// unremarkable reports cheaply that no doubt applies, as for most of a long list of keys or paths.
func unremarkable(name string, value *tree.Node) bool {
	text := value.Text
	sign := func(c rune) bool {
		return !inRange(c, 'a', 'z') && !inRange(c, 'A', 'Z') && !inRange(c, '0', '9') && !strings.ContainsRune("_-./:@*", c)
	}
	return name != "host" && name != "country" && name != "method" && !value.Null && !strings.ContainsFunc(text, sign) &&
		!strings.Contains(text, ".*") && !strings.Contains(text, "/:") && !strings.HasSuffix(text, "...")
}

// envoyPrefix starts the attributes that Varco makes of Envoy's descriptors.
const envoyPrefix = "envoy."

var variable = regexp.MustCompile(`^\$[A-Za-z_]\w*$|\$\{\w+.*\}|\{\{.+\}\}`)

func doubtTyping(_ string, value *tree.Node) string {
	text := value.Text
	switch trimmed := strings.TrimSpace(text); {
	case value.Null:
		return `is matched as that very text; for a request without the attribute write "", and for the text put it in quotes`
	case trimmed != text:
		return "starts or ends with a space, which a request must then have too; write " + quote(trimmed)
	case strings.IndexAny(text, "“”‘’„«") == 0:
		return "has curly quotes, which YAML takes for part of the text; write " + quote(strings.Trim(text, "“”‘’„«»"))
	case variable.MatchString(text):
		return "is matched as that very text, since a policy has no variables; write the value itself"
	}
	return ""
}

var (
	// A dot before a star is left out: gpt-4.* and api.* are good patterns.
	regexpSigns = regexp.MustCompile(`^~\*? *[\^/\\]|^\^|^\.\*.|^/.*\$$|\.\+|\\[.dw/]|\[\^|\[\w-\w|\(\?|\(\.\*|\([^ ()]*\|[^ ()]*\)`)
	regexpEnds  = regexp.MustCompile(`^(~\*? *)?\^?|\$$`)
	regexpRuns  = regexp.MustCompile(`\(?(\.[*+]|(\\[dw]|\[[^\]]+\])[*+]?)\)?`)
)

func doubtRegexp(name string, value *tree.Node) string {
	text := value.Text
	signs := regexpSigns.MatchString(text) || text == ".*"
	if !signs && (name != "path" || !strings.Contains(text, ".*")) {
		return ""
	}
	const cause = "looks like a regular expression, but only * is special, and stands for any text; write "
	pattern := strings.ReplaceAll(regexpRuns.ReplaceAllString(regexpEnds.ReplaceAllString(text, ""), "*"), `\`, "")
	switch {
	case strings.ContainsAny(pattern, "(|)[]{}?+"):
		return cause + "a list of patterns, such as [/a/*, /b/*]"
	case !signs:
		return cause + quote(pattern) + ", or " + quote(strings.ReplaceAll(text, ".*", "%2E*")) + " if you mean a dot"
	}
	return cause + quote(pattern)
}

var (
	// Commas and bars are common within values, as in a user agent or auth0|42, so they
	// count only between single words, or where the attribute never has one.
	betweenWords = regexp.MustCompile(` *, *| +(\||\|\||or|OR) +`)
	betweenNames = regexp.MustCompile(` +(or|OR) +|[ ,;|]+`)
	betweenPaths = regexp.MustCompile(`( +(or|OR) +|[ ,|]+)([/*])`)
)

func doubtList(name string, value *tree.Node) string {
	var items []string
	switch name {
	case "path":
		items = strings.Split(betweenPaths.ReplaceAllString(value.Text, "\n$3"), "\n")
		if !strings.ContainsAny(items[0], "/*") {
			return ""
		}
	case "host", "country":
		items = betweenNames.Split(value.Text, -1)
		if name == "country" && !all(items, func(item string) bool { return len(item) <= 2 }) {
			return "" // a name such as United States
		}
	default:
		items = betweenWords.Split(value.Text, -1)
	}
	items = slices.DeleteFunc(items, func(item string) bool { return item == "" })
	if len(items) < 2 || !all(items, func(item string) bool { return !strings.Contains(item, " ") }) {
		return ""
	}
	return "is one value; for several, write [" + strings.Join(abridged(each(items, asYAML)), ", ") + "]"
}

// asYAML is bare, with quotes too for a pattern that YAML would take for an alias.
func asYAML(text string) string {
	if strings.HasPrefix(text, "*") {
		return quote(text)
	}
	return bare(text)
}

var (
	negation   = regexp.MustCompile(`^(!=? *|not +|NOT +)(\S+)$`)
	comparison = regexp.MustCompile(`^[<>]=? *\d`)
)

func doubtOperator(name string, value *tree.Node) string {
	if parts := negation.FindStringSubmatch(value.Text); parts != nil {
		return fmt.Sprintf("is matched as that very text; to leave requests out, write except: {%s: %s}", name, asYAML(parts[2]))
	}
	if comparison.MatchString(value.Text) {
		return "is matched as that very text, since numbers are not compared; list the values, or send a class such as size: large"
	}
	return ""
}

var routeParameter = regexp.MustCompile(`/(:[A-Za-z_]\w*\??|\{[^/]*\}|<[^/]+>|\[[^/]+\]|\.\.\.$)`)

func doubtPath(name string, value *tree.Node) string {
	text := value.Text
	method, path, _ := strings.Cut(text, " ")
	switch {
	case name != "path":
	case slices.Contains(httpMethods, strings.ToUpper(method)) && path != "":
		return fmt.Sprintf("has a method, which is an attribute of its own; write {method: %s, path: %s}", method, asYAML(path))
	case routeParameter.MatchString(text):
		return "has a router's parameter, but only * stands for any text; write " + quote(routeParameter.ReplaceAllString(text, "/*"))
	case strings.Contains(text, `\`):
		return "has a backslash, which is no separator in a path; write " + quote(strings.ReplaceAll(text, `\`, "/"))
	case strings.Contains(strings.ToUpper(text), "%2F"):
		return "is read with a plain slash, so as an except, or a laxer variant, it does not take in a request that has %2F; write * in its place"
	}
	return ""
}

var hostExtras = regexp.MustCompile(`^[a-z]+://|\.?(:\d+|:\*)?(/.*)?$`)

func doubtHost(name string, value *tree.Node) string {
	text := value.Text
	if name != "host" || strings.Count(text, ":") > 1 && !strings.Contains(text, "://") || isNetwork(text) {
		return "" // An address has colons and slashes of its own.
	}
	host := hostExtras.ReplaceAllString(strings.ToLower(text), "")
	switch {
	case strings.HasPrefix(host, "."):
		return "starts with a dot, as no host does; write " + quote("*"+host)
	case host != text:
		return "never fits a gateway's host, which is in lower case, without a scheme, port, path or final dot; write " + quote(host)
	case strings.ContainsFunc(host, func(c rune) bool { return c > '~' }):
		return "never fits a gateway's host, which is in ASCII; write its xn-- form"
	}
	return ""
}

func doubtCountry(name string, value *tree.Node) string {
	const cause = "is not what GeoIP gives, which is an ISO code of two capital letters; write "
	switch code := strings.ToUpper(value.Text); {
	case name != "country", code == "", strings.Contains(code, "*"):
	case code == "UK":
		return cause + "GB"
	case code == "EU":
		return "is not a country; write eu: true"
	case len(code) != 2:
		return cause + "one such as IT"
	case code != value.Text:
		return cause + bare(code)
	}
	return ""
}

var httpMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"}

func doubtMethod(name string, value *tree.Node) string {
	method := strings.ToUpper(value.Text)
	known := func(m string) bool { return slices.Contains(httpMethods, m) }
	if name != "method" || known(method) || strings.Contains(method, "*") {
		return ""
	}
	several := strings.FieldsFunc(method, func(c rune) bool { return strings.ContainsRune("/+;&", c) })
	switch near := nearest(method, httpMethods); {
	case method == "ANY", method == "ALL":
		return "is matched as that very text; for every method, leave the key out"
	case len(several) > 1 && all(several, known):
		return "is one value; for several, write [" + strings.Join(several, ", ") + "]"
	case near != "" && len(method) > 3 && distance(method, near) == 1:
		return "is no method of HTTP; did you mean " + near + "?"
	}
	return ""
}
