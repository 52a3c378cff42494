package gateways

import (
	"net/http"
	"testing"
)

// The scenarios are only worth running if a sample can fail them. The released ones do.
func TestTheReleasedSamplesMiss(t *testing.T) {
	unlimited := func(line string) func(user) {
		return func(u user) {
			for range 3 {
				u.gets(200, "app: ", line)
			}
		}
	}
	w := newWorld(t, "a")
	for _, c := range []struct {
		program  string
		scenario scenario
		miss     func(user)
	}{
		{"nginx", frontController, unlimited("POST /login")},
		{"nginx", forbiddenPageFirst, unlimited("GET /closed")},
		{"nginx", namedLocation, func(u user) { u.gets(http.StatusForbidden, "<html>", "GET /closed") }},
		{"nginx", anotherOrigin, func(u user) {
			u.hears(u.gets(429, "{", "GET /closed", "Origin: "+pageOrigin), "Access-Control-Allow-Origin", "")
		}},
		{"caddy", frontController, unlimited("POST /login")},
		{"caddy", singlePageApp, unlimited("GET /api/items")},
		{"caddy", behindBalancer, func(u user) {
			u.passes("GET /address", "")
			u.refused(429, "GET /address", "")
			u.passes("GET /address", "", "X-Forwarded-Host: other.test")
		}},
		{"caddy", authentication, func(u user) {
			u.gets(http.StatusUnauthorized, "", "GET /")
			u.loseVarco()
			u.passes("GET /", "")
		}},
	} {
		t.Run(c.scenario.name+"/"+c.program, func(t *testing.T) {
			t.Parallel()
			c.miss(user{T: t, gateway: w.start(t, need(t, c.program), released, c.scenario)})
		})
	}
}

// A site that was written from the released sample gets what the snippets alone can mend.
func TestASiteKeepsWorkingWithNewSnippets(t *testing.T) {
	sample := scenario{name: "the sample", limits: func(u user) { loginIsLimited(u) }, outage: loginPasses}
	w := newWorld(t, "a")
	for _, c := range []struct {
		program  string
		scenario scenario
	}{
		{"nginx", sample}, {"nginx", frontController}, {"nginx", singlePageApp}, {"nginx", anotherOrigin},
		{"caddy", sample}, {"caddy", frontController}, {"caddy", behindBalancer},
	} {
		t.Run(c.scenario.name+"/"+c.program, func(t *testing.T) {
			t.Parallel()
			u := user{T: t, gateway: w.start(t, need(t, c.program), upgraded, c.scenario)}
			c.scenario.limits(u)
			u.loseVarco()
			c.scenario.outage(u)
		})
	}
	// Without recursive_error_pages the problem is lost, but not the denial.
	t.Run(forbiddenPageFirst.name+"/nginx", func(t *testing.T) {
		t.Parallel()
		u := user{T: t, gateway: w.start(t, need(t, "nginx"), upgraded, forbiddenPageFirst)}
		u.gets(200, "app: ", "GET /quiet")
		u.hears(u.gets(429, "<html>", "GET /quiet"), "Retry-After", "259*")
	})
}
