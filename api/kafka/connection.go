package kafka

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Mechanisms are the kinds of SASL that a Connection knows.
var Mechanisms = []string{"plain", "scram-sha-256", "scram-sha-512"}

// Connection is how to reach the brokers. The password and the client's certificate are
// read again for each connection, so they can be rotated.
type Connection struct {
	Brokers []string
	// TLS is implied by any of its files. Without CAFile the system's authorities are trusted.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	// Mechanism is one of Mechanisms, or empty for no SASL.
	Mechanism, User, PasswordFile string
}

func (c Connection) options(log *slog.Logger) ([]kgo.Opt, error) {
	if i := slices.IndexFunc(c.Brokers, func(b string) bool { return strings.Contains(b, "/") }); i >= 0 {
		return nil, fmt.Errorf("--kafka-brokers %s: give HOST[:PORT] with no scheme; --kafka-tls and --kafka-sasl say how to connect", c.Brokers[i])
	}
	if len(c.Brokers) == 0 {
		return nil, errors.New("the --kafka flags need brokers: add --kafka-brokers HOST[:PORT]")
	}
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID("varco"), kgo.DisableClientMetrics()}
	if err := kgo.ValidateOpts(options...); err != nil {
		return nil, fmt.Errorf("--kafka-brokers: %w", err)
	}
	encrypted := c.TLS || c.CAFile != "" || c.CertFile != "" || c.KeyFile != ""
	if encrypted {
		config, err := c.tls()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.Mechanism != "" || c.User != "" || c.PasswordFile != "" {
		mechanism, err := c.sasl()
		if err != nil {
			return nil, err
		}
		if mechanism.Name() == "PLAIN" && !encrypted {
			log.Warn("the Kafka password is sent in the clear: add --kafka-tls")
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return slices.Clip(options), nil
}

func (c Connection) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--kafka-tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, fmt.Errorf("--kafka-tls-ca: %s has no certificate in PEM", c.CAFile)
		}
	}
	if c.CertFile == "" && c.KeyFile == "" {
		return config, nil
	}
	if c.CertFile == "" || c.KeyFile == "" {
		return nil, errors.New("--kafka-tls-cert and --kafka-tls-key go together: give both")
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--kafka-tls-cert and --kafka-tls-key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (c Connection) sasl() (sasl.Mechanism, error) {
	if c.Mechanism == "" || c.User == "" || c.PasswordFile == "" {
		return nil, errors.New("--kafka-sasl, --kafka-user and --kafka-password-file go together: give all three")
	}
	if _, err := c.password(); err != nil {
		return nil, err
	}
	salted := func(context.Context) (scram.Auth, error) {
		password, err := c.password()
		return scram.Auth{User: c.User, Pass: password}, err
	}
	switch strings.ToLower(c.Mechanism) {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := c.password()
			return plain.Auth{User: c.User, Pass: password}, err
		}), nil
	case "scram-sha-256":
		return scram.Sha256(salted), nil
	case "scram-sha-512":
		return scram.Sha512(salted), nil
	}
	return nil, fmt.Errorf("--kafka-sasl %s: must be one of %s", c.Mechanism, strings.Join(Mechanisms, ", "))
}

func (c Connection) password() (string, error) {
	text, err := os.ReadFile(c.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("--kafka-password-file: %w", err)
	}
	password := strings.TrimRight(string(withoutBOM(text)), "\r\n")
	if password == "" {
		return "", fmt.Errorf("--kafka-password-file: %s is empty", c.PasswordFile)
	}
	return password, nil
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }
