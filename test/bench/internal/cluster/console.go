package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// CrowdedPolicy returns a policy of so many limits, which all count by the attribute of the cluster's own.
// That one keeps usage, and is the only one that its checks meet.
func (c *Cluster) CrowdedPolicy(limits int) []byte {
	source := []byte("version: 1\nlimits:\n" + c.Limit.yaml() + "    usage: {keep: 30d}\n")
	for i := range limits - 1 {
		source = fmt.Appendf(source, "  - {name: service-%d, per: %s, match: {service: s%[1]d}, rate: 100/s}\n", i, c.Limit.Name)
	}
	return source
}

// LoadPage fetches a page of a Varco node's console, and returns its size.
func (n *Node) LoadPage(ctx context.Context, page string) (int64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/ui/%s", n.HTTP, page), nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("/ui/%s: %s", page, response.Status)
	}
	return io.Copy(io.Discard, response.Body)
}
