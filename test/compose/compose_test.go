// Package compose runs the repository's Dockerfile and docker-compose.yml through faults.
//
// It takes about three minutes, and needs Linux, root, a Docker engine, Compose and nftables:
//
//	VARCO_TEST_COMPOSE=1 go test ./test/compose
//
// Where no engine runs, only the file is checked, by Compose itself.
package compose

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

func TestMain(m *testing.M) {
	os.Setenv("CGO_ENABLED", "0") // The image has no C library for the binary that is built.
	proc.Main(m)
}

var (
	denied = traffic.Quota{Name: "denied", Count: 21, Allowance: 2, OnPartition: history.Deny}
	leased = traffic.Quota{Name: "leased", Count: 21, Allowance: 2, OnPartition: history.Lease}
)

const (
	// cutFor outlasts gossip's memory of a dead member, and every backoff.
	cutFor     = 65 * time.Second
	checkEvery = 10 * time.Millisecond
	aWhile     = 200
)

// region is the three containers under load.
type region struct {
	*project
	*traffic.Recorder
	load  *traffic.Load
	nodes map[string]*container
}

// needContainers skips a test that cannot run containers and cut them off. A missing engine
// is no failure even in CI: unlike a program, a script cannot install one.
func needContainers(t *testing.T) {
	t.Helper()
	if os.Getenv("VARCO_TEST_COMPOSE") == "" {
		t.Skip("this test takes minutes and needs root and Docker: set VARCO_TEST_COMPOSE=1 to run it")
	}
	err := exec.Command("docker", "info").Run()
	if err != nil {
		t.Skipf("this test needs a Docker engine, and none runs here: docker info: %v", err)
	}
	for _, tool := range []string{"nsenter", "nft"} {
		_, err := exec.LookPath(tool)
		proc.Need(t, tool, err)
	}
	if os.Geteuid() != 0 {
		proc.Need(t, "root", errors.New("it sets firewall rules in a container's network namespace"))
	}
}

func TestCompose(t *testing.T) {
	needContainers(t)
	r := &region{project: newProject(t), nodes: map[string]*container{}}
	r.compose("up", "--build", "--detach")
	for _, service := range []string{"a", "b", "c"} {
		r.nodes[service] = r.container(service)
	}
	r.awaitSettled()
	if user := r.nodes["a"].inspect("{{.Config.User}}"); user != "65532:65532" {
		t.Errorf("it runs as %q", user)
	}
	if out := r.nodes["a"].varco("", "check", "ip=203.0.113.7", "method=POST", "path=/login"); !strings.Contains(out, "login") {
		t.Errorf("the mounted policy is not in force: %s", out)
	}

	// From here on the mounted file is an old one, which no new container may apply.
	r.nodes["b"].varco(traffic.Policy(denied, leased), "policy", "apply", "-")
	r.awaitSettled()
	r.Recorder = traffic.NewRecorder(len(r.nodes), traffic.Limits(denied, leased)...)
	r.load = r.StartLoad(t, checkEvery, denied, leased)
	for _, c := range r.nodes {
		r.load.Add(c.target)
	}
	r.load.Await(t, aWhile)

	r.cutOffAndHeal(r.follower())
	r.crash(r.leader(), func(c *container) { r.run("docker", "start", c.id) })
	r.crash(r.follower(), func(c *container) {
		r.run("docker", "rm", c.id)
		r.run("docker", "volume", "rm", r.name+"_"+c.service)
		r.compose("up", "--detach")
	})

	r.load.Stop()
	r.Exhaust(t, r.nodes["a"].target, denied, leased)
	r.Verify(t)
	if s := r.nodes["a"].status(); len(s.Members) != 3 || s.PolicyRevision != 2 {
		t.Errorf("want three members and revision 2: %v", s)
	}
}

func (r *region) awaitSettled(except ...*container) {
	r.t.Helper()
	var admins []varcov1.AdminClient
	for _, c := range r.nodes {
		if !slices.Contains(except, c) {
			admins = append(admins, c.admin)
		}
	}
	proc.Eventually(r.t, "the region to settle", func() error { return proc.Settled(admins...) })
}

func (r *region) leader() *container {
	r.t.Helper()
	for {
		r.awaitSettled()
		if c := r.nodes[r.nodes["a"].status().Leader]; c != nil {
			return c
		}
	}
}

func (r *region) follower() *container {
	r.t.Helper()
	leader := r.leader()
	return slices.DeleteFunc(slices.Collect(maps.Values(r.nodes)), func(c *container) bool { return c == leader })[0]
}

func (r *region) cutOffAndHeal(c *container) {
	r.t.Helper()
	from := r.Now()
	c.cutOff()
	r.awaitSettled(c)
	// Checks that began before the takeover may still be waiting for the old owner.
	r.load.Await(r.t, aWhile)
	taken := r.Now()
	time.Sleep(cutFor)
	if s := c.status(); !s.Stale || !s.Ready || c.inspect("{{.State.Health.Status}}") != "healthy" {
		r.t.Errorf("a node that is cut off must say so, and stay healthy: %v", s)
	}
	r.t.Logf("while cut off:\n%s", c.varco("", "status"))
	healed := r.Now()
	c.heal()
	r.awaitSettled()
	r.t.Logf("it had its partitions back %v after the heal", r.Now()-healed)
	r.load.Await(r.t, aWhile)
	r.Note(c.target.Name, from, history.Fault, history.Loss)

	// The checker bounds what is admitted. This shows that both sides went on serving.
	var fromLease, fromMajority int
	for _, op := range r.Ops() {
		switch cutOff := op.Node == c.target.Name; {
		case op.Call < taken || op.Return > healed:
		case op.Degraded != cutOff:
			r.t.Fatalf("only the node that is cut off is degraded, and always: %v", &op)
		case op.Answer == history.Allowed && cutOff:
			fromLease++
		case op.Answer == history.Allowed:
			fromMajority++
		}
	}
	if fromLease == 0 || fromMajority == 0 {
		r.t.Errorf("during the cut, leases admitted %d checks and the majority %d", fromLease, fromMajority)
	}
}

// crash kills a container, lets the others take over, and has revive bring its service back.
func (r *region) crash(c *container, revive func(*container)) {
	r.t.Helper()
	from := r.Now()
	r.run("docker", "kill", c.id)
	r.load.Remove(c.target)
	r.awaitSettled(c)
	r.load.Await(r.t, aWhile)
	r.Note(c.target.Name, from, history.Crash, history.Loss)

	from = r.Now()
	revive(c)
	c = r.container(c.service)
	r.nodes[c.service] = c
	r.awaitSettled()
	// A member with a new disk leaves under its old identity, and joins under another.
	r.Note(c.target.Name, from, history.Leave, history.Join)
	r.load.Add(c.target)
	r.load.Await(r.t, aWhile)
}
