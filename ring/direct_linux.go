package ring

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Direct returns c with reads and writes that do not tell Go's scheduler of their system
// calls, which never block. Telling it wakes its monitor thread after every idle moment: on
// a node that forwards checks, that is a fifth of the CPU and a seventh of the latency.
func Direct(c *net.TCPConn) net.Conn {
	raw, err := c.SyscallConn()
	if err != nil {
		return c // It was never open, and says so itself.
	}
	d := &direct{TCPConn: c}
	d.in.trap, d.in.await, d.in.step = syscall.SYS_READ, raw.Read, d.in.advance
	d.out.trap, d.out.await, d.out.step = syscall.SYS_WRITE, raw.Write, d.out.advance
	return d
}

// socketCall is one read or write. Only this differs under the race detector.
var socketCall = func(trap, fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	return int(n), errno
}

type direct struct {
	*net.TCPConn
	in, out transfer
}

func (d *direct) Read(p []byte) (int, error) {
	n, err := d.in.do(p)
	if err == nil && n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, d.describe("read", err)
}

func (d *direct) Write(p []byte) (int, error) {
	n, err := d.out.do(p)
	return n, d.describe("write", err)
}

// describe gives an error the shape of a TCPConn's.
func (d *direct) describe(op string, err error) error {
	if err == nil {
		return nil
	}
	if waiting, ok := errors.AsType[*net.OpError](err); ok {
		err = waiting.Err
	} else {
		err = os.NewSyscallError(op, err)
	}
	return &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: err}
}

// A transfer is one direction. Its state is here, so that no call allocates a closure.
type transfer struct {
	trap  uintptr
	await func(step func(fd uintptr) (done bool)) error
	step  func(fd uintptr) (done bool)

	mu    sync.Mutex
	rest  []byte
	errno syscall.Errno
}

func (t *transfer) do(p []byte) (n int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rest, t.errno = p, 0
	err = t.await(t.step)
	if t.errno != 0 {
		err = t.errno
	}
	n, t.rest = len(p)-len(t.rest), nil
	return n, err
}

// advance reads once, or writes all, unless it must wait for the socket first.
func (t *transfer) advance(fd uintptr) (done bool) {
	for len(t.rest) > 0 {
		n, errno := socketCall(t.trap, fd, t.rest)
		switch errno {
		case 0:
			t.rest = t.rest[n:]
			if t.trap == syscall.SYS_READ {
				return true
			}
		case syscall.EINTR:
		case syscall.EAGAIN:
			return false
		default:
			t.errno = errno
			return true
		}
	}
	return true
}
