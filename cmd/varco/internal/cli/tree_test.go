package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// eachCommand holds every command to a rule, whoever adds one. Its name is without "varco".
func eachCommand(t *testing.T, check func(t *testing.T, name string, cmd *cobra.Command)) {
	walk(rootCommand(), func(cmd *cobra.Command) {
		name := strings.TrimPrefix(cmd.CommandPath(), "varco ")
		t.Run(name, func(t *testing.T) { check(t, name, cmd) })
	})
}

func TestEveryHelpHasAnExample(t *testing.T) {
	eachCommand(t, func(t *testing.T, _ string, cmd *cobra.Command) {
		var out strings.Builder
		code := Run(append(strings.Fields(cmd.CommandPath())[1:], "--help"), nil, &out, &out)
		_, examples, _ := strings.Cut(out.String(), "\nExamples:\n")
		examples, _, _ = strings.Cut(examples, "\n\nFlags:")
		if code != 0 || cmd.Short == "" || !strings.Contains(examples, cmd.CommandPath()) {
			t.Errorf("exit code %d:\n%s", code, &out)
		}
	})
}

var (
	// A call runs from "varco" to the end of its line, or to something of the shell's.
	call = regexp.MustCompile(`(?m)(?:^|[|&] ) *varco ((?:"[^"]*"|'[^']*'|[^|&<>#;\n])*)`)
	word = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
)

// parseCalls expects each call of varco in some shell to have a real command, flags and values.
func parseCalls(t *testing.T, shell string) {
	for _, found := range call.FindAllStringSubmatch(strings.ReplaceAll(shell, "\\\n", " "), -1) {
		var args []string
		for _, quoted := range word.FindAllString(found[1], -1) {
			args = append(args, strings.NewReplacer(`"`, "", `'`, "").Replace(quoted))
		}
		cmd, rest, err := rootCommand().Find(args)
		if err == nil {
			err = cmd.ParseFlags(rest)
		}
		if err == nil {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil || cmd.HasSubCommands() {
			t.Errorf("varco %s: %v", found[1], err)
		}
	}
}

func TestEveryExampleParses(t *testing.T) {
	eachCommand(t, func(t *testing.T, _ string, cmd *cobra.Command) { parseCalls(t, cmd.Example) })
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page(t, "cli.md")+page(t, "kafka.md"), -1) {
		parseCalls(t, block[1])
	}
}

func page(t *testing.T, name string) string {
	text, err := os.ReadFile("../../../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryCommandAndFlagIsInTheManual(t *testing.T) {
	manual := page(t, "cli.md")
	table, _, _ := strings.Cut(manual, "\n## ")
	eachCommand(t, func(t *testing.T, name string, cmd *cobra.Command) {
		if cmd.HasSubCommands() {
			return
		}
		// A row has `bucket get`, or `bucket reset`, `get`.
		spelt := "`" + cmd.Name()
		if parent := cmd.Parent(); parent.HasParent() {
			spelt = "`" + parent.Name() + " ([^|\n]*`(" + parent.Name() + " )?)?" + cmd.Name()
		}
		row := regexp.MustCompile(`(?m)^\| ([^|\n]*, )?` + spelt + "[ `].*").FindString(table)
		if row == "" {
			t.Errorf("%s is not in the first table of docs/cli.md", name)
		}
		pages := manual
		for _, link := range regexp.MustCompile(`\]\((\w+\.md)`).FindAllStringSubmatch(row, -1) {
			pages += page(t, link[1])
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !regexp.MustCompile(`--`+f.Name+`[^\w-]`).MatchString(pages) {
				t.Errorf("--%s is neither in docs/cli.md nor in a page that its command's row links to", f.Name)
			}
		})
	})
}

func TestWhateverReportsDoesSoInJSON(t *testing.T) {
	// These print a file of their own format, or a log.
	exempt := []string{"completion", "help", "keygen", "policy import", "policy schema", "serve"}
	eachCommand(t, func(t *testing.T, name string, cmd *cobra.Command) {
		if err := cmd.Flags().Set("output", "json"); (err != nil) != (cmd.HasSubCommands() || slices.Contains(exempt, name)) {
			t.Errorf("--output json: %v", err)
		}
	})
}

func TestEveryArgumentIsOfAKindThatCompletes(t *testing.T) {
	known := []string{"COMMAND", "FILE", "LIMIT", "NAME", "NAME=VALUE", "OLD", "PATH", "POLICY", "REVISION", "SHELL", "TESTS", "URL"}
	eachCommand(t, func(t *testing.T, _ string, cmd *cobra.Command) {
		for _, p := range parameters(cmd) {
			if !slices.Contains(known, p.name) {
				t.Errorf("complete.go knows no %s", p.name)
			}
		}
	})
}

func TestAMissingArgumentIsNamed(t *testing.T) {
	eachCommand(t, func(t *testing.T, _ string, cmd *cobra.Command) {
		needed := slices.DeleteFunc(parameters(cmd), func(p parameter) bool { return p.optional })
		if err := cmd.ValidateArgs(nil); (err != nil) != (len(needed) > 0) || err != nil && !strings.HasPrefix(err.Error(), needed[0].name+" is missing") {
			t.Errorf("%s: %v", cmd.Use, err)
		}
	})
}

func TestTablesAlignByWhatIsShown(t *testing.T) {
	var out strings.Builder
	var rows table
	rows.row("日本語", 1)
	rows.row("cafe\u0301", 2)
	rows.row("a line by itself")
	rows.row("\x1b", 3, "")
	rows.print(&out)
	if want := "日本語  1\ncafe\u0301    2\na line by itself\n\\x1b    3\n"; out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
