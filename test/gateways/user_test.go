package gateways

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

type answer struct {
	status int
	header http.Header
	body   string
}

// exchange writes the request by hand, since net/http would refuse an odd one.
func exchange(from net.IP, addr, host, line, body string, headers ...string) (answer, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}
	c, err := dialer.Dial("tcp", addr)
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

// user sends requests through a gateway, under a host name that no other test uses.
type user struct {
	*testing.T
	*gateway
	// ip is the user's own address. Without one the system chooses 127.0.0.1.
	ip net.IP
}

// from returns the user at 127.0.0.n.
func (u user) from(n byte) user {
	u.ip = net.IPv4(127, 0, 0, n)
	return u
}

func (u user) host() string { return fmt.Sprintf("%x.test", sha256.Sum224([]byte(u.Name()))) }

func (u user) send(line, body string, headers ...string) answer {
	u.Helper()
	a, err := exchange(u.ip, u.addr, u.host(), line, body, headers...)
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

// gets expects a status, and a body that starts with a text.
func (u user) gets(status int, start, line string, headers ...string) answer {
	u.Helper()
	a := u.send(line, "", headers...)
	if a.status != status || !strings.HasPrefix(a.body, start) {
		u.Fatalf("%s: want %d %q, got %d %v %.300s", line, status, start, a.status, a.header, a.body)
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

// hearsIfAllowed is hears for an allowed request, to which not every gateway can add a header.
func (u user) hearsIfAllowed(a answer, name, want string) {
	u.Helper()
	if u.kind == "traefik" {
		want = ""
	}
	u.hears(a, name, want)
}

// lists expects an item in a header that is a list.
func (u user) lists(a answer, name, item string) {
	u.Helper()
	for listed := range strings.SplitSeq(strings.Join(a.header.Values(name), ","), ",") {
		if strings.EqualFold(strings.TrimSpace(listed), item) {
			return
		}
	}
	u.Errorf("%s is %q, want %q in it", name, a.header.Values(name), item)
}
