package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/cmd/varco/internal/daemon"
	"github.com/varco-limiter/varco/cmd/varco/internal/heap"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/ring"
)

const (
	loopback        = "127.0.0.1"
	defaultDataDir  = "varco-data"
	defaultHTTPPort = 8429
	defaultGRPCPort = 9429
	defaultPeerPort = 7429
)

// serveFlags is a daemon's configuration, and the flags that must be parsed to complete it.
type serveFlags struct {
	daemon.Config
	bind, advertise string
	log             logFlags
	kafka           kafkaFlags
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node. Alone, it is a whole region.

Every flag is also read from the environment: --data-dir from VARCO_DATA_DIR.
SIGTERM hands the node's partitions over and stops it. SIGHUP reads --policy again.

Off loopback, administration needs --admin-token-file. The files of the secret, the tokens
and TLS are read again when they change.`,
		Example: `  varco serve --policy policy.yaml

  # The first of three founders; likewise b and c.
  varco serve --name a --bind 10.0.0.1 --secret-file varco.secret \
      --join 10.0.0.1,10.0.0.2,10.0.0.3 --bootstrap a,b,c --policy policy.yaml`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := readEnvironment(cmd.Flags()); err != nil {
				return err
			}
			return f.serve(cmd)
		},
	}
	n, flags := &f.Node, cmd.Flags()
	n.PeerTimeout, n.RemoveAfter = node.DefaultPeerTimeout, node.DefaultRemoveAfter
	flags.SortFlags = false
	flags.StringVar(&n.Name, "name", "", "this node's `name`, unique in its region (default the host name)")
	flags.StringVar(&n.Region, "region", node.DefaultRegion, "its region's `name`")
	flags.StringVar(&n.DataDir, "data-dir", defaultDataDir, "the `directory` of its identity and log")
	flags.StringVar(&f.PolicyFile, "policy", "", "a policy `file`, applied if the region has none or the file has changed")
	flags.BoolVar(&f.WatchPolicy, "watch-policy", false, "apply --policy whenever it changes")
	flags.StringVar(&f.GeoIPFile, "geoip", "", "a MaxMind database `file` that gives country and eu; reloaded when it changes")
	flags.StringVar(&f.bind, "bind", loopback, "the `address` of all four ports")
	flags.StringVar(&f.advertise, "advertise", "", "the `address` that other nodes reach it at (default --bind, or the machine's one private address)")
	flags.Uint16Var(&f.HTTPPort, "http-port", defaultHTTPPort, "the HTTP API's `port`; 0 picks a free one, as for the other three")
	flags.Uint16Var(&f.GRPCPort, "grpc-port", defaultGRPCPort, "the gRPC API's `port`")
	flags.Uint16Var(&n.PeerPort, "peer-port", defaultPeerPort, "the `port` for Raft and forwarded checks")
	flags.Uint16Var(&n.GossipPort, "gossip-port", ring.DefaultPort, "the `port` for gossip, TCP and UDP")
	flags.StringSliceVar(&n.Join, "join", nil, "other nodes' gossip ports, as `HOST[:PORT],...`; retried for ever")
	flags.StringSliceVar(&n.Bootstrap, "bootstrap", nil, "the region's founders, as `NAME,...`")
	flags.StringVar(&f.SecretFile, "secret-file", "", "a `file` from 'varco keygen', the same on every node; required off loopback")
	flags.StringVar(&f.Access.AdminToken, "admin-token-file", "", "a `file` with the token that administration needs; without one it is closed off loopback")
	flags.StringVar(&f.Access.APIToken, "api-token-file", "", "a `file` with the token that checks need (default none)")
	flags.StringVar(&f.Access.Cert, "tls-cert", "", "a PEM `file` with the certificate chain of the HTTP and gRPC ports")
	flags.StringVar(&f.Access.Key, "tls-key", "", "a PEM `file` with its private key")
	flags.StringVar(&f.Access.CA, "tls-ca", "", "a PEM `file` of authorities; every client must show a certificate that one of them signed")
	flags.Var(duration{&n.PeerTimeout}, "peer-timeout", "the silence after which an owner is out of reach")
	flags.Var(duration{&n.RemoveAfter}, "remove-after", "the silence after which a member is removed")
	flags.IntVar(&n.MaxBuckets, "max-buckets", node.DefaultMaxBuckets, "the `number` of buckets past which new subjects share overflow buckets")
	flags.IntVar(&f.MaxInFlight, "max-in-flight", server.DefaultMaxInFlight, "the `number` of checks in flight past which batches are refused; single checks have twice that")
	flags.BoolVar(&n.HoldUpgrade, "hold-upgrade", false, "keep the region's feature level from rising, so that any node can go back to the version before")
	f.log.register(flags)
	flags.StringVar(&f.Traces.Endpoint, "trace-endpoint", "", "send OpenTelemetry traces to this `URL`, a collector's OTLP port for HTTP")
	flags.Float64Var(&f.Traces.Ratio, "trace-ratio", 0, "the `share` to trace, from 0 to 1, of the calls that come from no trace")
	registerWebhook(flags, &f.Webhook)
	f.kafka.register(flags)
	return cmd
}

// readEnvironment gives each flag that the command line left out its VARCO_ variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "VARCO_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(name)); value != "" && !f.Changed && err == nil {
			err = flags.Set(f.Name, value)
			if err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	ctx, stop := untilSignal(cmd.Context(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	reread := make(chan os.Signal, 1)
	signal.Notify(reread, syscall.SIGHUP)
	defer signal.Stop(reread)

	f.Node.Logger = f.log.logger(cmd.ErrOrStderr())
	if err := f.complete(ctx); err != nil {
		return err
	}
	f.Kafka = f.kafka.config(cmd.Flags())
	go heap.Pace(ctx)
	d, err := daemon.Start(f.Config)
	if err != nil {
		return err
	}
	return d.Run(ctx, reread)
}

// mostInFlight is a gigabyte of checks, and more than an owner decides in a peer timeout.
const mostInFlight = 1_000_000

// complete fills in the rest of f.Config.
func (f *serveFlags) complete(ctx context.Context) (err error) {
	n := &f.Node
	n.Join, n.Bootstrap = trimmed(n.Join), trimmed(n.Bootstrap)
	switch {
	case f.WatchPolicy && f.PolicyFile == "":
		return errors.New("--watch-policy needs a file to watch: add --policy")
	case n.MaxBuckets < 1:
		return errors.New("--max-buckets must be at least 1")
	case f.MaxInFlight < 1 || f.MaxInFlight > mostInFlight:
		return fmt.Errorf("--max-in-flight must be from 1 to %d", mostInFlight)
	}
	if n.Name == "" {
		n.Name, err = os.Hostname()
		if err != nil {
			return fmt.Errorf("this machine has no host name, so give --name: %w", err)
		}
	}
	n.Bind, err = daemon.Resolve(ctx, f.bind)
	if err != nil {
		return fmt.Errorf("--bind: %w", err)
	}
	if f.SecretFile == "" && !n.Bind.IsLoopback() {
		return fmt.Errorf("--bind %s is not loopback, so the node needs --secret-file: make one with 'varco keygen FILE' and give every node a copy", f.bind)
	}
	if f.advertise != "" {
		n.Advertise, err = daemon.Resolve(ctx, f.advertise)
		if err != nil {
			return fmt.Errorf("--advertise: %w", err)
		}
	} else if n.Bind.IsUnspecified() {
		n.Advertise, err = daemon.PrivateAddress(n.Bind)
	}
	return err
}

// trimmed reads "a, b," as a and b.
func trimmed(list []string) []string {
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return slices.DeleteFunc(list, func(s string) bool { return s == "" })
}
