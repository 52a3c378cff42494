package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/relay"
)

// Regions is Varco in several regions with one policy. All that its nodes say to each other
// goes through a relay, within a region too.
type Regions struct {
	Clusters []*Cluster
	relay    *relay.Relay
}

// StartRegions returns regions of spec's size, a round trip apart, that are in touch and ready
// for load. Beside spec's own limit, their policy has the shared ones.
func (w *Workshop) StartRegions(ctx context.Context, spec Spec, names []string, roundTrip time.Duration, shared ...Limit) (_ *Regions, err error) {
	rs := &Regions{relay: relay.New(roundTrip)}
	defer func() {
		if err != nil {
			rs.Close()
		}
	}()
	policy := fmt.Sprintf("regions: [%s]\nlimits:\n%s%s", strings.Join(names, ", "), spec.Limit.yaml(), Audit.yaml())
	for _, l := range shared {
		policy += l.yaml()
	}
	for _, name := range names {
		c, err := w.prepare(ctx, spec)
		if err != nil {
			return nil, err
		}
		w.subnets++
		c.driver, c.subnet = regional{regions: rs, name: name, policy: policy}, w.subnets
		rs.Clusters = append(rs.Clusters, c)
		if err := c.found(ctx); err != nil {
			return nil, err
		}
	}
	for _, c := range rs.Clusters {
		if err := c.Settle(ctx); err != nil {
			return nil, err
		}
	}
	return rs, nil
}

// Close ends every node and removes its data.
func (rs *Regions) Close() {
	for _, c := range rs.Clusters {
		c.Close()
	}
	rs.relay.Close()
}

// regional is Varco as one of several regions.
type regional struct {
	varco
	regions      *Regions
	name, policy string
}

// public is where the relay listens for a node.
func public(n *Node) netip.AddrPort {
	own := n.Gossip.AddrPort()
	ip := own.Addr().As4()
	ip[1]++
	return netip.AddrPortFrom(netip.AddrFrom4(ip), own.Port())
}

func (r regional) command(c *Cluster, n *Node) ([]string, error) {
	var join []string
	for _, region := range r.regions.Clusters {
		for _, f := range region.founders {
			join = append(join, public(f).String())
		}
	}
	host := relay.Host{Site: r.name, Real: n.Gossip.AddrPort().Addr().Unmap(), Public: public(n).Addr(), Ports: []uint16{public(n).Port(), n.Peer.AddrPort().Port()}}
	if err := r.regions.relay.Add(host); err != nil {
		return nil, err
	}
	args := append(r.serve(n), "--region", r.name, "--advertise", host.Public.String(), "--join", strings.Join(join, ","), "--bootstrap", c.founderNames())
	return args, os.WriteFile(filepath.Join(n.Dir, "policy.yaml"), []byte(r.policy), 0o644)
}

// Forwarded returns for how many checks a cluster's nodes have asked another, by their own count.
func (c *Cluster) Forwarded(ctx context.Context) (total float64, _ error) {
	for _, n := range c.Nodes {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTP.String()+"/metrics", nil)
		if err != nil {
			return 0, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err
		}
		metrics, err := io.ReadAll(response.Body)
		if response.Body.Close(); err != nil {
			return 0, err
		}
		_, rest, _ := strings.Cut(string(metrics), "\nvarco_forwarded_checks_total ")
		value, _, _ := strings.Cut(rest, "\n")
		count, err := strconv.ParseFloat(value, 64)
		if err != nil {
			return 0, fmt.Errorf("%s does not count its forwarded checks: %w", n.Name, err)
		}
		total += count
	}
	return total, nil
}

// Replica reads one node's own copy of the records.
type Replica struct {
	Leads bool
	admin varcov1.AdminClient
}

// Replicas returns each node's. They are closed when ctx ends.
func (c *Cluster) Replicas(ctx context.Context) (all []Replica, _ error) {
	for _, n := range c.Nodes {
		conn, err := dialGRPC(n.GRPC)
		if err != nil {
			return nil, err
		}
		closeWith(ctx, conn)
		admin := varcov1.NewAdminClient(conn)
		status, err := admin.Status(ctx, &varcov1.StatusRequest{})
		if err != nil {
			return nil, err
		}
		all = append(all, Replica{Leads: status.Leader == n.Name, admin: admin})
	}
	if !slices.ContainsFunc(all, func(r Replica) bool { return r.Leads }) {
		return nil, fmt.Errorf("none of %d nodes leads", len(all))
	}
	return all, nil
}

// Used returns what the replica shows a subject to have used.
func (r Replica) Used(ctx context.Context, l Limit, s load.Subject) (int64, error) {
	b, err := r.admin.GetReplica(ctx, &varcov1.BucketRequest{Limit: l.Name, Attributes: map[string]string{l.Name: s.String()}})
	return b.GetUsed(), err
}
