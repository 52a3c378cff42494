// Package daemon runs a node with its API and its files, from start to stop.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/varco-limiter/varco/api/kafka"
	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/cmd/varco/internal/geoip"
	"github.com/varco-limiter/varco/cmd/varco/internal/policyfile"
	"github.com/varco-limiter/varco/cmd/varco/internal/watch"
	"github.com/varco-limiter/varco/node"
)

// drainTimeout is far above a check's longest wait, and leaves most of the ten
// seconds that Docker gives a process to stop.
const drainTimeout = 3 * time.Second

// Config is what a daemon runs.
type Config struct {
	Node               node.Config
	HTTPPort, GRPCPort uint16
	MaxInFlight        int
	// PolicyFile, if set, replaces Node.Policy.
	PolicyFile  string
	WatchPolicy bool
	GeoIPFile   string
	Access      AccessFiles
	// SecretFile, if set, replaces Node.Secret, and is read again when it changes.
	SecretFile string
	// Kafka is nil for none.
	Kafka   *kafka.Config
	Webhook Webhook
	Traces  Traces
	// Disposable skips the handover, for a region that ends with the process.
	Disposable bool
}

// Daemon is a node and its API.
type Daemon struct {
	Node  *node.Node
	Ports *server.Ports

	cfg    Config
	log    *slog.Logger
	api    *server.Server
	policy *watch.File
	geoip  *geoip.DB
	kafka  *kafka.Bridge
	traces *sdk.TracerProvider
	// watches follow the files of Access, SecretFile, and the secret of Webhook.
	watches []func(context.Context)
}

// Start returns once everything listens. The node comes last, so that a bad file
// or a port in use changes nothing. Call Run next.
func Start(cfg Config) (_ *Daemon, err error) {
	d := &Daemon{cfg: cfg, log: cfg.Node.Logger}
	if cfg.SecretFile != "" {
		cfg.Node.Secret, err = d.followSecret(cfg.SecretFile)
		if err != nil {
			return nil, err
		}
	}
	if cfg.PolicyFile != "" {
		d.policy = watch.New(cfg.PolicyFile, policyfile.ReadBytes)
		cfg.Node.Policy, err = d.validPolicy(d.policy.Read())
		if err != nil {
			return nil, err
		}
	}
	options := server.Options{MaxInFlight: cfg.MaxInFlight, Logger: d.log}
	if err := d.readAccess(&options); err != nil {
		return nil, err
	}
	if cfg.GeoIPFile != "" {
		d.geoip, err = geoip.Open(cfg.GeoIPFile)
		if err != nil {
			return nil, err
		}
		options.Enrich = d.geoip.Enrich
	}
	if cfg.Kafka != nil {
		d.kafka, err = kafka.New(*cfg.Kafka, d.log)
		if err != nil {
			return nil, err
		}
		cfg.Node.Observe = d.kafka.Observe
	}
	cfg.Node.Receivers, err = d.receivers()
	if err != nil {
		return nil, err
	}
	d.traces, err = cfg.tracing()
	if err != nil {
		return nil, err
	}
	if d.traces != nil {
		cfg.Node.Tracer = d.traces.Tracer("varco")
		options.Tracer, options.TraceRatio = cfg.Node.Tracer, cfg.Traces.Ratio
	}
	d.Ports, err = server.Listen(cfg.Node.Bind, cfg.HTTPPort, cfg.GRPCPort)
	if err != nil {
		return nil, err
	}
	err = d.Ports.AnswerWhileStarting(options.TLS)
	if err == nil {
		d.Node, err = node.Start(cfg.Node)
	}
	if err != nil {
		d.Ports.Close()
		return nil, err
	}
	if d.kafka != nil {
		d.kafka.Start(d.Node, options.Enrich)
	}
	d.api = server.Start(d.Ports, d.Node, options)
	if d.kafka != nil {
		d.api.Metrics().MustRegister(d.kafka)
	}
	d.log.Info("listening", "http", d.Ports.HTTP(), "grpc", d.Ports.GRPC(), "peer", d.Node.PeerAddr(), "gossip", d.Node.GossipAddr())
	d.describeAccess()
	return d, nil
}

// Run serves until ctx ends or the node must stop, and then stops everything. It
// reads the policy file again on each signal from reread.
func (d *Daemon) Run(ctx context.Context, reread <-chan os.Signal) error {
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	if d.policy != nil && d.cfg.WatchPolicy {
		watchers.Go(func() { d.policy.Watch(watching, d.offerPolicy) })
	}
	if d.geoip != nil {
		watchers.Go(func() { d.geoip.Watch(watching, d.log) })
	}
	for _, follow := range d.watches {
		watchers.Go(func() { follow(watching) })
	}
	fault := d.wait(ctx, reread)
	stopWatching()
	watchers.Wait()
	return errors.Join(fault, d.stop())
}

func (d *Daemon) wait(ctx context.Context, reread <-chan os.Signal) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-d.Node.Done():
			if err := d.Node.Err(); !errors.Is(err, node.ErrDrained) {
				return err
			}
			return nil
		case <-reread:
			if d.policy == nil {
				d.log.Warn("SIGHUP reads --policy again, and this node was given none")
				continue
			}
			d.offerPolicy(watch.New(d.cfg.PolicyFile, policyfile.ReadBytes).Read())
		}
	}
}

// stop takes its steps in an order that fails no check. Readiness first tells callers to go
// elsewhere. Checks that still come are forwarded, and the node stops only after the last.
func (d *Daemon) stop() error {
	d.log.Info("stopping")
	defer stopTracing(d.traces)
	d.api.Withdraw()
	drain := func(timeout time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		d.api.Shutdown(ctx)
		if d.kafka != nil {
			d.kafka.Stop()
		}
	}
	if d.cfg.Disposable {
		drain(drainTimeout / 10)
		d.Node.Kill()
		return nil
	}
	d.Node.HandOver()
	drain(drainTimeout)
	if err := d.Node.Stop(); err != nil {
		return err
	}
	d.log.Info("stopped")
	return nil
}

func (d *Daemon) validPolicy(source []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	p, err := policyfile.Parse(d.cfg.PolicyFile, source)
	if err != nil {
		return nil, err
	}
	for _, w := range p.Warnings {
		d.log.Warn("policy warning", "at", policyfile.Place(d.cfg.PolicyFile, w), "warning", w.Text)
	}
	return source, nil
}

func (d *Daemon) offerPolicy(source []byte, err error) {
	source, err = d.validPolicy(source, err)
	if err == nil {
		err = d.Node.OfferPolicy(source)
	}
	if err != nil {
		d.log.Error("keeping the policy in force", "error", err)
		return
	}
	d.log.Info("read the policy again", "file", d.cfg.PolicyFile)
}
