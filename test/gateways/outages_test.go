package gateways

import (
	"net/http"
	"sync"
	"testing"
)

// A node that takes the question and then fails is no outage: another one answers.
func TestOneFailingNodeLetsNothingThrough(t *testing.T) {
	w := newWorld(t, "a")
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			u := user{T: t, gateway: w.start(t, need(t, p.name), current, scenario{})}
			f := fault(drops)
			u.taps[0].fault.Store(&f)
			for range 9 {
				u.refused(429, "POST /closed", "a body")
			}
		})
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
