package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/ring"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

const dataDir = "data"

// varco runs with its defaults. A VARCO_ variable in the environment reaches it.
type varco struct{}

func (varco) serve(n *Node) []string {
	return []string{
		"serve", "--name", n.Name, "--bind", n.HTTP.IP.String(), "--data-dir", dataDir, "--policy", "policy.yaml",
		"--http-port", strconv.Itoa(n.HTTP.Port), "--grpc-port", strconv.Itoa(n.GRPC.Port),
		"--peer-port", strconv.Itoa(n.Peer.Port), "--gossip-port", strconv.Itoa(n.Gossip.Port),
	}
}

func (c *Cluster) founderNames() string {
	var names []string
	for _, f := range c.founders {
		names = append(names, f.Name)
	}
	return strings.Join(names, ",")
}

func (v varco) command(c *Cluster, n *Node) ([]string, error) {
	var gossip []string
	for _, f := range c.founders {
		gossip = append(gossip, f.Gossip.String())
	}
	args := v.serve(n)
	if c.Size > 1 {
		args = append(args, "--join", strings.Join(gossip, ","), "--bootstrap", c.founderNames())
	}
	if c.Room > 0 {
		args = append(args, "--max-buckets", strconv.Itoa(c.Room))
	}
	return args, os.WriteFile(filepath.Join(n.Dir, "policy.yaml"), []byte(c.policy()), 0o644)
}

func (c *Cluster) policy() string {
	policy := "version: 1\nlimits:\n" + c.Limit.yaml() + Audit.yaml()
	if c.Second.Name != "" {
		policy += c.Second.yaml()
	}
	return policy
}

// LargePolicy returns the cluster's policy with one more limit, whose paths bring it to some size.
func (c *Cluster) LargePolicy(size int) []byte {
	source := []byte(c.policy() + "  - name: paths\n    rate: 10/s\n    match:\n      path:\n")
	for i := 0; len(source) < size; i++ {
		source = fmt.Appendf(source, "        - /api/customers/%d/*\n", i)
	}
	return source
}

func (varco) listening(ctx context.Context, n *Node) error { return listens(ctx, n.Peer) }

// settled waits for the very placement that the region is heading for, so that no
// handover falls into a measurement.
func (v varco) settled(ctx context.Context, c *Cluster, n *Node) error {
	status, err := v.status(ctx, n)
	if err != nil {
		return err
	}
	if !status.Ready || status.Unowned > 0 || len(status.Problems) > 0 || len(status.Members) != len(c.Nodes) {
		return fmt.Errorf("not ready: %v", status)
	}
	if output, _ := n.Output(); !bytes.Contains(output, []byte("moved the log into segments")) {
		return errors.New("its log is still in the file that a new region starts with")
	}
	var names []string
	partitions := 0
	for _, m := range status.Members {
		names, partitions = append(names, m.Name), partitions+int(m.Partitions)
	}
	shares := make([]int32, len(names))
	for _, owner := range ring.Place(names, partitions) {
		shares[owner]++
	}
	for i, m := range status.Members {
		if !m.Reachable || m.Partitions != shares[i] {
			return fmt.Errorf("a member should be in reach, with %d partitions: %v", shares[i], m)
		}
	}
	return nil
}

func (v varco) buckets(ctx context.Context, n *Node) (int, error) {
	status, err := v.status(ctx, n)
	return int(status.GetBuckets()), err
}

func (varco) status(ctx context.Context, n *Node) (*varcov1.StatusResponse, error) {
	conn, err := dialGRPC(n.GRPC)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return varcov1.NewAdminClient(conn).Status(ctx, &varcov1.StatusRequest{})
}

func (varco) dialect(t Transport, l Limit) load.Dialect {
	type field = rawgrpc.Field
	attribute := rawgrpc.Append(nil, field{Number: 1, Bytes: []byte(l.Name)}, field{Number: 2, Bytes: []byte(load.Hole)})
	check := rawgrpc.Append(nil, field{Number: 1, Bytes: attribute})
	if l.Unit != "" {
		one := rawgrpc.Append(nil, field{Number: 1, Bytes: []byte(l.Unit)}, field{Number: 2, Int: 1})
		check = rawgrpc.Append(check, field{Number: 3, Bytes: one})
	}
	switch t {
	case HTTP:
		body := fmt.Appendf(nil, `{"attributes":{%q:%q}}`, l.Name, load.Hole)
		return load.Dialect{Path: "/v1/check", Request: repeat(body), Read: readVarcoJSON}
	case Unary, Reserved:
		return load.Dialect{Path: varcov1.Limiter_Check_FullMethodName, Request: repeat(check), Read: readVarcoDecision}
	default:
		return batchDialect(varcov1.Limiter_CheckBatch_FullMethodName, check, readVarcoDecision)
	}
}

var errNoLimit = errors.New("the check met no limit")

func readVarcoDecision(decision []byte, t *load.Tally) error {
	const allowed, degraded, limits, remaining = 1, 7, 8, 4
	var a load.Answer
	met := false
	err := rawgrpc.Fields(decision, func(f rawgrpc.Field) error {
		switch f.Number {
		case allowed:
			a.Allowed = f.Int != 0
		case degraded:
			a.Degraded = f.Int != 0
		case limits:
			met = true
			return rawgrpc.Fields(f.Bytes, func(f rawgrpc.Field) error {
				if f.Number == remaining {
					a.Remaining = f.Int
				}
				return nil
			})
		}
		return nil
	})
	if err == nil && !met {
		err = errNoLimit
	}
	if err == nil {
		t.Count(a)
	}
	return err
}

func readVarcoJSON(body []byte, t *load.Tally) error {
	remaining, err := numberAfter(body, `"remaining":`)
	if err == nil {
		t.Count(load.Answer{
			Allowed:   bytes.HasPrefix(body, []byte(`{"allowed":true`)),
			Degraded:  !bytes.Contains(body, []byte(`"degraded":false`)),
			Remaining: remaining,
		})
	}
	return err
}

// floor has Varco's API.
type floor struct{ varco }

func (floor) command(c *Cluster, n *Node) ([]string, error) {
	args := []string{"-grpc", n.GRPC.String(), "-http", n.HTTP.String()}
	if c.Synced {
		args = append(args, "-journal", "journal")
	}
	return args, nil
}

func (floor) listening(ctx context.Context, n *Node) error   { return listens(ctx, n.HTTP) }
func (floor) settled(context.Context, *Cluster, *Node) error { return nil }
func (floor) buckets(context.Context, *Node) (int, error)    { return 0, nil }
