package audit

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheActionsAreThoseOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/audit.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Action |")
	table, _, _ = strings.Cut(table, "\n\n")
	var listed []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|").FindAllStringSubmatch(table, -1) {
		listed = append(listed, strings.Split(cell[1], "`, `")...)
	}
	slices.Sort(listed)
	if listed = slices.Compact(listed); !slices.Equal(listed, actions) {
		t.Errorf("the manual has %q, and a query may ask for %q", listed, actions)
	}
}
