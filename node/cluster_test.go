package node_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// cluster is real nodes on loopback, in this process. Faults beyond a crash are the
// business of test/faults.
type cluster struct {
	t       testing.TB
	dir     string
	configs map[string]node.Config
	nodes   map[string]*node.Node
}

// The tests assert exact counts, so a busy machine must not look like an outage.
const patientTimeout = time.Second

// startCluster returns once the named founders are ready and balanced.
func startCluster(t testing.TB, policy string, names ...string) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), configs: map[string]node.Config{}, nodes: map[string]*node.Node{}}
	t.Cleanup(func() {
		for _, n := range c.nodes {
			n.Kill()
		}
	})
	for _, name := range names {
		c.start(node.Config{Name: name, Bootstrap: names, Policy: []byte(policy), PeerTimeout: patientTimeout})
	}
	c.settle()
	return c
}

func (c *cluster) start(cfg node.Config) *node.Node {
	c.t.Helper()
	cfg.DataDir, cfg.Join = filepath.Join(c.dir, cfg.Name), nil
	cfg.Logger = slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", cfg.Name)
	if _, benchmark := c.t.(*testing.B); benchmark {
		cfg.Logger = nil
	}
	for _, other := range c.nodes {
		cfg.Join = append(cfg.Join, other.GossipAddr())
	}
	n, err := node.Start(cfg)
	if err != nil {
		c.t.Fatal(err)
	}
	c.configs[cfg.Name], c.nodes[cfg.Name] = cfg, n
	return n
}

func (c *cluster) kill(name string) {
	c.nodes[name].Kill()
	delete(c.nodes, name)
}

func (c *cluster) stop(name string) {
	c.t.Helper()
	if err := c.nodes[name].Stop(); err != nil {
		c.t.Fatal(err)
	}
	delete(c.nodes, name)
}

// settle waits until every running node sees the running nodes, and no others, own all of the
// partitions.
func (c *cluster) settle() {
	c.t.Helper()
	eventually(c.t, func() error {
		for name, n := range c.nodes {
			if err := n.Ready(); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			s, owned := n.Status(), 0
			for _, m := range s.Members {
				if c.nodes[m.Name] != nil && m.State == node.Serving && m.Reachable && m.Partitions*2*len(c.nodes) > bucket.Partitions {
					owned += m.Partitions
				} else if c.nodes[m.Name] != nil {
					owned = -bucket.Partitions
				}
			}
			if owned != bucket.Partitions || s.Stale || len(s.Members) < len(c.nodes) {
				return fmt.Errorf("%s sees %+v", name, s)
			}
		}
		return nil
	})
}

func eventually(t testing.TB, condition func() error) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// each returns the i-th of the running nodes, going round.
func (c *cluster) each(i int) *node.Node {
	var names []string
	for name := range c.nodes {
		names = append(names, name)
	}
	slices.Sort(names)
	return c.nodes[names[i%len(names)]]
}

func attrs(pairs ...string) (all []bucket.Attribute) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, bucket.Attribute{Name: pair[0], Value: pair[1]})
	}
	return all
}

func check(t testing.TB, n *node.Node, pairs ...string) (d bucket.Decision) {
	t.Helper()
	if err := n.Check(t.Context(), &bucket.Check{Attributes: attrs(pairs...), Cost: 1}, &d); err != nil {
		t.Error(err)
	}
	if d.Degraded {
		t.Errorf("%v was answered without its owner: %+v", pairs, d)
	}
	return d
}

// passes sends some checks one after another, over all nodes, and returns how many passed.
func (c *cluster) passes(count int, pairs ...string) (passed int) {
	c.t.Helper()
	for i := range count {
		if check(c.t, c.each(i), pairs...).Allowed {
			passed++
		}
	}
	return passed
}

// atOnce runs f count times together, over all nodes, and returns how often it said true.
func (c *cluster) atOnce(count int, f func(i int, n *node.Node) bool) (total int) {
	results := make([]bool, count)
	var tasks sync.WaitGroup
	for i := range count {
		tasks.Go(func() { results[i] = f(i, c.each(i)) })
	}
	tasks.Wait()
	for _, ok := range results {
		if ok {
			total++
		}
	}
	return total
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
