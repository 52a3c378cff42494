package cluster

import (
	"context"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

// Addrs returns the nodes' gRPC addresses.
func (c *Cluster) Addrs() (addrs []string) {
	for _, n := range c.Nodes {
		addrs = append(addrs, n.GRPC.String())
	}
	return addrs
}

// dialClient returns callers that share one Go client, as a program's goroutines do.
func (c *Cluster) dialClient(ctx context.Context, blocks bool, l Limit, count int) ([]load.Caller, error) {
	shared, err := client.New(client.Config{Addrs: c.Addrs(), Blocks: blocks})
	if err != nil {
		return nil, err
	}
	closeWith(ctx, shared)
	names := make([]string, namesKept)
	for i := range names {
		names[i] = load.Subject(i).String()
	}
	callers := make([]load.Caller, count)
	for i := range callers {
		callers[i] = &clientCaller{client: shared, attribute: l.Name, names: names}
	}
	return callers, nil
}

// namesKept is how many subjects' names are made beforehand. Making one costs about
// as much as a check from a block.
const namesKept = 10_000

type clientCaller struct {
	client    *client.Client
	attribute string
	names     []string
}

func (c *clientCaller) Call(subjects []load.Subject, t *load.Tally) {
	for _, s := range subjects {
		d, err := c.client.Check(context.Background(), client.Request{Attributes: []client.Attribute{{Name: c.attribute, Value: c.name(s)}}})
		switch {
		case err != nil:
			t.Fail(1, err)
		case len(d.Limits) == 0:
			t.Fail(1, errNoLimit)
		default:
			t.Count(load.Answer{Allowed: d.Allowed, Degraded: d.Degraded, Remaining: d.Limits[0].Remaining})
		}
	}
}

func (c *clientCaller) name(s load.Subject) string {
	if int(s) < len(c.names) {
		return c.names[s]
	}
	return s.String()
}
