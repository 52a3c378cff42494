package gateways

import (
	"net/http"
	"sync"
	"testing"
)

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
