package monitoring_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

// A journal takes log lines in JSON.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

// take returns the messages since it was last called, under "LEVEL component".
func (j *journal) take(t *testing.T) map[string]string {
	j.mu.Lock()
	defer j.mu.Unlock()
	messages := map[string]string{}
	for line := range bytes.Lines(j.text.Bytes()) {
		var entry struct{ Level, Msg, Component string }
		noError(t, json.Unmarshal(line, &entry))
		messages[strings.TrimSpace(entry.Level+" "+entry.Component)] += entry.Msg + "\n"
	}
	j.text.Reset()
	return messages
}

func TestTheLogIsSilentWhileAllIsWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log journal
		var nodes []*node.Node
		network, names := simnet.New(1), []string{"a", "b", "c"}
		for i, name := range names {
			addr := netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + i)})
			n, err := node.Start(node.Config{
				Name: name, Bind: addr, PeerPort: 7429, GossipPort: 7430, Network: network.Host(name, addr), DataDir: t.TempDir(),
				Join: names, Bootstrap: names, Policy: []byte("limits: [{name: api, per: user, rate: 20/day}]"),
				Logger: slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
			})
			noError(t, err)
			nodes = append(nodes, n)
		}
		defer func() {
			for _, n := range nodes {
				n.Kill()
			}
			time.Sleep(time.Minute) // for the libraries' timers
		}()

		time.Sleep(6 * time.Second)
		start := log.take(t)
		if !strings.Contains(start["DEBUG raft"], "election won\n") || start["DEBUG gossip"] == "" || strings.Count(start["INFO"], "has a leader") != 3 {
			t.Errorf("the start should have Raft's lines, gossip's, and the leader once on each node: %q", start)
		}
		for i := range 60 {
			check := bucket.Check{Attributes: []bucket.Attribute{{Name: "user", Value: "ada"}}, Cost: 1}
			noError(t, nodes[i%3].Check(t.Context(), &check, new(bucket.Decision)))
			time.Sleep(time.Second / 4)
		}
		for level, messages := range log.take(t) {
			if !strings.HasPrefix(level, "DEBUG") {
				t.Errorf("checks and denials logged, at %s:\n%s", level, messages)
			}
		}
	})
}
