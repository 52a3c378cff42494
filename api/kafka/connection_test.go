package kafka

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// selfSigned returns the files of a certificate for 127.0.0.1 that is its own authority,
// and the configuration of a broker that has it and asks for it.
func selfSigned(t *testing.T) (certFile, keyFile string, broker *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der := must(x509.CreateCertificate(nil, template, template, must(public, err), private))
	certFile = file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	keyFile = file(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})))
	broker = &tls.Config{
		Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certFile, keyFile))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
	}
	broker.ClientCAs.AddCert(must(x509.ParseCertificate(der)))
	return certFile, keyFile, broker
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	n := readyNode(t)
	cert, key, broker := selfSigned(t)
	for _, mechanism := range Mechanisms {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			mechanism := strings.ToUpper(mechanism) // as Kafka's own files spell it
			k := startBrokers(t, kfake.TLS(broker), kfake.EnableSASL(), kfake.Superuser(mechanism, "varco", "s3cret word"))
			cfg := k.config()
			cfg.CAFile, cfg.CertFile, cfg.KeyFile = cert, cert, key
			cfg.Mechanism, cfg.User, cfg.PasswordFile = mechanism, "varco", file(t, "outdated")
			b := newBridge(cfg).start(t, n)
			b.awaitLog(t, "cannot read top-ups")

			must(0, os.WriteFile(cfg.PasswordFile, []byte("\uFEFFs3cret word\r\n"), 0o600))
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
		cfg.CAFile, _, _ = selfSigned(t)
		newBridge(cfg).start(t, n).awaitLog(t, "certificate signed by unknown authority")
	})
}

func TestMistakesNameTheirFlag(t *testing.T) {
	password := file(t, "word")
	for want, change := range map[string]func(*Config){
		"add --kafka-brokers":            func(c *Config) { c.Brokers = nil },
		"with no scheme":                 func(c *Config) { c.Brokers = []string{"SSL://127.0.0.1:9093"} },
		"--kafka-brokers: ":              func(c *Config) { c.Brokers = []string{"127.0.0.1:port"} },
		"has nothing to do":              func(c *Config) { c.TopUpsTopic = "" },
		"must differ":                    func(c *Config) { c.EventsTopic = topUps },
		`--kafka-events-topic "a b"`:     func(c *Config) { c.EventsTopic = "a b" },
		"has no certificate in PEM":      func(c *Config) { c.CAFile = password },
		"give both":                      func(c *Config) { c.CertFile = password },
		"--kafka-tls-key: tls: failed":   func(c *Config) { c.CertFile, c.KeyFile = password, password },
		"give all three":                 func(c *Config) { c.Mechanism = "plain" },
		"--kafka-sasl gssapi: must be":   func(c *Config) { c.Mechanism, c.User, c.PasswordFile = "gssapi", "u", password },
		"is empty":                       func(c *Config) { c.Mechanism, c.User, c.PasswordFile = "plain", "u", file(t, "\n") },
		"--kafka-password-file: open no": func(c *Config) { c.Mechanism, c.User, c.PasswordFile = "plain", "u", "nowhere" },
	} {
		cfg := Config{Connection: Connection{Brokers: []string{"127.0.0.1"}}, TopUpsTopic: topUps}
		change(&cfg)
		if _, err := New(cfg, new(logs).logger()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
