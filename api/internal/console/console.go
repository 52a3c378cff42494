// Package console serves the pages under /ui/.
//
// It is a client of administration, as the command is: each call goes through the gate with the
// visitor's token, and then to the handler that gRPC would call (line.go). So rights, confinement,
// revocation and the audit trail need no code here. A node keeps nothing of a visitor, so any
// node can serve the next page (session.go).
package console

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/bucket"
)

const (
	root = "/ui/"
	// maxVisits is how many pages a node works on at once, so that they cannot take the processor from checks.
	maxVisits = 16
	// visitTimeout allows for nodes and regions that do not answer.
	visitTimeout = 30 * time.Second
)

// securityHeaders go with every answer. With no-referrer a browser would hide the Origin that tells
// the console's own forms from another site's.
var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"X-Frame-Options":              "DENY",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Cache-Control":                "no-store",
}

type console struct {
	backend  *backend
	pages    *http.ServeMux
	origins  http.CrossOriginProtection
	visiting chan struct{}
	// exporting is held by the one export that a node has in memory.
	exporting sync.Mutex
	compiled  compiledPolicies
}

// A handler answers a visit. Its error is shown as a page.
type handler func(*visit) error

// New returns the console of a node. A request's context must have an access.Caller with the sender's address.
func New(gate *access.Gate, service *admin.Service) http.Handler {
	c := &console{backend: newBackend(gate, service), pages: http.NewServeMux(), visiting: make(chan struct{}, maxVisits)}
	for pattern, h := range map[string]handler{
		"GET /ui/{$}":       overview,
		"GET /ui/subject":   subject,
		"POST /ui/subject":  search,
		"GET /ui/change":    proposeChange,
		"POST /ui/change":   makeChange,
		"GET /ui/limits":    limits,
		"GET /ui/limit":     limit,
		"GET /ui/usage.csv": c.exportUsage,
		"GET /ui/policy":    c.policy,
		"GET /ui/try":       try,
		"POST /ui/try":      search,
		"GET /ui/nodes":     nodes,
		"GET /ui/changes":   changes,
		"POST /ui/changes":  search,
		root:                func(*visit) error { return errNoPage },
	} {
		c.pages.Handle(pattern, c.serve(func(v *visit) error {
			if err := v.enter(); err != nil {
				return err
			}
			return h(v)
		}))
	}
	c.pages.Handle("GET /ui/sign-in", c.serve(askForToken))
	c.pages.Handle("POST /ui/sign-in", c.serve(signIn))
	c.pages.Handle("POST /ui/sign-out", c.serve(signOut))
	c.pages.HandleFunc("GET /ui/static/{name}", serveStatic)
	return c
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	defer c.backend.contain(func() { http.Error(w, explain(errFailed), http.StatusInternalServerError) })
	c.pages.ServeHTTP(w, r)
}

// contain keeps a fault in a page from ending the node, and its checks with it. Defer it in every goroutine.
func (b *backend) contain(instead func()) {
	if cause := recover(); cause != nil {
		b.service.Log.Error("a page of the console has failed", "cause", cause, "stack", string(debug.Stack()))
		instead()
	}
}

// A refusal is an error of the console's own.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

var (
	errNoPage    = &refusal{http.StatusNotFound, "the console has no such page"}
	errCrossSite = &refusal{http.StatusForbidden, "this request came from another site, so nothing was done"}
	errFailed    = &refusal{http.StatusInternalServerError, "the console has failed, and the node's log says why"}
	errBusy      = &refusal{http.StatusServiceUnavailable, "this node is working on too many pages: try again in a moment"}
)

func (c *console) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), visitTimeout)
		defer cancel()
		v := newVisit(ctx, c.backend, w, r)
		select {
		case c.visiting <- struct{}{}:
			defer func() { <-c.visiting }()
		default:
			v.fail(errBusy)
			return
		}
		err := c.check(r)
		if err == nil {
			err = h(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

// check lets another site link to a page, and do nothing else. It also reads the request's form.
func (c *console) check(r *http.Request) error {
	site := r.Header.Get("Sec-Fetch-Site")
	loadedByOther := (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
	if loadedByOther || c.origins.Check(r) != nil {
		return errCrossSite
	}
	if err := r.ParseForm(); err != nil {
		return &refusal{http.StatusBadRequest, "the address or the form is damaged"}
	}
	for name, values := range r.Form {
		if !utf8.ValidString(values[0]) {
			return bucket.Invalid(name, "is not UTF-8")
		}
	}
	return nil
}

func isInput(err error) bool {
	_, ok := errors.AsType[*bucket.InputError](err)
	return ok
}
