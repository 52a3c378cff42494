package cluster

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

// regionsPolicy has a limit that is too slow to refill while a test runs.
func regionsPolicy(regions, home string) string {
	return fmt.Sprintf("regions: [%s]\nlimits:\n  - {name: plan, per: tenant, rate: 10/day, home: %s}\n", regions, home)
}

// startRegion starts a region of one node, which has its name.
func startRegion(c *proc.Cluster, name string) *proc.Node {
	return c.Start(name, "--region", name, "--bootstrap", name)
}

func awaitReadyz(t *testing.T, nodes ...*proc.Node) {
	t.Helper()
	for _, n := range nodes {
		proc.Eventually(t, n.Name+" to be ready", func() error {
			response, err := http.Get("http://" + n.HTTP + "/readyz")
			if err != nil {
				return err
			}
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				return fmt.Errorf("status %d", response.StatusCode)
			}
			return nil
		})
	}
}

// awaitRegions waits until each running node is in touch with the others, knows of no more, and
// has no problem.
func awaitRegions(t *testing.T, c *proc.Cluster) {
	t.Helper()
	for _, n := range c.Running() {
		proc.Eventually(t, n.Name+" to be in touch with every region", func() error {
			s := n.Status()
			if !s.Ready || len(s.Problems) > 0 || len(s.Regions) != len(c.Running()) ||
				slices.ContainsFunc(s.Regions, func(r *varcov1.Region) bool { return !r.SamePolicy }) {
				return fmt.Errorf("%v", s)
			}
			return nil
		})
	}
}

// passes sends a tenant's checks to some nodes in turn, and returns how many were allowed.
func passes(t *testing.T, checks int, tenant string, nodes ...*proc.Node) (allowed int) {
	t.Helper()
	for i := range checks {
		n := nodes[i%len(nodes)]
		d, err := n.Limiter.Check(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"tenant": tenant}})
		if noError(t, err); d.Degraded {
			t.Errorf("check %d, in %s, was degraded", i+1, n.Name)
		}
		if d.Allowed {
			allowed++
		}
	}
	return allowed
}

func wantPasses(t *testing.T, want, checks int, tenant string, nodes ...*proc.Node) {
	t.Helper()
	if got := passes(t, checks, tenant, nodes...); got != want {
		t.Errorf("%d of %d checks passed, want %d", got, checks, want)
	}
}

func policyFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	proc.WriteFile(t, path, text)
	return path
}

func wantLine(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(got) {
		t.Errorf("no line is %q in:\n%s", pattern, got)
	}
}

func TestALimitWithAHomeCountsOnceFromTheStart(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"roma then milano", "milano then roma", "roma and milano", "milano and roma"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			c := proc.NewCluster(t, strings.Replace(regionsPolicy("milano, roma", "roma"), "10/day", "4/minute", 1))
			words := strings.Fields(order)
			if first := startRegion(c, words[0]); words[1] == "then" {
				awaitReadyz(t, first)
			}
			startRegion(c, words[2])
			awaitReadyz(t, c.Running()...)
			wantPasses(t, 4, 10, "acme", c.Node("milano"), c.Node("roma"))
		})
	}
}

// These are the steps of docs/regions.md.
func TestAddAndRetireARegion(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	c := proc.NewCluster(t, regionsPolicy("milano, roma", "roma"))
	milano, roma := startRegion(c, "milano"), startRegion(c, "roma")
	awaitRegions(t, c)
	wantPasses(t, 3, 3, "acme", milano, roma)

	// Its own file replaces nothing.
	napoli := c.Start("napoli", "--region", "napoli", "--bootstrap", "napoli", "--policy", policyFile(t, policyOf(1)))
	napoli.AwaitProblem("is not among the policy's regions")
	milano.CLI("policy", "apply", policyFile(t, regionsPolicy("milano, roma, napoli", "roma")))
	awaitRegions(t, c)
	wantLine(t, napoli.CLI("status"), `roma +in touch +1 +\S+ +2 +plan`)
	wantPasses(t, 3, 3, "acme", napoli)

	napoli.CLI("policy", "apply", policyFile(t, regionsPolicy("milano, roma, napoli", "napoli")))
	awaitLine(t, milano, `napoli +in touch +1 +\S+ +3 +plan`, "status")
	roma.Stop()
	wantLine(t, milano.CLI("policy", "apply", policyFile(t, regionsPolicy("milano, napoli", "napoli"))), `Revision 4 is in force\.`)
	awaitRegions(t, c)
	wantPasses(t, 4, 10, "acme", milano, napoli)
}

// awaitLine waits until a command prints a line.
func awaitLine(t *testing.T, n *proc.Node, pattern string, command ...string) {
	t.Helper()
	line := regexp.MustCompile(`(?m)^` + pattern + `$`)
	proc.Eventually(t, fmt.Sprintf("%s in %s to print %q", command, n.Name, pattern), func() error {
		if out := n.CLI(command...); !line.MatchString(out) {
			return fmt.Errorf("it prints:\n%s", out)
		}
		return nil
	})
}

func TestALostHomeIsForcedAwayAndItsPolicyOverruled(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	c := proc.NewCluster(t, regionsPolicy("milano, roma", "roma"))
	milano, roma := startRegion(c, "milano"), startRegion(c, "roma")
	awaitRegions(t, c)
	wantPasses(t, 6, 6, "acme", roma)
	awaitLine(t, milano, `Used +6`, "bucket", "get", "plan", "tenant=acme", "--replica")

	// While milano is away, roma gets a revision that milano never hears of.
	milano.Stop()
	roma.AwaitProblem("region milano has been silent")
	lost := regionsPolicy("milano, roma", "roma") + "# Only roma had this.\n"
	wantLine(t, roma.CLI("policy", "apply", policyFile(t, lost)), `  milano +is silent, and will catch up when it is back`)
	roma.Kill()
	milano = startRegion(c, "milano")
	milano.AwaitProblem("region roma has been silent")

	moved := policyFile(t, regionsPolicy("milano, roma", "milano"))
	out, code := proc.Run(t, "policy", "apply", moved, "--addr", milano.GRPC)
	if wantText(t, out, "--force starts from copies that are"); code != 1 {
		t.Errorf("without --force it exited with %d", code)
	}
	wantLine(t, milano.CLI("policy", "apply", moved, "--force"), `Limit plan was forced from roma to milano, from copies that are \S+s old: what roma admitted after 20\S+ is forgotten\.`)
	milano.AwaitLog(`admin change.* action="policy apply --force" revision=2 .*forced="plan from roma to milano, with copies as of 20`)
	if log := milano.Log(); strings.Contains(log, "unknown outcome") {
		t.Errorf("the refusal is logged as a change:\n%s", log)
	}

	roma = startRegion(c, "roma")
	for _, n := range c.Running() {
		awaitLine(t, n, `2 \(overruled\) +\S+ +roma +roma +\(no token\)`, "policy", "history")
	}
	awaitRegions(t, c)
	if got := milano.CLI("policy", "show", "2", "--region", "roma"); got != lost {
		t.Errorf("the overruled revision is %q", got)
	}
	wantText(t, roma.CLI("policy", "show", "2"), "home: milano")
	awaitLine(t, roma, `milano +in touch +1 +\S+ +2 +plan`, "status")
	wantPasses(t, 4, 10, "acme", milano, roma)
}

func TestDevRegions(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("curl")
	proc.Need(t, "curl", err)
	cmd := proc.Command(t, "dev", "--regions", "milano,roma,napoli", "--nodes", "1", "--http-port", "0", "--grpc-port", "0")
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
	dev := proc.Start(t, "varco dev", cmd)
	shell := exec.Command("sh", "-c", dev.AwaitLog(`(?s)(curl [^\n]+)\n.*Ctrl-C`)[1])
	shell.Env = append(os.Environ(), "no_proxy=127.0.0.1")
	answers, err := shell.Output()
	noError(t, err)
	got := regexp.MustCompile(`(?m)^\{"allowed":\w+`).FindAllString(string(answers), -1)
	if want := append(slices.Repeat([]string{`{"allowed":true`}, 4), `{"allowed":false`, `{"allowed":false`); !slices.Equal(got, want) {
		t.Errorf("the printed curl gives:\n%s", answers)
	}

	// The console says how far a block reaches before it is made.
	console := dev.AwaitLog(`(http://\S+/ui/)`)[1]
	wantText(t, consolePage(t, console+"change?do=block&limit=login&q=ip%3D203.0.113.7"), "holds in the region milano only")
}
