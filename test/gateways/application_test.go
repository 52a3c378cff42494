package gateways

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
)

const (
	pageOrigin = "https://app.example.com"
	errorPage  = "our own error page"
	appPage    = "the single page"
)

// echo is the application's answer.
func echo(method, target, body string) string {
	return fmt.Sprintf("app: %s %s %x", method, target, sha256.Sum256([]byte(body)))
}

// documents are the site's files. The application serves them too, for gateways that have no files.
var documents = map[string]string{"/index.html": appPage, "/error.html": errorPage, "/index.php": "<?php"}

// startApplication returns the addresses of one application, for HTTP and for FastCGI.
func startApplication(t *testing.T) (httpAddr, fastCGIAddr string) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), apiToken) {
			t.Errorf("the application was sent the API token: %v", r.Header)
		}
		// As one does that was open to other origins before it had a limiter.
		if r.Header.Get("Origin") == pageOrigin {
			w.Header().Set("Access-Control-Allow-Origin", pageOrigin)
		}
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/index.html", "/error.html":
			fmt.Fprint(w, documents[r.URL.Path])
		case "/missing":
			http.NotFound(w, r)
		default:
			fmt.Fprint(w, echo(r.Method, r.URL.RequestURI(), string(body)))
		}
	})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	go func() { _ = fcgi.Serve(l, handler) }()
	return server.Listener.Addr().String(), l.Addr().String()
}

// startBalancer puts a load balancer in front of a gateway. Like most, it adds to
// X-Forwarded-For and passes on every other header. It calls the client at 127.0.0.n
// 198.51.100.n, since the policy trusts loopback and no real client is there.
func startBalancer(t *testing.T, gateway string) string {
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", gateway
		r.Out.Header = r.In.Header.Clone()
		client, _, _ := net.SplitHostPort(r.In.RemoteAddr)
		hops := append(r.In.Header.Values("X-Forwarded-For"), strings.Replace(client, "127.0.0.", "198.51.100.", 1))
		r.Out.Header.Set("X-Forwarded-For", strings.Join(hops, ", "))
	}})
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
