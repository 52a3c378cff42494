package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/server"
)

func TestTokenAndTLS(t *testing.T) {
	t.Parallel()
	members, _ := startCluster(t, 1)
	lender := httptest.NewTLSServer(nil) // for its certificate
	lender.Close()
	trusting := &tls.Config{RootCAs: lender.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	ports := must(server.Listen(loopback, 0, 0))
	api := server.Start(ports, members[0].node, server.Options{APITokens: []string{"right"}, TLS: &tls.Config{Certificates: lender.TLS.Certificates}})
	t.Cleanup(func() { api.Shutdown(context.Background()) })

	for _, c := range []struct {
		cfg    client.Config
		err    error
		status int
	}{
		{client.Config{Token: "right\r\n", TLS: trusting}, nil, 404},
		{client.Config{Token: "wrong", TLS: trusting}, client.ErrForbidden, 503},
		{client.Config{TLS: trusting, WhenUnanswered: client.Deny}, client.ErrForbidden, 429},
		{client.Config{Token: "right"}, client.ErrUnanswered, 503},
	} {
		c.cfg.Addrs = []string{ports.GRPC()}
		limiter, answer := connect(t, c.cfg), httptest.NewRecorder()
		_, err := limiter.Charge(t.Context(), client.Request{Cost: -1})
		limiter.Middleware(client.MiddlewareOptions{})(http.NotFoundHandler()).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
		if !errors.Is(err, c.err) || answer.Code != c.status {
			t.Errorf("%+v: a refund got %v, and the middleware answered %d", c.cfg, err, answer.Code)
		}
	}
	if _, err := client.New(client.Config{Addrs: []string{ports.GRPC()}, Token: "old\nnew"}); err == nil {
		t.Error("two tokens were taken for one")
	}
}
