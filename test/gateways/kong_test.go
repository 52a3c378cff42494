package gateways

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

const (
	ndkModule = "/usr/lib/nginx/modules/ndk_http_module.so"
	luaModule = "/usr/lib/nginx/modules/ngx_http_lua_module.so"
)

func findNginxWithLua() (string, error) {
	_, err := os.Stat(luaModule)
	if err != nil {
		return "", err
	}
	return lookFor("nginx")()
}

// kongPlugin runs the plugin under nginx with Lua. A scenario's text is more of the server block.
func kongPlugin(t *testing.T, path string, s site) *exec.Cmd {
	err := os.CopyFS(s.dir, os.DirFS(filepath.Join(proc.Root(t), "deploy", "kong")))
	if err != nil {
		t.Fatal(err)
	}
	write(t, s.dir, "kong.lua", string(must(os.ReadFile("testdata/kong.lua"))))
	return runNginx(t, path, s.dir, "load_module "+ndkModule+"; load_module "+luaModule+";", s.fill(`
		lua_package_path "`+s.dir+`/?.lua;;";
		init_by_lua_block { run = require "kong" }
		client_max_body_size 8m;
		server {
			listen `+s.listen+`;
			listen `+s.second+` http2;
			`+kongRoute("/", s.nodes, "")+kongRoute("/strict", s.nodes, "fault_tolerant = false, hide_client_headers = true")+s.sites["kong"]+`
		}`))
}

func kongRoute(path string, nodes []string, conf string) string {
	return fmt.Sprintf(`location %s { access_by_lua_block { run{nodes = {"%s"}, api_token = %q, %s} } proxy_pass http://{{app}}; }`,
		path, strings.Join(nodes, `", "`), apiToken, conf)
}

func kongOptions(u user) {
	u.hears(u.passes("GET /", "", "Test-Consumer: ada"), "RateLimit-Remaining", "0")
	u.refused(429, "GET /", "", "Test-Consumer: ada", "X-Consumer-Username: bob")
	u.passes("GET /", "", "X-Consumer-Username: ada") // a client cannot name a consumer
	u.hears(u.passes("GET /strict", ""), "RateLimit", "")
}

func kongGRPC(u user) {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	client := http.Client{Transport: &http.Transport{Protocols: &h2c}, Timeout: proc.Patience}
	defer client.CloseIdleConnections()

	u.passes("POST /login", "")
	u.passes("POST /login", "")
	u.passes("POST /report.html", "", "X-Api-Key: one")
	for path, detail := range map[string]string{"/login": message, "/report.html": "Top up."} {
		request := must(http.NewRequest(http.MethodPost, "http://"+u.second+path, nil))
		request.Host = u.host()
		request.Header = http.Header{"Content-Type": {"application/grpc+proto"}, "X-Api-Key": {"one"}}
		response, err := client.Do(request)
		if err != nil {
			u.Fatal(err)
		}
		response.Body.Close()

		const resourceExhausted = "8"
		u.hears(answer{header: response.Header}, "Grpc-Status", resourceExhausted)
		encoded := response.Header.Get("Grpc-Message")
		var p problem
		err = json.Unmarshal([]byte(must(url.PathUnescape(encoded))), &p)
		if err != nil || p.Detail != detail || strings.ContainsFunc(encoded, func(r rune) bool { return r < ' ' || r > '~' }) {
			u.Errorf("%s: the message is %q", path, encoded)
		}
	}
	// Over HTTP/1.1 that type is no gRPC call, to Kong or to the plugin.
	u.refused(429, "POST /login", "", "Content-Type: application/grpc")
}

func TestKongOverTLS(t *testing.T) {
	kong := need(t, "kong")
	w := newWorld(t, "a")
	node := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: w.cluster.Node("a").HTTP}))
	node.Config.ErrorLog = log.New(io.Discard, "", 0) // some handshakes are meant to fail
	node.StartTLS()
	t.Cleanup(node.Close)
	authority := write(t, t.TempDir(), "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: node.Certificate().Raw})))
	trust := "lua_ssl_trusted_certificate " + authority + ";"
	name := fmt.Sprintf("tls_server_name = %q", node.Certificate().DNSNames[0])

	for _, c := range []struct {
		name, nginx, conf string
		status            int
	}{
		{"verified", trust, name, http.StatusTooManyRequests},
		{"another name", trust, `tls_server_name = "other.test"`, http.StatusServiceUnavailable},
		{"an unknown authority", "", name, http.StatusServiceUnavailable},
		{"unverified", "", "tls_verify = false", http.StatusTooManyRequests},
	} {
		t.Run(c.name, func(t *testing.T) {
			route := kongRoute("/closed", []string{node.Listener.Addr().String()}, "fault_tolerant = false, tls = true, "+c.conf)
			u := user{T: t, gateway: w.start(t, kong, current, scenario{sites: map[string]string{"kong": c.nginx + route}})}
			// A later request finds the connection open, or has a handshake that need not wait.
			for range 20 {
				u.gets(c.status, "", "GET /closed")
			}
		})
	}
}
