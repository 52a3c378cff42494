package gateways

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
)

// A node that takes the question and then fails is no outage: another one answers.
func TestOneFailingNodeLetsNothingThrough(t *testing.T) {
	w := newWorld(t, "a")
	for _, p := range programs {
		for name, f := range map[string]fault{"drops": drops, "answers 503": answers("503 Service Unavailable")} {
			t.Run("the node "+name+"/"+p.name, func(t *testing.T) {
				t.Parallel()
				u := user{T: t, gateway: w.start(t, need(t, p.name), current, scenario{})}
				u.taps[0].staysReady.Store(true)
				u.taps[0].fault.Store(&f)
				for range 9 {
					u.refused(429, "POST /closed", "a body")
				}
			})
		}
	}
}

// Caddy asks the second node from within the first one's answer, and the route must go on from there.
func TestCaddyPassesOnTheSecondNodesAnswer(t *testing.T) {
	w := newWorld(t, "a")
	for _, name := range []string{"caddy", "caddy-recent"} {
		for _, snippet := range []string{"varco", "varco_or_pass"} {
			t.Run(name+"/"+snippet, func(t *testing.T) {
				t.Parallel()
				site := "route {\nimport " + snippet + "\nreverse_proxy {{app}}\n}"
				u := user{T: t, gateway: w.start(t, need(t, name), current, scenario{sites: map[string]string{"caddy": site}})}
				f := answers("503 Service Unavailable")
				u.taps[0].staysReady.Store(true)
				u.taps[0].fault.Store(&f)
				for i := range 6 {
					u.hears(u.passes("POST /count", "a body"), "X-RateLimit-Remaining", strconv.Itoa(999-i))
				}
			})
		}
	}
}

// However the nodes fail, a request still meets the site's authentication, and nothing else stops it.
func TestOutages(t *testing.T) {
	w := newWorld(t, "a")
	// These wait for timeouts and use no processor, so all run at once, which t.Parallel would not allow.
	var all sync.WaitGroup
	for _, p := range programs {
		if _, applies := authentication.sites[p.kind]; !applies {
			continue
		}
		for name, f := range map[string]fault{"hang": hangs, "are starting": answers("503 Service Unavailable")} {
			all.Go(func() {
				t.Run("the nodes "+name+"/"+p.name, func(t *testing.T) {
					u := user{T: t, gateway: w.start(t, need(t, p.name), current, authentication)}
					u.fail(f)
					var both sync.WaitGroup
					both.Go(func() {
						t.Run("a stranger", func(t *testing.T) {
							user{T: t, gateway: u.gateway}.gets(http.StatusUnauthorized, "", "POST /closed")
						})
					})
					defer both.Wait()
					u.passes("POST /closed", "a body", password)
				})
			})
		}
	}
	all.Wait()
}
