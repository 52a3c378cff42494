// Package cluster starts each system under test on loopback, and speaks its API.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/process"
)

// System is a kind of server.
type System string

// The systems.
const (
	Varco      System = "varco"
	Gubernator System = "gubernator"
	Redis      System = "redis"
	Floor      System = "floor" // gRPC and HTTP servers that decide nothing
)

// A driver knows one system.
type driver interface {
	command(c *Cluster, n *Node) ([]string, error)
	// listening returns nil once the next node may be started.
	listening(ctx context.Context, n *Node) error
	// settled returns nil once n serves, and shares the subjects with all of c.Nodes.
	settled(ctx context.Context, c *Cluster, n *Node) error
	buckets(ctx context.Context, n *Node) (int, error)
	dialect(t Transport, l Limit) load.Dialect
}

var drivers = map[System]driver{Varco: varco{}, Gubernator: gubernator{}, Redis: redis{}, Floor: floor{}}

// Spec describes a cluster.
type Spec struct {
	System System
	Size   int
	Limit  Limit
	// Second is another limit for Varco, if it has a name.
	Second Limit
	// Room is how many buckets a node has room for: Varco's --max-buckets and
	// Gubernator's cache. Zero is the system's default.
	Room int
	// NoBatching makes Gubernator forward each check at once.
	NoBatching bool
	// Synced makes Redis, or the floor over HTTP, sync a file before each answer.
	Synced bool
	// Gossip makes Gubernator find its peers, as Varco always does. Without it they are fixed.
	Gossip bool
}

// Node is one server. It has a loopback address to itself, because Gubernator tells
// peers apart by that alone.
type Node struct {
	*process.Process
	Name, Dir                string
	HTTP, GRPC, Peer, Gossip *net.TCPAddr
}

// Cluster is a running system.
type Cluster struct {
	Spec
	Nodes []*Node // those that run

	driver   driver
	binary   string
	dir      string
	founders []*Node
	made     int
	// subnet tells the nodes of clusters that run together apart.
	subnet byte
}

// Start returns a cluster that is ready for load.
func (w *Workshop) Start(ctx context.Context, spec Spec) (*Cluster, error) {
	c, err := w.prepare(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err = c.found(ctx); err == nil {
		err = c.Settle(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (w *Workshop) prepare(ctx context.Context, spec Spec) (c *Cluster, err error) {
	c = &Cluster{Spec: spec, driver: drivers[spec.System]}
	if c.binary, err = w.Binary(ctx, spec.System); err == nil {
		c.dir, err = os.MkdirTemp(w.dir, string(spec.System)+"-")
	}
	return c, err
}

func (c *Cluster) found(ctx context.Context) error {
	for range c.Size {
		n, err := c.newNode()
		if err != nil {
			return err
		}
		c.founders = append(c.founders, n)
	}
	for _, n := range c.founders {
		if err := c.launch(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) newNode() (*Node, error) {
	c.made++
	n := &Node{Name: fmt.Sprint("n", c.made)}
	n.Dir = filepath.Join(c.dir, n.Name)
	for _, addr := range []**net.TCPAddr{&n.HTTP, &n.GRPC, &n.Peer, &n.Gossip} {
		free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, c.subnet, byte(100+c.made))})
		if err != nil {
			return nil, err
		}
		defer free.Close() // only once all four are chosen, so that they differ
		*addr = free.Addr().(*net.TCPAddr)
	}
	return n, os.Mkdir(n.Dir, 0o755)
}

func (c *Cluster) launch(ctx context.Context, n *Node) error {
	args, err := c.driver.command(c, n)
	if err != nil {
		return err
	}
	if n.Process, err = process.Start(n.Dir, append([]string{c.binary}, args...)); err != nil {
		return err
	}
	c.Nodes = append(c.Nodes, n)
	return c.await(ctx, func(ctx context.Context) error { return c.driver.listening(ctx, n) })
}

// Settle waits until every node serves, and has its share.
func (c *Cluster) Settle(ctx context.Context) error {
	return c.await(ctx, func(ctx context.Context) error {
		for _, n := range c.Nodes {
			if err := c.driver.settled(ctx, c, n); err != nil {
				return fmt.Errorf("%s: %w", n.Name, err)
			}
		}
		return nil
	})
}

// await waits until condition returns nil, while every node runs.
func (c *Cluster) await(ctx context.Context, condition func(context.Context) error) error {
	const patience, pause = time.Minute, 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for unmet := error(nil); ; {
		switch err := condition(ctx); {
		case err == nil:
			return nil
		case ctx.Err() == nil: // A last try that was cut short says less.
			unmet = err
		}
		for _, n := range c.Nodes {
			if err := n.Err(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return errors.Join(unmet, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// Kill crashes a node.
func (c *Cluster) Kill(n *Node) {
	n.Kill()
	c.Nodes = slices.DeleteFunc(c.Nodes, func(m *Node) bool { return m == n })
}

// Grow adds a node, and waits until it has its share.
func (c *Cluster) Grow(ctx context.Context) error {
	n, err := c.newNode()
	if err == nil {
		err = c.launch(ctx, n)
	}
	if err != nil {
		return err
	}
	return c.Settle(ctx)
}

// Restart stops a node cleanly, starts it again, and waits until it has its share.
func (c *Cluster) Restart(ctx context.Context, n *Node) error {
	if err := n.Stop(); err != nil {
		return err
	}
	return c.Crash(ctx, n)
}

// Crash kills a node, starts it again, and waits until it has its share.
func (c *Cluster) Crash(ctx context.Context, n *Node) error {
	c.Kill(n)
	if err := c.launch(ctx, n); err != nil {
		return err
	}
	return c.Settle(ctx)
}

// Close ends every node and removes its data.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	os.RemoveAll(c.dir)
}

// listens returns nil if something accepts connections at addr.
func listens(ctx context.Context, addr *net.TCPAddr) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return err
	}
	return conn.Close()
}
