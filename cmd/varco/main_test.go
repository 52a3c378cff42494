package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/varco-limiter/varco/cmd/varco/internal/geoip/geoiptest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"varco": main}) }

// TestScripts runs testdata/*.txtar. Beside testscript's own commands they have:
//
//	start NAME ARG...        run varco in the background
//	await NAME REGEXP        wait for it to print that; each named group sets $NAME_group
//	! await NAME REGEXP      expect that it ended without printing that
//	signal NAME TERM|HUP|KILL
//	exits NAME CODE          wait for it to end
//	until CODE REGEXP ARG... run varco until it exits with CODE and prints that
//	code CODE ARG...         run varco once, and expect that exit code
//	mmdb FILE COUNTRY        write a GeoIP database
//	certify CA NAME...       write CA.pem, and for each name NAME.pem and NAME.key
//	kafka …                  a fake broker: see kafka_test.go
//	receiver NAME FILE       a webhook's receiver: see webhook_test.go
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Values[processesKey] = processes{}
			for _, port := range []string{"HTTP", "GRPC", "PEER", "GOSSIP"} {
				env.Setenv("VARCO_"+port+"_PORT", "0")
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": start, "await": await, "signal": signal, "exits": exits, "until": until, "code": code, "certify": certify, "kafka": kafka,
			"receiver": receiver,
			"mmdb": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), geoiptest.Database(args[1], true), 0o600))
			},
		},
	})
}

const patience = time.Minute

type processes map[string]*process

const processesKey = "processes"

func running(ts *testscript.TestScript) processes { return ts.Value(processesKey).(processes) }

type process struct {
	cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func start(ts *testscript.TestScript, _ bool, args []string) {
	p := &process{cmd: exec.Command("varco", args[1:]...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = ts.MkAbs("."), p, p
	for name := range strings.FieldsSeq("TMPDIR GORACE VARCO_HTTP_PORT VARCO_GRPC_PORT VARCO_PEER_PORT VARCO_GOSSIP_PORT VARCO_REGION VARCO_NAME") {
		p.cmd.Env = append(p.cmd.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	running(ts)[args[0]] = p
	ts.Defer(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
	})
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}

func await(ts *testscript.TestScript, not bool, args []string) {
	p, pattern := running(ts)[args[0]], regexp.MustCompile(args[1])
	eventually(func() bool {
		select {
		case <-p.ended:
			return true
		default:
			return pattern.MatchString(p.printed())
		}
	})
	if pattern.MatchString(p.printed()) == not {
		ts.Fatalf("it printed:\n%s", p.printed())
	}
	for i, value := range pattern.FindStringSubmatch(p.printed()) {
		if group := pattern.SubexpNames()[i]; group != "" {
			ts.Setenv(args[0]+"_"+group, value)
		}
	}
}

func signal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]syscall.Signal{"TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "KILL": syscall.SIGKILL}
	ts.Check(running(ts)[args[0]].cmd.Process.Signal(signals[args[1]]))
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	p := running(ts)[args[0]]
	select {
	case <-p.ended:
	case <-time.After(patience):
		ts.Fatalf("it is still running:\n%s", p.printed())
	}
	if got := strconv.Itoa(p.cmd.ProcessState.ExitCode()); got != args[1] {
		ts.Fatalf("exit code %s:\n%s", got, p.printed())
	}
}

func exitCode(ts *testscript.TestScript, args []string) string {
	err := ts.Exec("varco", args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return strconv.Itoa(exit.ExitCode())
	}
	ts.Check(err)
	return "0"
}

func code(ts *testscript.TestScript, _ bool, args []string) {
	if got := exitCode(ts, args[1:]); got != args[0] {
		ts.Fatalf("exit code %s", got)
	}
}

func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[1])
	if !eventually(func() bool {
		return exitCode(ts, args[2:]) == args[0] && pattern.MatchString(ts.ReadFile("stdout")+ts.ReadFile("stderr"))
	}) {
		ts.Fatalf("it never did")
	}
}
