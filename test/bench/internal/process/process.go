// Package process runs a server, and reads from /proc what it uses.
package process

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	logFile     = "output.log"
	tailBytes   = 2000
	stopTimeout = 20 * time.Second
)

// Process is one running server.
type Process struct {
	cmd   *exec.Cmd
	ended chan struct{}
}

// Start runs a command in dir, and appends its output to a file there.
func Start(dir string, command []string) (*Process, error) {
	output, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &Process{cmd: exec.Command(command[0], command[1:]...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // no server outlives the benchmark
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Err reports it
		close(p.ended)
	}()
	return p, nil
}

// Err is nil while the process runs. After that it has the last of its output.
func (p *Process) Err() error {
	select {
	case <-p.ended:
		output, _ := p.Output()
		return fmt.Errorf("%s ended (%v):\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, bytes.TrimSpace(output[max(len(output)-tailBytes, 0):]))
	default:
		return nil
	}
}

// Output returns all that has been printed in the process's directory.
func (p *Process) Output() ([]byte, error) { return os.ReadFile(filepath.Join(p.cmd.Dir, logFile)) }

// Signal sends s.
func (p *Process) Signal(s os.Signal) error { return p.cmd.Process.Signal(s) }

// Stop asks the process to end, and waits until it has, successfully.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.ended:
		if !p.cmd.ProcessState.Success() {
			return p.Err()
		}
		return nil
	case <-time.After(stopTimeout):
		return fmt.Errorf("%s still runs %v after SIGTERM", filepath.Base(p.cmd.Path), stopTimeout)
	}
}

// Kill ends the process as a crash would, if it still runs.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}
