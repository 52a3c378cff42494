package policy

import (
	"regexp"
	"strings"
)

// maxOutlined is how many changes an outline lists.
const maxOutlined = 100

// quotesValues is where a change begins to quote attributes' values.
var quotesValues = regexp.MustCompile(`\b(match|except)[: ].*`)

// Outline is a Diff in one line for a log. It leaves out what may be a secret: the values
// that a policy matches on, and those of its sections, such as a jwks_url's password.
func Outline(changes []Change) string {
	var texts []string
	for _, c := range changes[:min(len(changes), maxOutlined)] {
		if c.Section != "" {
			c.Text, _, _ = strings.Cut(c.Text, ":")
		}
		c.Text = quotesValues.ReplaceAllString(c.Text, "$1 …")
		texts = append(texts, c.String())
	}
	if len(changes) > maxOutlined {
		texts = append(texts, "…")
	}
	return strings.Join(texts, "; ")
}
