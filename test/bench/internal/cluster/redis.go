package cluster

import (
	"bufio"
	"context"
	"crypto/sha1"
	_ "embed"
	"fmt"
	"net"
	"strconv"

	"github.com/varco-limiter/varco/test/bench/internal/load"
)

//go:embed bucket.lua
var script string

// redis has no replica, and writes to disk only if its spec says so.
type redis struct{}

func (redis) command(c *Cluster, n *Node) ([]string, error) {
	args := []string{"--bind", n.Peer.IP.String(), "--port", strconv.Itoa(n.Peer.Port), "--save", "", "--latency-tracking", "no"}
	if c.Synced {
		return append(args, "--appendonly", "yes", "--appendfsync", "always"), nil
	}
	return append(args, "--appendonly", "no"), nil
}

func (redis) listening(ctx context.Context, n *Node) error { return listens(ctx, n.Peer) }

func (r redis) settled(ctx context.Context, _ *Cluster, n *Node) error {
	_, err := r.ask(ctx, n, "SCRIPT", "LOAD", script)
	return err
}

func (r redis) buckets(ctx context.Context, n *Node) (int, error) {
	line, err := r.ask(ctx, n, "DBSIZE")
	if err != nil {
		return 0, err
	}
	keys, err := numberAfter(line, ":")
	return int(keys), err
}

// ask returns the first line of a command's answer.
func (redis) ask(ctx context.Context, n *Node, words ...string) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Peer.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write(redisCommand(words...)); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(conn).ReadBytes('\n')
	if err == nil && line[0] == '-' {
		err = fmt.Errorf("redis answered %q", line)
	}
	return line, err
}

func (redis) dialect(_ Transport, l Limit) load.Dialect {
	period := l.Period.Milliseconds()
	refilled := (l.Burst*period + l.Count - 1) / l.Count
	return load.Dialect{Request: repeat(redisCommand(
		"EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte(script))), "1", l.Name+":"+load.Hole,
		fmt.Sprint(l.Burst), fmt.Sprint(l.Count), fmt.Sprint(period), fmt.Sprint(refilled),
	))}
}

func redisCommand(words ...string) []byte {
	command := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(word), word)
	}
	return command
}
