package compose

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// container is one run of a service, reached through its published ports.
type container struct {
	project     *project
	service, id string
	target      *traffic.Target
	admin       varcov1.AdminClient
	limiter     varcov1.LimiterClient
}

// container returns a service's running container, once Docker calls it healthy.
func (p *project) container(service string) *container {
	p.t.Helper()
	c := &container{project: p, service: service, id: p.compose("ps", "-q", service)}
	proc.Eventually(p.t, service+" to be healthy", func() error {
		if health := c.inspect("{{.State.Health.Status}}"); health != "healthy" {
			return fmt.Errorf("it is %s: %s", health, c.inspect("{{json .State}}"))
		}
		return nil
	})
	for port := range strings.Lines(p.run("docker", "port", c.id)) {
		if !strings.Contains(port, "-> 127.0.0.1:") {
			p.t.Fatalf("%s publishes %s", service, port)
		}
	}
	addr, token := p.run("docker", "port", c.id, "9429"), filepath.Join(p.dir, "admin-token")
	if out, code := proc.Run(p.t, "status", "--addr", addr); code == 0 || !strings.Contains(out, "needs the admin token") {
		p.t.Fatalf("%s is administered without a token: %s", service, out)
	}
	p.run("docker", "cp", c.id+":/run/varco/admin-token", token)
	conn := proc.Dial(p.t, addr, proc.TokenIn(p.t, token))
	c.admin, c.limiter = varcov1.NewAdminClient(conn), varcov1.NewLimiterClient(conn)
	c.target = traffic.NewTarget(service+"/"+c.inspect("{{.State.Pid}}"), p.run("docker", "port", c.id, "8429"), c.limiter)
	return c
}

func (c *container) inspect(format string) string {
	c.project.t.Helper()
	return c.project.run("docker", "inspect", "--format", format, c.id)
}

func (c *container) status() *varcov1.StatusResponse {
	c.project.t.Helper()
	s, err := c.admin.Status(c.project.t.Context(), &varcov1.StatusRequest{})
	noError(c.project.t, err)
	return s
}

// varco runs the image's own command inside the container.
func (c *container) varco(input string, args ...string) string {
	c.project.t.Helper()
	out, err := c.project.try(input, append([]string{"docker", "exec", "--interactive", c.id, "varco"}, args...)...)
	noError(c.project.t, err)
	return out
}

// cutOff drops all that the container and its peers say to each other, in silence, and
// leaves it its clients. The rules live in its own network namespace, and end with it.
func (c *container) cutOff() {
	c.project.t.Helper()
	const drop = "th dport { 7429, 7430 } drop; th sport { 7429, 7430 } drop;"
	c.nft(`table inet cut {
		chain in { type filter hook input priority 0; ` + drop + ` }
		chain out { type filter hook postrouting priority 0; ` + drop + ` }
	}`)
}

func (c *container) heal() {
	c.project.t.Helper()
	c.nft("delete table inet cut")
}

func (c *container) nft(rules string) {
	c.project.t.Helper()
	_, err := c.project.try(rules+"\n", "nsenter", "--target", c.inspect("{{.State.Pid}}"), "--net", "nft", "--file", "-")
	noError(c.project.t, err)
}
