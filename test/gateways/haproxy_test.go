package gateways

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
)

// haproxy runs the sample. A scenario's text replaces the frontend's rules, which {{varco}}
// in it stands for, and may go on with more sections.
func haproxy(t *testing.T, path string, s site) *exec.Cmd {
	conf := s.withNodes(t, shipped(t, "haproxy/haproxy.cfg"))
	conf = replace(t, conf, "/etc/haproxy/varco.lua", write(t, s.dir, "varco.lua", shipped(t, "haproxy/varco.lua")))
	conf = replace(t, conf, "127.0.0.1:8080", s.listen)
	// Each thread has connections of its own, and a test counts them.
	global := "\nglobal\n nbthread 2\n"
	if s.roomy {
		global += " tune.bufsize 32768\n tune.http.maxhdr 1000\n"
	}
	conf = replace(t, conf, "\nglobal\n", global)
	if text := s.sites["haproxy"]; text != "" {
		rules := span(t, conf, "http-request lua.varco", "default_backend app")
		conf = replace(t, conf, rules, strings.ReplaceAll(text, "{{varco}}", rules))
	}
	if s.failClosed {
		conf = replace(t, conf, "allowed down", "allowed")
	}
	if s.cors {
		conf = replace(t, conf, "http-request lua.varco", shipped(t, "haproxy/cors.cfg")+"http-request lua.varco")
	}
	// The whole machine shares the names of abstract sockets.
	conf = strings.ReplaceAll(conf, "abns@varco", "abns@varco-"+port(s.listen))
	cmd := exec.Command(path, "-db", "-f", write(t, s.dir, "haproxy.cfg", s.fill(conf)))
	cmd.Env = []string{"VARCO_API_TOKEN=" + apiToken}
	return cmd
}

// The question to Varco is a little larger than the request, so there are requests that
// fit HAProxy's buffer and header count when their question does not.
func TestHAProxyPassesNoRequestForItsSize(t *testing.T) {
	p := need(t, "haproxy")
	u := user{T: t, gateway: newWorld(t, "a").start(t, p, current, scenario{})}
	seen := map[int]int{}
	for size := 14800; size < 16400; size += 40 {
		seen[u.send("GET /closed", "", "X-Pad: "+strings.Repeat("p", size)).status]++
	}
	var headers []string
	for i := range 105 {
		headers = append(headers, fmt.Sprintf("X-Pad-%d: p", i))
		seen[u.send("GET /closed", "", headers...).status]++
	}
	if len(seen) != 2 || seen[http.StatusTooManyRequests] == 0 || seen[http.StatusBadRequest] == 0 {
		t.Errorf("want only 429 and 400, and both; got %v", seen)
	}
}
