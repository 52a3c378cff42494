package clients

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func TestGo(t *testing.T) {
	runScenarios(t, func(n *proc.Node) string { return n.GRPC }, goRunner(t))
}

func TestPython(t *testing.T)      { testPython(t, "Client") }
func TestPythonAsync(t *testing.T) { testPython(t, "AsyncClient") }

func testPython(t *testing.T, class string) {
	proc.SkipIfShort(t, "Python")
	proc.Need(t, "Python 3.11", exec.Command("python3", "-c", "import wsgiref.types").Run())
	cmd := exec.Command("python3", "-B", "runner.py", class)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(proc.Root(t), "api", "python", "src"))
	runScenarios(t, httpPort, programRunner(t, cmd))
}

func httpPort(n *proc.Node) string { return n.HTTP }

// A runner makes calls concurrently with one language's client, and returns their results.
type runner func(call string, requests []json.RawMessage) ([]any, error)

func programRunner(t *testing.T, cmd *exec.Cmd) runner {
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	var log bytes.Buffer
	cmd.Stderr = &log
	if err := cmp.Or(inputErr, outputErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		input.Close()
		watchdog := time.AfterFunc(proc.Patience, func() { _ = cmd.Process.Kill() })
		defer watchdog.Stop()
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("the runner ended with %v, and wrote:\n%s", err, &log)
		}
	})
	commands, answers := json.NewEncoder(input), json.NewDecoder(output)
	return func(call string, requests []json.RawMessage) (results []any, _ error) {
		watchdog := time.AfterFunc(proc.Patience, func() { _ = cmd.Process.Kill() })
		defer watchdog.Stop()
		if err := commands.Encode(map[string]any{"call": call, "requests": requests}); err != nil {
			return nil, err
		}
		err := answers.Decode(&results)
		return results, err
	}
}

type scenario struct {
	Name   string
	Client options
	Steps  []step
}

type options struct {
	Addrs          []string `json:"addrs"`
	Token          string   `json:"token"`
	WhenUnanswered string   `json:"when_unanswered"`
	TimeoutMs      int64    `json:"timeout_ms"`
}

type step struct {
	Fault, Call string
	Until       bool
	exchange
	Together []exchange
}

type exchange struct {
	Request json.RawMessage
	Want    any
}

const token = "the-token"

// A stage is a region, the network in front of it, and a client behind that.
type stage struct {
	cluster     *proc.Cluster
	network     network
	run         runner
	frozen      *proc.Node
	reservation string
}

func runScenarios(t *testing.T, port func(*proc.Node) string, run runner) {
	proc.Long(t)
	t.Parallel()
	var scenarios []scenario
	decoder := json.NewDecoder(bytes.NewReader(read(t, "scenarios.json")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&scenarios); err != nil {
		t.Fatal(err)
	}
	tokenFile := filepath.Join(t.TempDir(), "token")
	proc.WriteFile(t, tokenFile, token)
	policy := string(read(t, "policy.yaml"))
	s := &stage{run: run, cluster: proc.StartCluster(t, policy, "--api-token-file", tokenFile, "--admin-token-file", tokenFile)}
	var addrs []string
	for _, n := range s.cluster.Running() {
		addrs = append(addrs, s.network.expose(t, n, port(n)))
	}

	for _, sc := range scenarios {
		// The timeout is long, so that it is always silence that ends the wait for a node.
		sc.Client = options{addrs, cmp.Or(sc.Client.Token, token), cmp.Or(sc.Client.WhenUnanswered, "fail"), 30_000}
		if err := s.play(t, sc); err != nil {
			t.Errorf("%s: %v", sc.Name, err)
		}
		s.heal()
	}
}

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func (s *stage) play(t *testing.T, sc scenario) error {
	open, _ := json.Marshal(sc.Client) // Strings and a number always marshal.
	if _, err := s.run("open", []json.RawMessage{open}); err != nil {
		t.Fatal(err)
	}
	for i, st := range sc.Steps {
		var err error
		switch {
		case st.Fault != "":
			err = s.cause(st.Fault)
		case st.Until:
			proc.Eventually(t, sc.Name, func() error { return s.call(st.Call, st.exchange) })
		case st.Together != nil:
			err = s.call(st.Call, st.Together...)
		default:
			err = s.call(st.Call, st.exchange)
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (s *stage) cause(fault string) error {
	switch fault {
	case "lose_answer":
		s.network.loseAnswer()
	case "unplug":
		s.network.unplug()
	case "freeze":
		s.frozen = s.network.nodeInUse()
		s.frozen.Signal(syscall.SIGSTOP)
	case "kill":
		s.network.nodeInUse().Kill()
	case "heal":
		s.heal()
	default:
		return fmt.Errorf("there is no fault %q", fault)
	}
	return nil
}

func (s *stage) heal() {
	s.network.heal()
	if s.frozen != nil {
		s.frozen.Signal(syscall.SIGCONT)
		s.frozen = nil
		s.cluster.Settle()
	}
}

func (s *stage) call(call string, exchanges ...exchange) error {
	var requests []json.RawMessage
	for _, e := range exchanges {
		requests = append(requests, bytes.ReplaceAll(e.Request, []byte("$reservation"), []byte(s.reservation)))
	}
	results, err := s.run(call, requests)
	if err != nil {
		return err
	}
	if len(results) != len(exchanges) {
		return io.ErrUnexpectedEOF
	}
	for i, e := range exchanges {
		if !contains(results[i], e.Want) {
			return fmt.Errorf("%s %s\n got %v\nwant %v", call, e.Request, results[i], e.Want)
		}
		fields, _ := results[i].(map[string]any)
		granted, _ := fields["reservation"].(string)
		s.reservation = cmp.Or(granted, s.reservation)
	}
	return nil
}

// contains reports whether got is want, but for further fields in its objects.
func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for name := range want {
			if !contains(got[name], want[name]) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		same := len(got) == len(want)
		for i := range want {
			same = same && contains(got[i], want[i])
		}
		return same
	}
	return reflect.DeepEqual(got, want)
}
