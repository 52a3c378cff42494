package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var anyDate = regexp.MustCompile(`\d{4}-\d\d-\d\d`)

// TestTheBillingPage follows docs/billing.md, with a receiver for its warnings. Each output that the page
// shows must come, whatever the date.
func TestTheBillingPage(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits some seconds for usage and warnings")
	}
	page, err := os.ReadFile("../../docs/billing.md")
	if err != nil {
		t.Fatal(err)
	}
	var warned sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct {
			Type string
			Data struct{ Percent int }
		}
		if json.NewDecoder(r.Body).Decode(&message) == nil && message.Type == "usage.threshold" {
			warned.Store(fmt.Sprint(message.Data.Percent), true)
		}
	}))
	t.Cleanup(receiver.Close)

	var script, files, command string
	for i, block := range fenced.FindAllStringSubmatch(string(page), -1) {
		name, text := fmt.Sprint("block", i), block[2]
		switch {
		case block[1] == "yaml":
			name, _, _ = strings.Cut(strings.TrimPrefix(text, "# "), "\n")
		case block[1] == "text":
			script += "shows " + name + " " + command + "\n"
		case strings.HasPrefix(text, "varco dev "):
			script += "start dev" + strings.ReplaceAll(strings.TrimSpace(text)[len("varco"):], `"`, "") + " --nodes 1 --http-port 0 --grpc-port 0\n" +
				`await dev '(?s)  a +\S+ +(?P<addr>\S+)\n.*Ctrl-C'` + "\nenv VARCO_ADDR=$dev_addr\n"
		default:
			script, command = script+"exec sh -e "+name+"\n", name
		}
		files += "-- " + name + " --\n" + text
	}
	script += "warned 80\nwarned 100\n"

	path := filepath.Join(t.TempDir(), "billing.txtar")
	if err := os.WriteFile(path, []byte(script+files), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files: []string{path},
		Setup: func(env *testscript.Env) error {
			env.Values[processesKey] = processes{}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("HOOK", receiver.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": start, "await": await, "shows": showsInTime,
			"warned": func(ts *testscript.TestScript, _ bool, args []string) {
				if !eventually(func() bool { _, ok := warned.Load(args[0]); return ok }) {
					ts.Fatalf("no warning of %s%% came", args[0])
				}
			},
		},
	})
}

// showsInTime expects that the last commands printed a file. If they only read, they are repeated until they do.
func showsInTime(ts *testscript.TestScript, _ bool, args []string) {
	undated := func(name string) string { return anyDate.ReplaceAllString(ts.ReadFile(name), "DATE") }
	want, commands := strings.TrimSpace(undated(args[0])), ts.ReadFile(args[1])
	shown := func() bool { return strings.Contains(undated("stdout"), want) }
	again := func() bool { return ts.Exec("sh", "-e", args[1]) == nil && shown() }
	reads := strings.Contains(commands, "varco usage") || strings.Contains(commands, "varco why")
	if !shown() && (!reads || !eventually(again)) {
		ts.Fatalf("the page shows:\n%s", want)
	}
}
