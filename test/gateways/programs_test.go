package gateways

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// A program is one gateway.
type program struct {
	name string
	// find says what is absent.
	find func() error
	// command prepares the gateway to listen on an address.
	command func(t *testing.T, listen string, b backends) *exec.Cmd
}

// backends are the addresses behind a gateway.
type backends struct {
	nodes []string
	app   string
}

var programs = []program{
	{"nginx", func() error { _, err := exec.LookPath(nginxPath()); return err }, nginx},
	{"caddy", func() error { _, err := exec.LookPath("caddy"); return err }, caddy},
	{"kong", func() error { _, err := os.Stat(luaModule); return err }, kongPlugin},
}

const (
	ndkModule = "/usr/lib/nginx/modules/ndk_http_module.so"
	luaModule = "/usr/lib/nginx/modules/ngx_http_lua_module.so"
)

// nginxPath allows for a user whose PATH has no /usr/sbin.
func nginxPath() string {
	if path, err := exec.LookPath("nginx"); err == nil {
		return path
	}
	return "/usr/sbin/nginx"
}

func shipped(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(proc.Root(t), "deploy", path))))
}

// replace fails if the shipped file no longer has the text.
func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	if strings.Count(text, old) != 1 {
		t.Fatalf("expected one %q in:\n%s", old, text)
	}
	return strings.Replace(text, old, with, 1)
}

// runNginx stands in for Debian's nginx.conf, with every path inside dir.
func runNginx(t *testing.T, dir, modules, http string) *exec.Cmd {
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
	return exec.Command(nginxPath(), "-e", "stderr", "-p", dir, "-c", conf)
}

// nginx runs the snippets with only the token put in. The site gets the test's addresses, and a
// few more locations of the kinds that users have.
func nginx(t *testing.T, listen string, b backends) *exec.Cmd {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "snippets"), os.DirFS(filepath.Join(proc.Root(t), "deploy", "nginx"))); err != nil {
		t.Fatal(err)
	}
	proc.WriteFile(t, filepath.Join(dir, "snippets", "varco-server.conf"),
		replace(t, shipped(t, "nginx/varco-server.conf"), `Varco-Token ""`, "Varco-Token "+apiToken))
	site := replace(t, shipped(t, "nginx/site.conf"), "127.0.0.1:3000", b.app)
	for i, node := range b.nodes {
		site = replace(t, site, fmt.Sprintf("127.0.0.1%d:8429", i+1), node)
	}
	site = replace(t, site, "listen 127.0.0.1:8080;", "listen "+listen+`;
		location /upload { include snippets/varco-limit.conf; client_max_body_size 8m; proxy_pass http://`+b.app+`; }
		location /redirected { include snippets/varco-limit.conf; try_files /no-such-file /; }
		location /forbidden { include snippets/varco-limit.conf; deny all; }`)
	return runNginx(t, dir, "", site)
}

// caddy runs the Caddyfile where it lies.
func caddy(t *testing.T, listen string, b backends) *exec.Cmd {
	shipped(t, "caddy/Caddyfile") // so that the go command knows what the result depends on
	shipped(t, "caddy/varco.caddy")
	dir := t.TempDir()
	_, port, _ := net.SplitHostPort(listen)
	cmd := exec.Command("caddy", "run", "--config", filepath.Join(proc.Root(t), "deploy", "caddy", "Caddyfile"))
	cmd.Env = []string{
		"HOME=" + dir, "XDG_CONFIG_HOME=" + dir, "XDG_DATA_HOME=" + dir,
		"PORT=" + port, "APP=" + b.app, "VARCO_NODES=" + strings.Join(b.nodes, " "), "VARCO_API_TOKEN=" + apiToken,
	}
	return cmd
}

// kongPlugin runs the plugin under nginx with Lua.
func kongPlugin(t *testing.T, listen string, b backends) *exec.Cmd {
	dir := t.TempDir()
	for _, from := range []string{filepath.Join(proc.Root(t), "deploy", "kong"), "testdata"} {
		if err := os.CopyFS(dir, os.DirFS(from)); err != nil {
			t.Fatal(err)
		}
	}
	location := func(path, conf string) string {
		return fmt.Sprintf(`location %s { access_by_lua_block { run{nodes = {"%s"}, api_token = %q, %s} } proxy_pass http://%s; }`,
			path, strings.Join(b.nodes, `", "`), apiToken, conf, b.app)
	}
	return runNginx(t, dir, "load_module "+ndkModule+"; load_module "+luaModule+";", `
		lua_package_path "`+dir+`/?.lua;;";
		init_by_lua_block { run = require "kong" }
		client_max_body_size 8m;
		server {
			listen `+listen+`;
			`+location("/", "")+location("/strict", "fault_tolerant = false, hide_client_headers = true")+`
		}`)
}

// start returns the gateway's address. A gateway cannot pick a port and tell it, so
// it is given one that was free a moment ago, and another if that has been taken.
func (p program) start(t *testing.T, b backends) string {
	for {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		addr := l.Addr().String()
		l.Close()
		process := proc.Start(t, p.name, p.command(t, addr, b))
		proc.Eventually(t, p.name+" to listen", func() error {
			if process.Exited() {
				return nil
			}
			return reachesApp(addr)
		})
		if !process.Exited() {
			return addr
		}
		if !strings.Contains(process.Log(), "already in use") {
			t.Fatalf("%s did not start", p.name)
		}
	}
}
