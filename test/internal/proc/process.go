package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// shownLines is how much of a log a failed test prints.
const shownLines = 80

// Command returns a varco command that ignores the user's own VARCO_ variables.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return CommandOf(Binary(t), args...)
}

// CommandOf is Command for another varco binary than this tree's.
func CommandOf(binary string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "VARCO_") })
	return cmd
}

// Run runs a varco command to its end, and returns its output and exit code.
func Run(t testing.TB, args ...string) (output string, code int) {
	t.Helper()
	p := start(t, "varco "+args[0], Command(t, args...))
	code = p.Wait()
	return p.Log(), code
}

// Must runs a varco command that has to succeed, and returns its output.
func Must(t testing.TB, args ...string) string {
	t.Helper()
	output, code := Run(t, args...)
	if code != 0 {
		t.Fatalf("varco %s exited with %d: %s", strings.Join(args, " "), code, output)
	}
	return output
}

// Process is a running program. Methods that can fail belong on the test's goroutine.
type Process struct {
	t      testing.TB
	name   string
	cmd    *exec.Cmd
	log    transcript
	exited chan struct{}
}

// Start starts any program. It is killed when the test ends, and a test that fails prints
// its log.
func Start(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := start(t, name, cmd)
	t.Cleanup(func() {
		if lines := strings.Split(strings.TrimSpace(p.Log()), "\n"); t.Failed() {
			t.Logf("log of %s:\n%s", name, strings.Join(lines[max(len(lines)-shownLines, 0):], "\n"))
		}
	})
	return p
}

func start(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: name, cmd: cmd, exited: make(chan struct{})}
	// A child of the program may keep the pipe open after it.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.log, &p.log, 5*time.Second
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = attributes()
	}
	if err := cmd.Start(); err != nil {
		t.Fatalf("cannot start %s: %v", name, err)
	}
	go func() {
		_ = cmd.Wait() // Wait reads the state
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the process has written so far, to either stream.
func (p *Process) Log() string { return p.log.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal to a process that must still be running.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("cannot signal %s: %v", p.name, err)
	}
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // a Go program says where it is stuck
		p.t.Errorf("%s is still running after %v", p.name, Patience)
		time.AfterFunc(5*time.Second, p.Kill)
		<-p.exited
		p.t.Fatal(p.Log())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Stop sends SIGTERM, and requires an exit code of 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("%s exited with %d on SIGTERM", p.name, code)
	}
}

// AwaitLog waits for a regular expression in the log, and returns its submatches.
func (p *Process) AwaitLog(pattern string) []string {
	p.t.Helper()
	match := p.findLog(pattern)
	if match == nil {
		p.t.Fatalf("%s ended without logging %q", p.name, pattern)
	}
	return match
}

// findLog returns nil if the process ends without a match.
func (p *Process) findLog(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(p.t, fmt.Sprintf("%s to log %q", p.name, pattern), func() error {
		exited := p.Exited()
		if match = re.FindStringSubmatch(p.Log()); match == nil && !exited {
			return errors.New("it has not")
		}
		return nil
	})
	return match
}

// transcript is a buffer that one goroutine writes while others read.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
