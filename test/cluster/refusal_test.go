package cluster

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// wantRefusal starts a node that must exit with 1, saying one line that has these parts.
func wantRefusal(t *testing.T, c *proc.Cluster, name string, flags []string, parts ...string) {
	t.Helper()
	p := proc.Start(t, name, c.Command(name, flags...))
	said := p.AwaitLog(`msg=listening|(?m)^varco: .*\n|panic|fatal error`)[0]
	if !strings.HasPrefix(said, "varco: ") {
		t.Fatalf("the node was not refused: %s", said)
	}
	if code := p.Wait(); code != 1 || p.Log() != said {
		t.Errorf("it exited with %d, want 1 and a single line", code)
	}
	wantText(t, said, parts...)
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	for _, port := range []struct{ flag, name, network string }{
		{"--http-port", "HTTP", "tcp"},
		{"--grpc-port", "gRPC", "tcp"},
		{"--peer-port", "peer", "tcp"},
		{"--gossip-port", "gossip", "tcp"},
		{"--gossip-port", "gossip", "udp"},
	} {
		t.Run(port.name+" over "+port.network, func(t *testing.T) {
			addr := occupy(t, port.network)
			_, number, _ := net.SplitHostPort(addr)
			wantRefusal(t, proc.NewCluster(t, traffic.Policy(exact)), "a", []string{port.flag, number}, port.name, addr, "in use", "choose another")
		})
	}
}

func occupy(t *testing.T, network string) (addr string) {
	t.Helper()
	var socket io.Closer
	if network == "udp" {
		conn, err := net.ListenPacket(network, "127.0.0.1:0")
		noError(t, err)
		socket, addr = conn, conn.LocalAddr().String()
	} else {
		listener, err := net.Listen(network, "127.0.0.1:0")
		noError(t, err)
		socket, addr = listener, listener.Addr().String()
	}
	t.Cleanup(func() { socket.Close() })
	return addr
}

func TestUnusableDataDirectory(t *testing.T) {
	t.Parallel()
	c := proc.NewCluster(t, traffic.Policy(exact))
	c.Found("a")
	dir, ada := c.DataDir("a"), traffic.Bucket{Quota: exact, Subject: "ada"}
	spend(t, c.Node("a"), ada, 3)
	c.Node("a").AwaitLog("moved the log into segments")

	t.Run("locked", func(t *testing.T) {
		wantRefusal(t, c, "a", nil, dir, "locked by another process")
		if out, code := proc.Run(t, "recover", "--data-dir", dir, "--yes"); code != 1 || !strings.Contains(out, "locked") {
			t.Errorf("recover beside a running node exited with %d: %s", code, out)
		}
	})
	c.Node("a").Stop()
	t.Run("another region's", func(t *testing.T) {
		wantRefusal(t, c, "a", []string{"--region", "roma"}, dir, `"default"`, `"roma"`)
	})

	// A recovery is the quick way to a snapshot. The run after it gives the log entries.
	proc.Must(t, "recover", "--data-dir", dir, "--yes")
	t.Run("snapshot deleted beside a log with no entries", func(t *testing.T) {
		wantDamaged(t, c, "snapshots/*", nil)
	})
	c.Start("a")
	c.Settle()
	spend(t, c.Node("a"), ada, 2)
	c.Node("a").Stop()

	garbage := func(b []byte) []byte { return bytes.Repeat([]byte("x"), len(b)) }
	for _, damage := range []struct {
		name, file string
		edit       func([]byte) []byte // nil deletes the file
	}{
		{"log deleted", "raft.db", nil},
		{"log emptied", "raft.db", func([]byte) []byte { return nil }},
		{"log cut to its first page", "raft.db", func(b []byte) []byte { return b[:os.Getpagesize()] }},
		{"log cut after its header", "raft.db", func(b []byte) []byte { return b[:2*os.Getpagesize()] }},
		{"log overwritten", "raft.db", garbage},
		{"log overwritten after its header", "raft.db", func(b []byte) []byte {
			return slices.Concat(b[:2*os.Getpagesize()], garbage(b[2*os.Getpagesize():]))
		}},
		{"segments deleted", "log", nil},
		{"manifest deleted", "log/manifest", nil},
		{"manifest with one bit flipped", "log/manifest", func(b []byte) []byte { b[len(b)/2] ^= 1; return b }},
		{"snapshot deleted", "snapshots/*", nil},
		{"snapshot's state deleted", "snapshots/*/state.bin", nil},
		{"snapshot truncated", "snapshots/*/state.bin", func(b []byte) []byte { return b[:len(b)/2] }},
		{"snapshot with one bit flipped", "snapshots/*/state.bin", func(b []byte) []byte { b[len(b)/2] ^= 1; return b }},
		{"snapshot's description overwritten", "snapshots/*/meta.json", garbage},
	} {
		t.Run(damage.name, func(t *testing.T) { wantDamaged(t, c, damage.file, damage.edit) })
	}

	c.Start("a")
	c.Settle()
	if used := getBucket(t, c.Node("a"), ada).Used; used != 5 {
		t.Errorf("after the refusals the directory shows %d used, want 5", used)
	}
}

// wantDamaged edits a file in a copy of a's directory, and starts a node on that.
func wantDamaged(t *testing.T, c *proc.Cluster, file string, edit func([]byte) []byte) {
	t.Helper()
	dir := t.TempDir()
	noError(t, os.CopyFS(dir, os.DirFS(c.DataDir("a"))))
	editFile(t, filepath.Join(dir, file), edit)
	// The first refusal must not mend the directory into one that has forgotten.
	for range 2 {
		wantRefusal(t, c, "a", []string{"--data-dir", dir}, dir, "is damaged", "move it away", "returns every quota")
	}
}

func editFile(t *testing.T, pattern string, edit func([]byte) []byte) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s matches %q: %v", pattern, paths, err)
	}
	if edit == nil {
		noError(t, os.RemoveAll(paths[0]))
		return
	}
	content, err := os.ReadFile(paths[0])
	noError(t, err)
	noError(t, os.WriteFile(paths[0], edit(content), 0o600))
}

// spend makes checks that must be allowed.
func spend(t *testing.T, on *proc.Node, b traffic.Bucket, checks int64) {
	t.Helper()
	if n := traffic.NewRecorder(1).Spend(t, target(on), b, checks); n != checks {
		t.Fatalf("%v was allowed %d of %d checks", b, n, checks)
	}
}

func TestOffLoopbackNeedsASecret(t *testing.T) {
	t.Parallel()
	wantRefusal(t, proc.NewCluster(t, traffic.Policy(exact)), "a", []string{"--bind", "0.0.0.0", "--secret-file", ""}, "--secret-file", "varco keygen")
}

func TestAnotherSecretNeverJoins(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	c := proc.NewCluster(t, traffic.Policy(exact))
	c.Found("a")
	member, other := c.Node("a"), filepath.Join(t.TempDir(), "other.secret")
	proc.Must(t, "keygen", other)
	strangers := []*proc.Node{
		c.Start("other", "--secret-file", other, "--join", member.Gossip),
		c.Start("none", "--secret-file", "", "--join", member.Gossip),
	}
	member.AwaitLog("another secret, or none")
	for _, n := range strangers {
		n.AwaitLog("another secret, or none")
		// This comes after seconds of trying, which is many times what a join takes.
		n.AwaitLog("still trying")
		n.AwaitProblem("give every node the same --secret-file")
		if problems := n.Status().Problems; len(problems) != 1 {
			t.Errorf("%s has the problems %q", n.Name, problems)
		}
		if _, code := proc.Run(t, "health", "--addr", n.GRPC); code != 1 {
			t.Errorf("the health check of %s exited with %d", n.Name, code)
		}
		if out, code := proc.Run(t, "check", "exact=ada", "--addr", n.GRPC); code != 2 {
			t.Errorf("a check on %s exited with %d: %s", n.Name, code, out)
		}
	}
	wantMembers(t, member, "a")
}
