package proc

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
)

// Cluster is a region of up to five processes.
type Cluster struct {
	// PolicyFile is every node's --policy.
	PolicyFile string
	// SecretFile is the cluster's own, so that a port which passes from one test to
	// another cannot mix their regions.
	SecretFile string
	// Flags go to every node that starts from now on. By default they set a peer timeout
	// of a second, so that a busy machine does not look like an outage.
	Flags []string
	// Binary is what every node that starts from now on runs: at first, this tree's.
	Binary string

	t        testing.TB
	dir      string
	founders []string
	nodes    []*Node // the last run of each name
}

// NewCluster returns a region with no node yet.
func NewCluster(t testing.TB, policy string) *Cluster {
	t.Helper()
	dir := t.TempDir()
	c := &Cluster{
		PolicyFile: filepath.Join(dir, "policy.yaml"), SecretFile: filepath.Join(dir, "varco.secret"),
		Flags: []string{"--peer-timeout", "1s"}, Binary: Binary(t), t: t, dir: dir,
	}
	WriteFile(t, c.PolicyFile, policy)
	Must(t, "keygen", c.SecretFile)
	return c
}

// StartCluster returns a settled region of nodes a, b and c, each with these flags too.
func StartCluster(t testing.TB, policy string, flags ...string) *Cluster {
	t.Helper()
	c := NewCluster(t, policy)
	c.Flags = append(c.Flags, flags...)
	c.Found("a", "b", "c")
	return c
}

// StartNode returns a ready node that is a region by itself.
func StartNode(t testing.TB, policy string, flags ...string) *Node {
	t.Helper()
	c := NewCluster(t, policy)
	c.Flags = append(c.Flags, flags...)
	c.Found("a")
	return c.Node("a")
}

// Found starts the region's founders, and waits until it has settled.
func (c *Cluster) Found(names ...string) {
	c.t.Helper()
	c.founders = names
	for _, name := range names {
		c.Start(name)
	}
	c.Settle()
}

// DataDir returns where a node keeps its data.
func (c *Cluster) DataDir(name string) string { return filepath.Join(c.dir, name) }

// Command returns the command line of a node that joins the running ones, on free ports.
// The flags come last, and so win.
func (c *Cluster) Command(name string, flags ...string) *exec.Cmd {
	c.t.Helper()
	var join []string
	for _, n := range c.Running() {
		join = append(join, n.Gossip)
	}
	return CommandOf(c.Binary, slices.Concat([]string{
		"serve", "--name", name, "--data-dir", c.DataDir(name), "--policy", c.PolicyFile, "--secret-file", c.SecretFile,
		"--bootstrap", strings.Join(c.founders, ","), "--join", strings.Join(join, ","),
	}, (*Node)(nil).ports(), c.Flags, flags)...)
}

// Start starts a node, and returns once it listens. One that has run before gets its old
// ports back, unless something else has taken one meanwhile.
func (c *Cluster) Start(name string, flags ...string) *Node {
	c.t.Helper()
	if old := c.Node(name); old != nil {
		if n := c.start(name, append(old.ports(), flags...)); n != nil {
			return n
		}
	}
	return c.StartElsewhere(name, flags...)
}

// StartElsewhere starts a node on new ports, and returns once it listens.
func (c *Cluster) StartElsewhere(name string, flags ...string) *Node {
	c.t.Helper()
	n := c.start(name, flags)
	if n == nil {
		c.t.Fatalf("%s found a port in use", name)
	}
	return n
}

// start returns nil if a port is in use.
func (c *Cluster) start(name string, flags []string) *Node {
	c.t.Helper()
	p := Start(c.t, name, c.Command(name, flags...))
	n := listening(p, name)
	switch old := slices.Index(c.nodes, c.Node(name)); {
	case n == nil && !strings.Contains(p.Log(), "in use"):
		c.t.Fatalf("%s did not start: %s", name, p.Log())
	case n == nil:
	case old >= 0:
		c.nodes[old] = n
	default:
		c.nodes = append(c.nodes, n)
	}
	return n
}

// Node returns the last run of a name, or nil if it has had none.
func (c *Cluster) Node(name string) *Node {
	if i := slices.IndexFunc(c.nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return c.nodes[i]
	}
	return nil
}

// Running returns the nodes that have not ended, but for the ones given.
func (c *Cluster) Running(except ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool { return n.Exited() || slices.Contains(except, n) })
}

// Settle waits until the running nodes, but for the ones given, are Settled.
func (c *Cluster) Settle(except ...*Node) {
	c.t.Helper()
	var admins []varcov1.AdminClient
	for _, n := range c.Running(except...) {
		admins = append(admins, n.Admin)
	}
	Eventually(c.t, "the region to settle", func() error { return Settled(admins...) })
}

// Leader returns the leader, once the region has settled.
func (c *Cluster) Leader() *Node {
	c.t.Helper()
	for {
		c.Settle()
		if n := c.Node(c.Running()[0].Status().Leader); n != nil {
			return n
		}
	}
}

// Follower returns a node that does not lead, once the region has settled.
func (c *Cluster) Follower() *Node {
	c.t.Helper()
	return c.Running(c.Leader())[0]
}
