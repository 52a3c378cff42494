package proc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/ring"
)

// Partitions is how many a region has.
const Partitions = 271

// statusTimeout leaves time to ask again within Patience.
const statusTimeout = 10 * time.Second

// Node is one run of `varco serve`. A restart gives a new one.
type Node struct {
	*Process
	Name string
	// The addresses that it listens on, as host:port.
	HTTP, GRPC, Peer, Gossip string

	Conn    *grpc.ClientConn
	Limiter varcov1.LimiterClient
	Admin   varcov1.AdminClient
}

// listening waits for the line with p's addresses. It returns nil if p ends first.
func listening(p *Process, name string) *Node {
	p.t.Helper()
	at := p.findLog(`msg=listening .*http=(\S+) grpc=(\S+) peer=(\S+) gossip=(\S+)\s`)
	if at == nil {
		return nil
	}
	var options []grpc.DialOption
	if i := slices.Index(p.cmd.Args, "--admin-token-file"); i >= 0 {
		options = append(options, TokenIn(p.t, p.cmd.Args[i+1]))
	}
	conn := Dial(p.t, at[2], options...)
	return &Node{
		Process: p, Name: name, HTTP: at[1], GRPC: at[2], Peer: at[3], Gossip: at[4],
		Conn: conn, Limiter: varcov1.NewLimiterClient(conn), Admin: varcov1.NewAdminClient(conn),
	}
}

// Dial returns a gRPC connection that comes back soon after a break, and ends with the
// test.
func Dial(t testing.TB, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	soon := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second},
		MinConnectTimeout: statusTimeout,
	}
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(soon))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// TokenIn makes a connection send the token that is in a file.
func TokenIn(t testing.TB, path string) grpc.DialOption {
	t.Helper()
	token, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + strings.TrimSpace(string(token))})
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// ports returns the flags that ask for n's ports again, or for free ones if n is nil.
func (n *Node) ports() (flags []string) {
	addrs := [...]string{":0", ":0", ":0", ":0"}
	if n != nil {
		addrs = [...]string{n.HTTP, n.GRPC, n.Peer, n.Gossip}
	}
	for i, flag := range [...]string{"--http-port", "--grpc-port", "--peer-port", "--gossip-port"} {
		_, port, _ := net.SplitHostPort(addrs[i])
		flags = append(flags, flag, port)
	}
	return flags
}

// Status returns the region as n sees it.
func (n *Node) Status() *varcov1.StatusResponse {
	n.t.Helper()
	s, err := status(n.Admin)
	if err != nil {
		n.t.Fatalf("no status from %s: %v", n.Name, err)
	}
	return s
}

// AwaitProblem waits until n's status has a problem with this text in it.
func (n *Node) AwaitProblem(text string) {
	n.t.Helper()
	Eventually(n.t, fmt.Sprintf("%s to report %q", n.Name, text), func() error {
		if problems := n.Status().Problems; !strings.Contains(strings.Join(problems, "\n"), text) {
			return fmt.Errorf("it reports %q", problems)
		}
		return nil
	})
}

// CLI runs a varco command against n that has to succeed, and returns its output.
func (n *Node) CLI(args ...string) string {
	n.t.Helper()
	return Must(n.t, slices.Concat(args, []string{"--addr", n.GRPC})...)
}

func status(admin varcov1.AdminClient) (*varcov1.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	return admin.Status(ctx, &varcov1.StatusRequest{})
}

// Settled returns nil if these nodes are the whole of a healthy region, by the word of
// each: they have one leader and one policy, all vote, and no partition has yet to move.
// Other members may be listed, as long as they own nothing.
func Settled(nodes ...varcov1.AdminClient) error {
	var seen []*varcov1.StatusResponse
	var names []string
	for _, n := range nodes {
		s, err := status(n)
		if err != nil {
			return err
		}
		seen, names = append(seen, s), append(names, s.Node)
	}
	share := map[string]int32{}
	for _, i := range ring.Place(names, Partitions) {
		share[names[i]]++
	}
	for _, s := range seen {
		if err := settled(s, seen[0], share); err != nil {
			return fmt.Errorf("on %s, %w: %v", s.Node, err, s)
		}
	}
	return nil
}

func settled(s, first *varcov1.StatusResponse, share map[string]int32) error {
	// A member that is left out must be down, which is then the one problem that is expected of it.
	var missing []string
	for _, m := range s.Members {
		reportsMissing := s.Bearable != nil // The first release does not.
		if _, expected := share[m.Name]; !expected && reportsMissing {
			missing = append(missing, m.Name)
		}
	}
	isAbout := func(problem, name string) bool {
		return strings.HasPrefix(problem, name+" is down,") || strings.HasPrefix(problem, name+" runs but does not renew its term,")
	}
	switch {
	case !s.Ready || s.Stale || !slices.EqualFunc(s.Problems, missing, isAbout):
		return errors.New("something is degraded")
	case share[s.Leader] == 0 || s.Leader != first.Leader || s.PolicyRevision != first.PolicyRevision:
		return errors.New("the leader or the policy is not agreed")
	}
	for name, partitions := range share {
		if !slices.ContainsFunc(s.Members, func(m *varcov1.Member) bool {
			return m.Name == name && m.State == "serving" && m.Reachable && m.Voter && m.Partitions == partitions
		}) {
			return fmt.Errorf("%s is not yet a voter that serves %d partitions", name, partitions)
		}
	}
	return nil
}
