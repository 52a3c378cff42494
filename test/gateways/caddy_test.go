package gateways

import (
	"os/exec"
	"strings"
	"testing"
)

// caddy runs the Caddyfile. A scenario's text replaces the sample's route, and {{varco}} in
// it is that route's import.
func caddy(t *testing.T, path string, s site) *exec.Cmd {
	snippets, conf := s.snippet(t, "caddy/varco.caddy"), s.main(t, "caddy/Caddyfile")
	if text := s.sites["caddy"]; text != "" {
		route := span(t, conf, "\n\troute {", "\n\t}")
		conf = replace(t, conf, route, "\n"+strings.ReplaceAll(text, "{{varco}}", span(t, route, "\timport varco", "\n")))
	}
	env := []string{
		"HOME=" + s.dir, "XDG_CONFIG_HOME=" + s.dir, "XDG_DATA_HOME=" + s.dir, "PORT=" + port(s.listen), "APP=" + s.app,
		"VARCO_NODES=" + strings.Join(s.nodes, " "), "VARCO_API_TOKEN=" + apiToken, "VARCO_FALLBACK_PORT=" + port(s.second),
	}
	switch {
	case s.balancer && s.edition == released:
		snippets = replace(t, snippets, "method GET", "method GET\ntrusted_proxies 127.0.0.1")
	case s.balancer:
		env = append(env, "VARCO_BALANCERS=127.0.0.1")
	}
	write(t, s.dir, "varco.caddy", snippets)
	cmd := exec.Command(path, "run", "--config", write(t, s.dir, "Caddyfile", s.fill(conf)))
	cmd.Env = env
	return cmd
}
