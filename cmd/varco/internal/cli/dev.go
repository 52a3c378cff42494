package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/cmd/varco/internal/daemon"
	"github.com/varco-limiter/varco/cmd/varco/internal/demo"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/node"
)

const (
	maxDevNodes = 9
	// maxDevTotal is three nodes in each of the most regions.
	maxDevTotal = 3 * bucket.MaxRegions
	devStartup  = time.Minute
	silent      = slog.LevelError + 1
)

type devFlags struct {
	nodes              int
	regions            []string
	policy, geoip      string
	demo               bool
	httpPort, grpcPort uint16
	webhook            daemon.Webhook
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
  varco dev --demo
  varco dev --nodes 1 --policy policy.yaml
  varco dev --regions milano,roma,napoli`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.Flags().IntVar(&f.nodes, "nodes", 3, "the `number` of nodes, in each region")
	cmd.Flags().StringSliceVar(&f.regions, "regions", nil, "run several regions, as `NAME,...`; the first is the home of the example's shared limit")
	cmd.Flags().StringVar(&f.policy, "policy", "", "a policy `file` (default an example)")
	cmd.Flags().BoolVar(&f.demo, "demo", false, "send the checks of some made-up customers, so that the console has something to show")
	cmd.Flags().StringVar(&f.geoip, "geoip", "", "a MaxMind database `file` that gives country and eu")
	cmd.Flags().Uint16Var(&f.httpPort, "http-port", defaultHTTPPort, "the first node's HTTP `port`; the others take the next ones, and 0 picks free ones")
	cmd.Flags().Uint16Var(&f.grpcPort, "grpc-port", defaultGRPCPort, "the first node's gRPC `port`, likewise")
	registerWebhook(cmd.Flags(), &f.webhook)
	f.output.register(cmd)
	return cmd
}

// total is the number of nodes in all regions.
func (f *devFlags) total() int { return f.nodes * max(len(f.regions), 1) }

func (f *devFlags) check() error {
	for i, name := range f.regions {
		if !bucket.Region(name).Valid() {
			return fmt.Errorf("--regions: %q cannot name a region: use up to 63 letters, digits, dots, dashes and underscores, with commas between the names", name)
		}
		if slices.Contains(f.regions[:i], name) {
			return fmt.Errorf("--regions has %s twice", name)
		}
	}
	switch {
	case f.demo && f.policy != "":
		return errors.New("--demo has a policy of its own: leave out --policy, or send traffic to yours with 'varco bench'")
	case f.nodes < 1 || f.nodes > maxDevNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", maxDevNodes)
	case len(f.regions) > bucket.MaxRegions:
		return fmt.Errorf("--regions has %d names; the most is %d", len(f.regions), bucket.MaxRegions)
	case f.total() > maxDevTotal:
		return fmt.Errorf("that is %d nodes in all, and the most is %d: lower --nodes", f.total(), maxDevTotal)
	case int(max(f.httpPort, f.grpcPort))+f.total()-1 > math.MaxUint16:
		return fmt.Errorf("the ports of %d nodes would pass %d: choose lower ones", f.total(), math.MaxUint16)
	}
	return nil
}

func (f *devFlags) run(cmd *cobra.Command) error {
	f.regions = trimmed(f.regions)
	if err := f.check(); err != nil {
		return err
	}
	interrupted, stop := untilSignal(cmd.Context(), syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "varco-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Nodes that start and stop together warn that the others are missing, which is expected here.
	var level slog.LevelVar
	level.Set(slog.LevelError)
	log := slog.New(hushable{newLogger(cmd.ErrOrStderr(), &level).Handler(), &level})
	running, stopNodes := context.WithCancel(cmd.Context())
	var nodes sync.WaitGroup
	defer func() {
		level.Set(silent)
		stopNodes()
		nodes.Wait()
	}()

	var daemons []*daemon.Daemon
	for i := range f.total() {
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
	if err := f.awaitReady(interrupted, daemons); err != nil || interrupted.Err() != nil {
		return err
	}
	if f.demo {
		stopDemo, err := demo.Start(running, grpcAddrs(daemons[:f.nodes]))
		if err != nil {
			return fmt.Errorf("the demo did not start: %w", err)
		}
		defer stopDemo()
	}
	level.Set(slog.LevelWarn)
	if !f.output.json() {
		if len(f.regions) > 0 {
			f.welcomeToRegions(cmd.OutOrStdout(), daemons)
		} else {
			f.welcome(cmd.OutOrStdout(), daemons)
		}
	} else if err := printNodes(cmd.OutOrStdout(), daemons); err != nil {
		return err
	}
	flush(cmd)
	<-interrupted.Done()
	return nil
}

func grpcAddrs(daemons []*daemon.Daemon) []string {
	var addrs []string
	for _, d := range daemons {
		addrs = append(addrs, d.Ports.GRPC())
	}
	return addrs
}

func devName(i int) string { return string(rune('a' + i)) }

func (f *devFlags) config(i int, dir string, log *slog.Logger) daemon.Config {
	port := func(first uint16) uint16 {
		if first == 0 {
			return 0
		}
		return first + uint16(i)
	}
	name := devName(i % f.nodes)
	cfg := daemon.Config{
		Node: node.Config{
			Name: name, Bind: netip.MustParseAddr(loopback),
			DataDir: filepath.Join(dir, strconv.Itoa(i)), Policy: []byte(policy.Example), Logger: log.With("node", name),
		},
		HTTPPort: port(f.httpPort), GRPCPort: port(f.grpcPort),
		PolicyFile: f.policy, WatchPolicy: true, GeoIPFile: f.geoip, Webhook: f.webhook, Disposable: true,
	}
	if n := &cfg.Node; len(f.regions) > 0 {
		n.Region, n.Policy = f.regions[i/f.nodes], []byte(policy.ExampleAcross(f.regions))
		n.Logger = n.Logger.With("in", n.Region)
	}
	if f.demo {
		cfg.Node.Policy = demo.FirstPolicy()
	}
	for founder := range min(f.nodes, consensus.MaxVoters) {
		cfg.Node.Bootstrap = append(cfg.Node.Bootstrap, devName(founder))
	}
	return cfg
}

// ready returns nil once a node is ready, and in touch with every region.
func (f *devFlags) ready(n *node.Node) error {
	if err := n.Ready(); err != nil {
		return err
	}
	heard := n.Regions()
	for _, name := range f.regions {
		if !slices.ContainsFunc(heard, func(r node.RegionStatus) bool { return r.Name == name && r.SamePolicy }) {
			return fmt.Errorf("region %s has not been heard from", name)
		}
	}
	return nil
}

// awaitReady returns nil once every node is ready, or ctx has ended.
func (f *devFlags) awaitReady(ctx context.Context, daemons []*daemon.Daemon) error {
	deadline := time.Now().Add(devStartup)
	for _, d := range daemons {
		for err := f.ready(d.Node); err != nil; err = f.ready(d.Node) {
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

func (f *devFlags) source() string {
	if f.policy != "" {
		return f.policy + ", applied whenever it changes"
	}
	if f.demo {
		return "the demo's policy and traffic"
	}
	return "the example policy"
}

func (f *devFlags) welcome(w io.Writer, daemons []*daemon.Daemon) {
	say(w, "Varco is ready: %s with %s.", plural(f.nodes, "node"), f.source())
	fmt.Fprintln(w)
	var t table
	t.row("  NODE", "HTTP", "GRPC")
	for i, d := range daemons {
		t.row("  "+devName(i), d.Ports.HTTP(), d.Ports.GRPC())
	}
	t.print(w)

	try := "Try it six times:"
	if f.policy != "" {
		try = "Try it:"
	}
	f.suggest(w, daemons[0], try, loginCurl(daemons[0]))
}

func loginCurl(d *daemon.Daemon) string {
	return fmt.Sprintf(`curl -i http://%s/v1/check -d '{"attributes": {"ip": "203.0.113.7", "method": "POST", "path": "/login"}}'`, d.Ports.HTTP())
}

func (f *devFlags) welcomeToRegions(w io.Writer, daemons []*daemon.Daemon) {
	say(w, "Varco is ready: %s of %s with %s.", plural(len(f.regions), "region"), plural(f.nodes, "node"), f.source())
	fmt.Fprintln(w)
	var t table
	t.row("  REGION", "NODE", "HTTP", "GRPC")
	for i, d := range daemons {
		t.row("  "+f.regions[i/f.nodes], devName(i%f.nodes), d.Ports.HTTP(), d.Ports.GRPC())
	}
	t.print(w)

	if f.policy != "" || f.demo {
		f.suggest(w, daemons[0], "Try it:", loginCurl(daemons[0]))
		return
	}
	// curl asks each address that its braces list.
	ports := make([]string, 6)
	for i := range ports {
		_, ports[i], _ = net.SplitHostPort(daemons[i%len(f.regions)*f.nodes].Ports.HTTP())
	}
	f.suggest(w, daemons[0],
		fmt.Sprintf("The limit sms is 4/minute for all regions together, with its home in %s. Ask them in turn, six times:", f.regions[0]),
		fmt.Sprintf(`curl -s 'http://%s:{%s}/v1/check' -d '{"attributes": {"phone": "555-0100"}}'`, loopback, strings.Join(ports, ",")))
}

func (f *devFlags) suggest(w io.Writer, first *daemon.Daemon, try, curl string) {
	addr := ""
	if f.grpcPort != defaultGRPCPort {
		addr = " --addr " + first.Ports.GRPC()
	}
	fmt.Fprintf(w, `
%s

  %s

The console is at http://%s/ui/
Look around with 'varco status%s' and 'varco policy show%[4]s'.
Ctrl-C stops the cluster and removes its data.
`, try, curl, first.Ports.HTTP(), addr)
}
