package gateways

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// traefik runs the three files of the sample. A scenario's text is more middlewares, of which
// the one named site is the router's. The one named limit is Varco, with its token.
func traefik(t *testing.T, path string, s site) *exec.Cmd {
	dir := filepath.Join(s.dir, "dynamic")
	nodes := s.withNodes(t, shipped(t, "traefik/nodes.yaml"))
	if s.failClosed {
		nodes = replace(t, nodes, "[varco-down, ", "[")
	}
	write(t, dir, "nodes.yaml", nodes)

	dynamic := replace(t, shipped(t, "traefik/dynamic.yaml"), "127.0.0.1:8429", s.second)
	dynamic = replace(t, dynamic, "API-TOKEN", apiToken)
	dynamic = replace(t, dynamic, "middlewares: [varco]", "middlewares: [site]")
	write(t, dir, "dynamic.yaml", s.fill(dynamic))
	varco := "varco"
	if s.balancer {
		varco = "varco-behind-balancer"
	}
	middlewares := "limit: {chain: {middlewares: [varco-token, " + varco + ", varco-no-token]}}, " +
		cmp.Or(s.sites["traefik"], "site: {chain: {middlewares: [limit]}}")
	middlewares = strings.Join(strings.Fields(middlewares), " ") // YAML takes no tabs
	write(t, dir, "site.yaml", "http: { middlewares: { "+middlewares+" } }")

	static := replace(t, shipped(t, "traefik/traefik.yaml"), "/etc/traefik/dynamic", dir)
	static = replace(t, static, "127.0.0.1:8080", s.listen)
	static = replace(t, static, "127.0.0.1:8429", s.second)
	if s.balancer {
		static = replace(t, static, "asDefault: true", "asDefault: true\n    forwardedHeaders: {trustedIPs: [127.0.0.1]}")
	}
	// Traefik would otherwise ask its makers for the latest version.
	static += "global: {checkNewVersion: false, sendAnonymousUsage: false}\n"
	return exec.Command(path, "--configfile", write(t, s.dir, "traefik.yaml", static))
}
