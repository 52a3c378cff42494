package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

// gubernator is asked for a LEAKY_BUCKET, which is its name for a token bucket. Its
// GLOBAL behaviour is left out: that answers from a copy, and so admits past the limit.
type gubernator struct{}

func (gubernator) command(c *Cluster, n *Node) ([]string, error) {
	args := []string{
		"-name", n.Name, "-grpc", n.GRPC.String(), "-http", n.HTTP.String(), "-status", n.Peer.String(),
		"-cache", strconv.Itoa(c.Room), "-no-batching=" + strconv.FormatBool(c.NoBatching),
	}
	if c.Room == 0 {
		// Varco paces its collector, so this one gets at least as much headroom. Where its
		// memory is what is measured, that would count against it.
		args = append(args, "-gc", "400")
	}
	var peers []string
	if c.Gossip {
		// It must meet every node at once: its first gossip lacks its gRPC address.
		args, peers = append(args, "-gossip", n.Gossip.String()), []string{n.Gossip.String()}
		for _, running := range c.Nodes {
			peers = append(peers, running.Gossip.String())
		}
	} else {
		for _, f := range c.founders {
			peers = append(peers, f.GRPC.String())
		}
	}
	return append(args, "-peers", strings.Join(peers, ",")), nil
}

func (gubernator) listening(ctx context.Context, n *Node) error { return listens(ctx, n.Peer) }

func (gubernator) settled(ctx context.Context, c *Cluster, n *Node) error {
	peers, err := get(ctx, n.Peer, "/")
	if err == nil && string(peers) != strconv.Itoa(len(c.Nodes)) {
		err = fmt.Errorf("it knows %s peers of %d", peers, len(c.Nodes))
	}
	return err
}

func (gubernator) buckets(ctx context.Context, n *Node) (int, error) {
	metrics, err := get(ctx, n.HTTP, "/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(metrics), "\ngubernator_cache_size ")
	var size float64
	if _, err := fmt.Sscan(rest, &size); err != nil {
		return 0, fmt.Errorf("no gubernator_cache_size in its metrics: %w", err)
	}
	return int(size), nil
}

func get(ctx context.Context, addr *net.TCPAddr, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr.String()+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (gubernator) dialect(t Transport, l Limit) load.Dialect {
	if t == HTTP {
		body := fmt.Appendf(nil, `{"requests":[{"name":%q,"unique_key":%q,"hits":1,"limit":%d,"duration":%d,"algorithm":1,"burst":%d}]}`,
			l.Name, load.Hole, l.Count, l.Period.Milliseconds(), l.Burst)
		return load.Dialect{Path: "/v1/GetRateLimits", Request: repeat(body), Read: readGubernatorJSON}
	}
	const name, key, hits, limit, duration, algorithm, burst, leakyBucket = 1, 2, 3, 4, 5, 6, 8, 1
	check := rawgrpc.Append(nil, []rawgrpc.Field{
		{Number: name, Bytes: []byte(l.Name)}, {Number: key, Bytes: []byte(load.Hole)}, {Number: hits, Int: 1},
		{Number: limit, Int: l.Count}, {Number: duration, Int: l.Period.Milliseconds()},
		{Number: algorithm, Int: leakyBucket}, {Number: burst, Int: l.Burst},
	}...)
	return batchDialect("/pb.gubernator.V1/GetRateLimits", check, readGubernatorAnswer)
}

func readGubernatorAnswer(answer []byte, t *load.Tally) error {
	const status, remaining, failure = 1, 3, 5
	a := load.Answer{Allowed: true}
	err := rawgrpc.Fields(answer, func(f rawgrpc.Field) error {
		switch f.Number {
		case status:
			a.Allowed = f.Int == 0
		case remaining:
			a.Remaining = f.Int
		case failure:
			return errors.New(string(f.Bytes))
		}
		return nil
	})
	if err != nil {
		t.Fail(1, err) // the rest of the batch stands
	} else {
		t.Count(a)
	}
	return nil
}

func readGubernatorJSON(body []byte, t *load.Tally) error {
	if !bytes.Contains(body, []byte(`"error":""`)) {
		return fmt.Errorf("gubernator answered %q", body)
	}
	remaining, err := numberAfter(body, `"remaining":"`)
	if err == nil {
		t.Count(load.Answer{Allowed: bytes.Contains(body, []byte(`"UNDER_LIMIT"`)), Remaining: remaining})
	}
	return err
}
