// Package demo plays the customers and the operator of a made-up API, for `varco dev --demo`.
//
// It is a client like any other: what the cluster then shows, it has really decided.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varco-limiter/varco/api/varcov1"
)

// setupTimeout is for all of the operator's changes, each of which is one commit.
const setupTimeout = time.Minute

//go:embed policy.yaml
var policy []byte

var abTest = regexp.MustCompile(`(?m)^.*# an A/B test\n`)

// FirstPolicy is what the cluster must start with. Start adds an A/B test as a second revision.
func FirstPolicy() []byte { return abTest.ReplaceAll(policy, nil) }

// Start makes the operator's changes through the gRPC ports of one region's nodes, and then
// sends them checks until stop is called. Stop returns once the last check has ended.
func Start(ctx context.Context, addrs []string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var callers sync.WaitGroup
	var conns []*grpc.ClientConn
	stop = func() {
		cancel()
		callers.Wait()
		for _, conn := range conns {
			conn.Close()
		}
	}

	var nodes []varcov1.LimiterClient
	for _, addr := range addrs {
		conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			stop()
			return nil, err
		}
		conns = append(conns, conn)
		nodes = append(nodes, varcov1.NewLimiterClient(conn))
	}
	if err := administer(ctx, varcov1.NewAdminClient(conns[0])); err != nil {
		stop()
		return nil, err
	}
	for _, c := range customers {
		for range c.workers {
			callers.Go(func() { c.call(ctx, nodes) })
		}
	}
	return stop, nil
}

// administer leaves a revision, an override and a grant, and so three entries in the audit trail.
func administer(ctx context.Context, admin varcov1.AdminClient) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()

	_, err := admin.ApplyPolicy(ctx, &varcov1.ApplyPolicyRequest{Source: policy, Note: "Try 15/s on half of the tenants"})
	if err != nil {
		return fmt.Errorf("applying its policy: %w", err)
	}
	_, err = admin.SetOverride(ctx, &varcov1.SetOverrideRequest{
		Limit: "budget", Attributes: map[string]string{"tenant": "acme"}, Rate: "200.00/month", Note: "acme: annual contract",
	})
	if err != nil {
		return fmt.Errorf("setting an override: %w", err)
	}
	_, err = admin.Grant(ctx, &varcov1.GrantRequest{
		Limit: "plan", Attributes: map[string]string{"tenant": "hooli", "tier": "free"}, Id: "payment-1042", Units: 200, Note: "hooli: top-up",
	})
	if err != nil {
		return fmt.Errorf("granting a top-up: %w", err)
	}
	return nil
}
