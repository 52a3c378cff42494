package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Mechanisms are the kinds of SASL that a Connection knows.
var Mechanisms = []string{"plain", "scram-sha-256", "scram-sha-512"}

const dialTimeout = 10 * time.Second

// Connection is how to reach the brokers. Its functions are called for each connection, so
// certificates and passwords can be rotated.
type Connection struct {
	Brokers []string
	// TLS is nil for none.
	TLS func() (*tls.Config, error)
	// Mechanism is one of Mechanisms, or empty for no SASL.
	Mechanism, User string
	Password        func() (string, error)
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
	if c.TLS != nil {
		if _, err := c.TLS(); err != nil {
			return nil, err
		}
		options = append(options, kgo.Dialer(c.dialTLS))
	}
	if c.Mechanism != "" || c.User != "" || c.Password != nil {
		mechanism, err := c.sasl()
		if err != nil {
			return nil, err
		}
		if mechanism.Name() == "PLAIN" && c.TLS == nil {
			log.Warn("the Kafka password is sent in the clear: add --kafka-tls")
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return slices.Clip(options), nil
}

func (c Connection) dialTLS(ctx context.Context, network, addr string) (net.Conn, error) {
	config, err := c.TLS()
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config}
	return dialer.DialContext(ctx, network, addr)
}

func (c Connection) sasl() (sasl.Mechanism, error) {
	if c.Mechanism == "" || c.User == "" || c.Password == nil {
		return nil, errors.New("--kafka-sasl, --kafka-user and --kafka-password-file go together: give all three")
	}
	if _, err := c.Password(); err != nil {
		return nil, fmt.Errorf("--kafka-password-file: %w", err)
	}
	salted := func(context.Context) (scram.Auth, error) {
		password, err := c.Password()
		return scram.Auth{User: c.User, Pass: password}, err
	}
	switch strings.ToLower(c.Mechanism) {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := c.Password()
			return plain.Auth{User: c.User, Pass: password}, err
		}), nil
	case "scram-sha-256":
		return scram.Sha256(salted), nil
	case "scram-sha-512":
		return scram.Sha512(salted), nil
	}
	return nil, fmt.Errorf("--kafka-sasl %s: must be one of %s", c.Mechanism, strings.Join(Mechanisms, ", "))
}
