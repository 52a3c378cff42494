package gateways

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// runNginx stands in for Debian's nginx.conf, with every path inside dir.
func runNginx(t *testing.T, path, dir, modules, http string) *exec.Cmd {
	conf := filepath.Join(dir, "nginx.conf")
	proc.WriteFile(t, conf, modules+`
		daemon off; master_process off; pid nginx.pid; error_log stderr warn;
		events {}
		http {
			types { text/html html; }
			access_log off;
			client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
			uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			`+http+`
		}`)
	return exec.Command(path, "-e", "stderr", "-p", dir, "-c", conf)
}

// nginx runs the snippets with only the token put in. A scenario's text replaces the sample's
// location, and {{limit}} in it is what that location has of Varco.
func nginx(t *testing.T, path string, s site) *exec.Cmd {
	snippets := filepath.Join(s.dir, "snippets")
	write(t, snippets, "varco-limit.conf", s.snippet(t, "nginx/varco-limit.conf"))
	write(t, snippets, "varco-headers.conf", s.snippet(t, "nginx/varco-headers.conf"))
	server := replace(t, s.snippet(t, "nginx/varco-server.conf"), `Varco-Token ""`, "Varco-Token "+apiToken)
	if s.forbiddenPage {
		server = replace(t, server, "return 403;\n}", "error_page 403 /error.html; return 403;\n}")
	}
	if s.failClosed {
		server = replace(t, server, "@varco_down {\n    return 204;", "@varco_down {\n    return 503;")
	}
	write(t, s.dir, "passwords", "ada:{PLAIN}sesame\n")
	write(t, snippets, "varco-server.conf", server)
	if s.cors {
		write(t, filepath.Join(snippets, "varco-headers.d"), "cors.conf", shipped(t, "nginx/cors.conf"))
	}

	conf := s.withNodes(t, s.main(t, "nginx/site.conf"))
	conf = replace(t, conf, "listen 127.0.0.1:8080;", "listen "+s.listen+"; root {{root}}; "+s.nginxTop)
	if text := s.sites["nginx"]; text != "" {
		location := span(t, conf, "location / {", "}")
		limit, _, _ := strings.Cut(strings.TrimPrefix(location, "location / {"), "proxy_pass")
		conf = replace(t, conf, location, strings.ReplaceAll(text, "{{limit}}", limit))
	}
	return runNginx(t, path, s.dir, "", s.fill(conf))
}

func nginxLocations(u user) {
	for _, left := range []string{"999", "998"} {
		u.hears(u.send("GET /redirected", ""), "X-RateLimit-Remaining", left)
	}
	if a := u.send("GET /forbidden", ""); a.status != http.StatusForbidden || a.header.Get("Content-Type") != "text/html" {
		u.Errorf("nginx's own 403 became %d %v", a.status, a.header)
	}
	if a := u.send("GET /_varco", ""); a.status != http.StatusNotFound {
		u.Errorf("a client reached the internal location: %d", a.status)
	}
}
