package gateways

import (
	"bufio"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// message has all that could escape from a header, a JSON string or a gateway's own
// syntax.
const message = `Più piano, "amico" \ <b>$host</b> {http.request.host} 🐢`

// Each gateway is asked under its own host name, and so has its own buckets. None
// refills by a unit while the tests run, but for the leaky one.
const policy = `
identify:
  headers: {api_key: X-Api-Key, consumer: X-Consumer-Username}
  jwt: {jwks_url: "%s", issuer: "https://id.example.com", audience: shop, claims: {user: sub, tier: plan}}
forward_auth: {openai_headers: true}
limits:
  - name: api
    match: {path: /api/*}
    per: [host, user|ip]
    rate: 2/30d
    variants: [{name: vip, match: {tier: vip}, rate: 5/30d}]
  - {name: login, match: {method: POST, path: /login}, per: [host, ip], rate: 2/30d, message: '` + message + `'}
  - {name: plan, match: {path: /report.html}, per: [host, api_key], rate: 1/30d, status: 402, message: Top up.}
  - {name: tpm, match: {path: /report.html}, per: [host, api_key], rate: 9000/30d, unit: tokens}
  - {name: secret, match: {path: /quiet}, per: host, rate: 1/30d, hidden: true}
  - {name: smooth, match: {path: /smooth}, per: host, rate: 2/s, burst: 3, algorithm: leaky_bucket}
  - {name: consumer, per: [host, consumer], rate: 1/30d}
  - {name: counted, match: {path: [/count, /upload, /redirected, /strict]}, per: [host, path], rate: 1000/30d}
  - {name: closed, match: {path: /closed}, rate: 0/s}
`

const apiToken = "the-gateways-own-token"

// world is a cluster, an identity provider and an application.
type world struct {
	backends
	cluster *proc.Cluster
	key     ed25519.PrivateKey
}

func newWorld(t *testing.T) *world {
	public, private, _ := ed25519.GenerateKey(nil)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	t.Cleanup(provider.Close)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), apiToken) {
			t.Errorf("the application was sent the API token: %v", r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, echo(r.Method, r.RequestURI, string(body)))
	}))
	t.Cleanup(app.Close)

	adminFile, apiFile := filepath.Join(t.TempDir(), "admin"), filepath.Join(t.TempDir(), "api")
	proc.Must(t, "keygen", adminFile)
	proc.WriteFile(t, apiFile, apiToken)
	cluster := proc.StartCluster(t, fmt.Sprintf(policy, provider.URL), "--admin-token-file", adminFile, "--api-token-file", apiFile)
	w := &world{cluster: cluster, key: private}
	w.app = app.Listener.Addr().String()
	for _, n := range w.cluster.Running() {
		proc.Eventually(t, "the keys", func() error {
			if !strings.Contains(n.Log(), "loaded the keys") {
				return fmt.Errorf("%s has none", n.Name)
			}
			return nil
		})
	}
	return w
}

// echo is the application's answer.
func echo(method, target, body string) string {
	return fmt.Sprintf("app: %s %s %x", method, target, sha256.Sum256([]byte(body)))
}

func token(key ed25519.PrivateKey, user, plan string, lasts time.Duration) string {
	t := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": "https://id.example.com", "aud": "shop", "sub": user, "plan": plan, "exp": time.Now().Add(lasts).Unix(),
	})
	t.Header["kid"] = "one"
	return "Authorization: Bearer " + must(t.SignedString(key))
}

// A tap counts the connections over which a gateway asks one node. It stands where
// the node would, and closes when the node has gone.
type tap struct {
	net.Listener
	asking atomic.Int64
}

func newTap(t *testing.T, node string) *tap {
	tp := &tap{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { tp.Close() })
	go func() {
		for {
			gateway, err := tp.Accept()
			if err != nil {
				return
			}
			go tp.relay(gateway.(*net.TCPConn), node)
		}
	}()
	return tp
}

func (tp *tap) relay(gateway *net.TCPConn, addr string) {
	defer gateway.Close()
	node, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer node.Close()
	in := bufio.NewReader(gateway)
	if start, _ := in.Peek(len("GET /v1/")); string(start) == "GET /v1/" {
		tp.asking.Add(1)
	}
	sent := make(chan struct{})
	go func() {
		_, _ = io.Copy(node, in)
		_ = node.(*net.TCPConn).CloseWrite()
		close(sent)
	}()
	_, _ = io.Copy(gateway, node)
	_ = gateway.CloseWrite()
	<-sent
}

// A gateway is a running program, as an end user sees it.
type gateway struct {
	name, addr string
	taps       []*tap
}

func (w *world) start(t *testing.T, p program) *gateway {
	g, b := &gateway{name: p.name}, backends{app: w.app}
	for _, n := range w.cluster.Running() {
		tp := newTap(t, n.HTTP)
		g.taps, b.nodes = append(g.taps, tp), append(b.nodes, tp.Addr().String())
	}
	g.addr = p.start(t, b)
	return g
}

func (g *gateway) connections() (n int64) {
	for _, tp := range g.taps {
		n += tp.asking.Load()
	}
	return n
}

type answer struct {
	status int
	header http.Header
	body   string
}

// exchange writes the request by hand, since net/http would refuse an odd one.
func exchange(addr, host, line, body string, headers ...string) (answer, error) {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		return answer{}, err
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(proc.Patience))
	request := line + " HTTP/1.1\r\nHost: " + host + "\r\n"
	if body != "" {
		request += "Content-Length: " + strconv.Itoa(len(body)) + "\r\n"
	}
	for _, h := range headers {
		request += h + "\r\n"
	}
	go func() { _, _ = io.WriteString(c, request+"\r\n"+body) }() // a denial need not wait for it
	for in := bufio.NewReader(c); ; {
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return answer{}, err
		}
		text, err := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusContinue {
			return answer{response.StatusCode, response.Header, string(text)}, err
		}
	}
}

func reachesApp(addr string) error {
	a, err := exchange(addr, "probe", "GET /", "")
	if err == nil && a.body != echo("GET", "/", "") {
		return fmt.Errorf("got %d %s", a.status, a.body)
	}
	return err
}

// user sends requests through a gateway, under a host name that no other test uses.
type user struct {
	*testing.T
	*gateway
}

func (u user) send(line, body string, headers ...string) answer {
	u.Helper()
	a, err := exchange(u.addr, fmt.Sprintf("%x.test", sha256.Sum224([]byte(u.Name()))), line, body, headers...)
	if err != nil {
		u.Fatalf("%.80s: %v", line, err)
	}
	return a
}

// passes expects the application to get the very request.
func (u user) passes(line, body string, headers ...string) answer {
	u.Helper()
	a := u.send(line, body, headers...)
	method, target, _ := strings.Cut(line, " ")
	if a.status != http.StatusOK || a.body != echo(method, target, body) {
		u.Fatalf("%.80s did not reach the application: %d %v %.300s", line, a.status, a.header, a.body)
	}
	return a
}

type problem struct {
	Type, Detail string
	Status       int
	Violated     []string `json:"violated-policies"`
}

func (u user) refused(status int, line, body string, headers ...string) (answer, problem) {
	u.Helper()
	a := u.send(line, body, headers...)
	var p problem
	if err := json.Unmarshal([]byte(a.body), &p); err != nil || a.status != status || p.Status != status {
		u.Fatalf("%.80s: want a problem of status %d, got %d %v %.300s", line, status, a.status, a.header, a.body)
	}
	u.hears(a, "Content-Type", "application/problem+json")
	return a, p
}

// hears expects one line of a header, or none if want is empty. A final * stands for any text.
func (u user) hears(a answer, name, want string) {
	u.Helper()
	got := a.header.Values(name)
	prefix, open := strings.CutSuffix(want, "*")
	if want == "" && len(got) == 0 || want != "" && len(got) == 1 && (got[0] == want || open && strings.HasPrefix(got[0], prefix)) {
		return
	}
	u.Errorf("%s is %q, want %q", name, got, want)
}
