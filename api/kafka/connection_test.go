package kafka

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// selfSigned returns a configuration for either end, with a certificate for 127.0.0.1 that
// is its own authority.
func selfSigned() *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, authorities := must(x509.CreateCertificate(nil, template, template, must(public, err), private)), x509.NewCertPool()
	authorities.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: authorities, RootCAs: authorities,
	}
}

func always[T any](v T) func() (T, error) { return func() (T, error) { return v, nil } }

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	n := readyNode(t)
	broker := selfSigned()
	for _, mechanism := range Mechanisms {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			mechanism := strings.ToUpper(mechanism) // as Kafka's own files spell it
			k := startBrokers(t, kfake.TLS(broker), kfake.EnableSASL(), kfake.Superuser(mechanism, "varco", "s3cret word"))
			cfg := k.config()
			var password atomic.Value
			password.Store("outdated")
			cfg.TLS, cfg.Mechanism, cfg.User = always(broker), mechanism, "varco"
			cfg.Password = func() (string, error) { return password.Load().(string), nil }
			b := newBridge(cfg).start(t, n)
			b.awaitLog(t, "cannot read top-ups")

			password.Store("s3cret word")
			k.dial = b.reader.dial
			k.produce(topUp(mechanism, 1))
			b.awaitCounts(t, [outcomes]uint64{applied: 1})
			if strings.Contains(b.logs.String(), "outdated") {
				t.Error("the password is in the log")
			}
		})
	}
	t.Run("stranger", func(t *testing.T) {
		t.Parallel()
		cfg := startBrokers(t, kfake.TLS(broker)).config()
		cfg.TLS = always(selfSigned())
		newBridge(cfg).start(t, n).awaitLog(t, "certificate signed by unknown authority")
	})
}

func TestMistakesNameTheirFlag(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"add --kafka-brokers":          func(c *Config) { c.Brokers = nil },
		"with no scheme":               func(c *Config) { c.Brokers = []string{"SSL://127.0.0.1:9093"} },
		"--kafka-brokers: ":            func(c *Config) { c.Brokers = []string{"127.0.0.1:port"} },
		"has nothing to do":            func(c *Config) { c.TopUpsTopic = "" },
		"must differ":                  func(c *Config) { c.EventsTopic = topUps },
		`--kafka-events-topic "a b"`:   func(c *Config) { c.EventsTopic = "a b" },
		"give all three":               func(c *Config) { c.Mechanism = "plain" },
		"--kafka-sasl gssapi: must be": func(c *Config) { c.Mechanism, c.User, c.Password = "gssapi", "u", always("word") },
	} {
		cfg := Config{Connection: Connection{Brokers: []string{"127.0.0.1"}}, TopUpsTopic: topUps}
		change(&cfg)
		if _, err := New(cfg, new(logs).logger()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
