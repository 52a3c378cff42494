package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/cmd/varco/internal/daemon"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/node"
)

const (
	maxDevNodes = 9
	devStartup  = time.Minute
	silent      = slog.LevelError + 1
)

type devFlags struct {
	nodes              int
	policy, geoip      string
	httpPort, grpcPort uint16
	output             format
}

func devCommand() *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a throw-away cluster on this machine",
		Long: `Run a throw-away cluster in one process, on 127.0.0.1 alone.

Its data is removed when it stops. A policy file is applied whenever it changes.`,
		Example: `  varco dev
  varco dev --nodes 1 --policy policy.yaml`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.Flags().IntVar(&f.nodes, "nodes", 3, "the `number` of nodes")
	cmd.Flags().StringVar(&f.policy, "policy", "", "a policy `file` (default an example)")
	cmd.Flags().StringVar(&f.geoip, "geoip", "", "a MaxMind database `file` that gives country and eu")
	cmd.Flags().Uint16Var(&f.httpPort, "http-port", defaultHTTPPort, "the first node's HTTP `port`; the others take the next ones, and 0 picks free ones")
	cmd.Flags().Uint16Var(&f.grpcPort, "grpc-port", defaultGRPCPort, "the first node's gRPC `port`, likewise")
	f.output.register(cmd)
	return cmd
}

func (f *devFlags) run(cmd *cobra.Command) error {
	if f.nodes < 1 || f.nodes > maxDevNodes {
		return fmt.Errorf("--nodes must be from 1 to %d", maxDevNodes)
	}
	if int(max(f.httpPort, f.grpcPort))+f.nodes-1 > math.MaxUint16 {
		return fmt.Errorf("the ports of %d nodes would pass %d: choose lower ones", f.nodes, math.MaxUint16)
	}
	interrupted, stop := untilSignal(cmd.Context(), syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "varco-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Nodes that start and stop together miss each other, which is no news.
	var level slog.LevelVar
	level.Set(slog.LevelError)
	log := newLogger(cmd.ErrOrStderr(), &level)
	running, stopNodes := context.WithCancel(cmd.Context())
	var nodes sync.WaitGroup
	defer func() {
		level.Set(silent)
		stopNodes()
		nodes.Wait()
	}()

	var daemons []*daemon.Daemon
	for i := range f.nodes {
		cfg := f.config(i, dir, log)
		for _, d := range daemons {
			cfg.Node.Join = append(cfg.Node.Join, d.Node.GossipAddr())
		}
		d, err := daemon.Start(cfg)
		if err != nil {
			return err
		}
		daemons = append(daemons, d)
		nodes.Go(func() {
			if err := d.Run(running, nil); err != nil {
				cfg.Node.Logger.Error("stopped", "error", err)
			}
		})
	}
	if err := awaitReady(interrupted, daemons); err != nil || interrupted.Err() != nil {
		return err
	}
	level.Set(slog.LevelWarn)
	if !f.output.json() {
		f.welcome(cmd.OutOrStdout(), daemons)
	} else if err := printNodes(cmd.OutOrStdout(), daemons); err != nil {
		return err
	}
	flush(cmd)
	<-interrupted.Done()
	return nil
}

func devName(i int) string { return string(rune('a' + i)) }

func (f *devFlags) config(i int, dir string, log *slog.Logger) daemon.Config {
	port := func(first uint16) uint16 {
		if first == 0 {
			return 0
		}
		return first + uint16(i)
	}
	cfg := daemon.Config{
		Node: node.Config{
			Name: devName(i), Bind: netip.MustParseAddr(loopback),
			DataDir: filepath.Join(dir, devName(i)), Policy: []byte(policy.Example), Logger: log.With("node", devName(i)),
		},
		HTTPPort: port(f.httpPort), GRPCPort: port(f.grpcPort),
		PolicyFile: f.policy, WatchPolicy: true, GeoIPFile: f.geoip, Disposable: true,
	}
	for founder := range min(f.nodes, consensus.MaxVoters) {
		cfg.Node.Bootstrap = append(cfg.Node.Bootstrap, devName(founder))
	}
	return cfg
}

// awaitReady returns nil once every node is ready, or ctx has ended.
func awaitReady(ctx context.Context, daemons []*daemon.Daemon) error {
	deadline := time.Now().Add(devStartup)
	for _, d := range daemons {
		for err := d.Node.Ready(); err != nil; err = d.Node.Ready() {
			if time.Now().After(deadline) {
				return fmt.Errorf("the cluster did not form within %v: %w", devStartup, err)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-d.Node.Done():
				return errors.Join(err, d.Node.Err())
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	return nil
}

// printNodes is for a script that let the nodes pick their ports.
func printNodes(w io.Writer, daemons []*daemon.Daemon) error {
	var nodes []map[string]string
	for _, d := range daemons {
		self := d.Node.Identity()
		nodes = append(nodes, map[string]string{"name": self.Node, "region": self.Region, "http": d.Ports.HTTP(), "grpc": d.Ports.GRPC()})
	}
	return printValue(w, map[string][]map[string]string{"nodes": nodes})
}

func (f *devFlags) welcome(w io.Writer, daemons []*daemon.Daemon) {
	source := "the example policy"
	if f.policy != "" {
		source = f.policy + ", applied whenever it changes"
	}
	say(w, "Varco is ready: %s with %s.", plural(f.nodes, "node"), source)
	fmt.Fprintln(w)
	var t table
	t.row("  NODE", "HTTP", "GRPC")
	for i, d := range daemons {
		t.row("  "+devName(i), d.Ports.HTTP(), d.Ports.GRPC())
	}
	t.print(w)

	first, addr, try := daemons[0].Ports, "", "Try it six times:"
	if f.grpcPort != defaultGRPCPort {
		addr = " --addr " + first.GRPC()
	}
	if f.policy != "" {
		try = "Try it:"
	}
	fmt.Fprintf(w, `
%s

  curl -i http://%s/v1/check -d '{"attributes": {"ip": "203.0.113.7", "method": "POST", "path": "/login"}}'

Look around with 'varco status%s' and 'varco policy show%[3]s'.
Ctrl-C stops the cluster and removes its data.
`, try, first.HTTP(), addr)
}
