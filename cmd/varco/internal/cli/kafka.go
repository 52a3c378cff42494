package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/varco-limiter/varco/api/kafka"
	"github.com/varco-limiter/varco/cmd/varco/internal/credential"
)

// kafkaFlags are serve's --kafka- flags, before the files that they name have been read.
type kafkaFlags struct {
	kafka.Config
	tls          bool
	files        credential.TLSFiles
	passwordFile string
}

func (f *kafkaFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.Brokers, "kafka-brokers", nil, "Kafka's brokers, as `HOST[:PORT],...` (default none)")
	flags.StringVar(&f.TopUpsTopic, "kafka-topups-topic", "", "a `topic` whose messages become grants")
	flags.StringVar(&f.EventsTopic, "kafka-events-topic", "", "a `topic` for denials, exhausted plans and warnings")
	flags.StringSliceVar(&f.Shown, "kafka-event-attributes", []string{"tenant", "user", "ip"}, "the attributes whose values events may carry, as `NAME,...`, or none")
	flags.StringVar(&f.Group, "kafka-group", kafka.DefaultGroup, "how the consumer group's `name` starts")
	flags.BoolVar(&f.tls, "kafka-tls", false, "reach the brokers over TLS; implied by the next three")
	flags.StringVar(&f.files.CA, "kafka-tls-ca", "", "a PEM `file` of the authorities that sign for the brokers (default the system's)")
	flags.StringVar(&f.files.Cert, "kafka-tls-cert", "", "a PEM `file` with a certificate to show the brokers")
	flags.StringVar(&f.files.Key, "kafka-tls-key", "", "a PEM `file` with its private key")
	flags.StringVar(&f.Mechanism, "kafka-sasl", "", "the SASL `mechanism`: "+choices(kafka.Mechanisms))
	flags.StringVar(&f.User, "kafka-user", "", "the SASL user's `name`")
	flags.StringVar(&f.passwordFile, "kafka-password-file", "", "a `file` with the SASL password")
}

// config returns nil unless one of the flags was given.
func (f *kafkaFlags) config(flags *pflag.FlagSet) *kafka.Config {
	var given bool
	flags.Visit(func(flag *pflag.Flag) { given = given || strings.HasPrefix(flag.Name, "kafka-") })
	if !given {
		return nil
	}
	f.Brokers, f.Shown = trimmed(f.Brokers), trimmed(f.Shown)
	if f.tls || f.files != (credential.TLSFiles{}) {
		f.files.Prefix = "kafka-"
		f.TLS = f.files.Client
	}
	if f.passwordFile != "" {
		f.Password = func() (string, error) { return credential.ReadPassword(f.passwordFile) }
	}
	return &f.Config
}
