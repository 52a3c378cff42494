package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// receiver is `receiver NAME SECRET-FILE`: a webhook's receiver at $NAME_url, which checks each message
// with the standard's own library. `await NAME` sees those that it took, and those that it refused.
func receiver(ts *testscript.TestScript, _ bool, args []string) {
	verifier, err := standard.NewWebhook(strings.TrimSpace(ts.ReadFile(args[1])))
	ts.Check(err)
	log := &process{ended: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // Half a body fails the check.
		if err := verifier.Verify(body, r.Header); err != nil {
			fmt.Fprintln(log, "refused", r.Header.Get(standard.HeaderWebhookID))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintln(log, "took", r.Header.Get(standard.HeaderWebhookID), string(body))
	}))
	ts.Defer(server.Close)
	running(ts)[args[0]] = log
	ts.Setenv(args[0]+"_url", server.URL)
}
