package tree

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/token"
)

const starHint = `; a pattern that starts with * needs quotes, as in "*.php"`

// syntaxMistake says what to do about an error of the parser, where the text shows that.
func syntaxMistake(err error, tokens token.Tokens, text []byte) Mistake {
	var syntax yaml.Error
	if !errors.As(err, &syntax) || syntax.GetToken() == nil {
		return Mistake{1, "not valid YAML: " + err.Error()}
	}
	m := Mistake{syntax.GetToken().Position.Line, "not valid YAML: " + syntax.GetMessage()}
	tabbed := strings.Contains(m.Text, "\t")
	if tabbed {
		m.Text = "not valid YAML: this line is indented with a tab; use spaces"
	}
	for _, t := range tokens {
		switch {
		case t.Type == token.AliasType && t.Position.Line == m.Line:
			return Mistake{m.Line, m.Text + starHint}
		case t.Indicator != token.QuotedScalarIndicator && strings.Contains(t.Value, "\u00a0"):
			return Mistake{m.Line, fmt.Sprintf("%s; line %d has a no-break space, which YAML does not take for a space", m.Text, t.Position.Line)}
		}
	}
	if remedy := remedyFor(lineAt(text, m.Line)); remedy != "" && !tabbed {
		m.Text = "not valid YAML: " + remedy
	} else if strings.Contains(m.Text, "not allowed in this context") {
		m.Text += "; check that this line and the next line up with the keys beside them"
	}
	return m
}

func lineAt(text []byte, number int) string {
	for line := range strings.Lines(string(text)) {
		number--
		if number == 0 {
			content, _, _ := strings.Cut(line, " #")
			return strings.TrimSpace(content)
		}
	}
	return ""
}

// slips are what people type for a line of YAML. The first that fits gives its remedy, in
// which $key and $value stand for those parts of the line.
var slips = []struct {
	line   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile("^```"), "this is the fence of a Markdown block; remove it, and the one at the end"},
	{regexp.MustCompile(`^-[A-Za-z{]`), "add a space after the dash"},
	{entry(`:(?P<value>[^\s:].*)`), "add a space after the colon: write $key: $value"},
	{entry(`(?: *= *| +)(?P<value>[^\s:][^:]*)`), "a key needs a colon: write $key: $value"},
	{entry(`: +(?P<value>[a-z_]+: .*)`), "the value of $key has a colon; quote it, or if it is a map write $key: {$value}"},
	{entry(`: +(?P<value>[^\s"'\[{&|>].*:(?: .*)?)`), `the value of $key has a colon, so quote it: write $key: "$value"`},
	{entry(`: +(?P<value>[@%` + "`" + `].*|\[[^\]]*\] *\w.*)`), `the value of $key starts with a sign of YAML's, so quote it: write $key: "$value"`},
	{entry(`: +'(?P<value>.*\w'\w.*)'`), `an apostrophe ends the quotes: write $key: "$value"`},
	{regexp.MustCompile(`[{\[].*[/$][{\[]`), "inside { } and [ ], a value that has brackets of its own needs quotes"},
}

func entry(afterKey string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:- +)?(?P<key>[a-z_]+)` + afterKey + `$`)
}

// longestSlip keeps a remedy, which repeats the line, to about a line itself.
const longestSlip = 300

func remedyFor(line string) string {
	if len(line) > longestSlip {
		return ""
	}
	for _, slip := range slips {
		if parts := slip.line.FindStringSubmatchIndex(line); parts != nil {
			return string(slip.line.ExpandString(nil, slip.remedy, line, parts))
		}
	}
	return ""
}
