package promise_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A stage carries out the lines of a script, and says what came of each.
type stage interface {
	do(t *testing.T, verb string, args []string) (result string)
}

// TestScripts plays each file in testdata on the stage that its name starts with. A line is a
// verb and its arguments, and after "=>" what must come of it. A line that starts with "#" is a
// comment, and one that starts with "---" names a scenario, which gets a new stage.
func TestScripts(t *testing.T) {
	stages := map[string]func() stage{
		"ledger": func() stage { return new(owner) },
		"term":   func() stage { return newTermStage() },
		"lease":  func() stage { return new(member) },
		"vote":   func() stage { return new(poll) },
	}
	for name, newStage := range stages {
		script, err := os.ReadFile(filepath.Join("testdata", name+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		for _, scenario := range strings.Split(string(script), "\n--- ")[1:] {
			title, lines, _ := strings.Cut(scenario, "\n")
			t.Run(name+"/"+title, func(t *testing.T) { play(t, newStage(), lines) })
		}
	}
}

func play(t *testing.T, s stage, lines string) {
	for line := range strings.Lines(lines) {
		step, want, _ := strings.Cut(line, "=>")
		words := strings.Fields(step)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		if got := s.do(t, words[0], words[1:]); got != strings.TrimSpace(want) {
			t.Fatalf("%s => %s, want %s", strings.Join(words, " "), got, strings.TrimSpace(want))
		}
	}
}
