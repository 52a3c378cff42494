package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var fenced = regexp.MustCompile("(?ms)^```(sh|yaml|text)\n(.*?)^```$")

// TestTheTuningPage follows docs/tuning.md against a node. It saves each policy under
// the name in its first line, runs each command, and looks for each output that is shown.
func TestTheTuningPage(t *testing.T) {
	log, err := os.ReadFile("../../../shared/data/access.log")
	if err != nil {
		t.Skipf("the public access log is not beside this checkout: %v", err)
	}
	page, err := os.ReadFile("../../docs/tuning.md")
	if err != nil {
		t.Fatal(err)
	}
	script := "start dev dev --nodes 1 --http-port 0 --grpc-port 0\n" +
		`await dev '(?s)  a +\S+ +(?P<addr>\S+)\n.*curl'` + "\nenv VARCO_ADDR=$dev_addr\n"
	files := "-- access.log --\n" + string(log)
	for i, block := range fenced.FindAllStringSubmatch(string(page), -1) {
		name, text := fmt.Sprint("block", i), block[2]
		switch block[1] {
		case "yaml":
			name, _, _ = strings.Cut(strings.TrimPrefix(text, "# "), "\n")
		case "sh":
			script += "exec sh -e " + name + "\n"
		case "text":
			script += "shows " + name + "\n"
		}
		files += "-- " + name + " --\n" + text
	}
	// The page ends with the limit in force.
	script += "code 0 check ip=203.0.113.7 --cost 71\ncode 1 check ip=203.0.113.7 --cost 71\n"

	path := filepath.Join(t.TempDir(), "tuning.txtar")
	if err := os.WriteFile(path, []byte(script+files), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files: []string{path},
		Setup: func(env *testscript.Env) error {
			env.Values[processesKey] = processes{}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": start, "await": await, "code": code,
			"shows": func(ts *testscript.TestScript, _ bool, args []string) {
				if want := ts.ReadFile(args[0]); !strings.Contains(ts.ReadFile("stdout")+ts.ReadFile("stderr"), want) {
					ts.Fatalf("the page shows:\n%s", want)
				}
			},
		},
	})
}
