package simnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

var addrA, addrB = netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")

// pair is a stream from a to b.
type pair struct {
	*Network
	a, b      *Host
	near, far net.Conn
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (p *pair) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	return p.a.Dial(ctx, "127.0.0.2:1")
}

// read returns how a read of one byte ends within a second.
func read(c net.Conn) error {
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	_, err := c.Read(make([]byte, 1))
	return err
}

func TestStreams(t *testing.T) {
	type expect func(got, want error)
	one := []byte{1}
	for name, test := range map[string]func(*pair, expect){
		"a close comes after the data": func(p *pair, is expect) {
			must(p.near.Write(one))
			p.near.Close()
			is(read(p.far), nil)
			is(read(p.far), io.EOF)
			is(read(p.near), net.ErrClosed)
		},
		"a cut stalls one way and loses nothing": func(p *pair, is expect) {
			mend := p.Impair("a", "b", Trouble{Cut: true})
			must(p.near.Write(one))
			must(p.far.Write(one))
			is(read(p.near), nil)
			is(read(p.far), os.ErrDeadlineExceeded)
			_, err := p.dial()
			is(err, context.DeadlineExceeded)
			mend()
			is(read(p.far), nil)
		},
		"a pause holds both ways": func(p *pair, is expect) {
			p.b.Pause(true)
			must(p.near.Write(one))
			must(p.far.Write(one))
			is(read(p.near), os.ErrDeadlineExceeded)
			is(read(p.far), os.ErrDeadlineExceeded)
			p.b.Pause(false)
			is(read(p.near), nil)
			is(read(p.far), nil)
		},
		"a killed process resets": func(p *pair, is expect) {
			p.b.Crash(false)
			is(read(p.near), syscall.ECONNRESET)
			_, err := p.dial()
			is(err, syscall.ECONNREFUSED)
		},
		"a dead machine is silent until it is back": func(p *pair, is expect) {
			p.b.Crash(true)
			must(p.near.Write(one))
			is(read(p.near), os.ErrDeadlineExceeded)
			p.Host("b", addrB)
			is(read(p.near), syscall.ECONNRESET)
		},
		"a reset breaks both ends": func(p *pair, is expect) {
			must(p.near.Write(one))
			p.Reset("b", "a")
			is(read(p.near), syscall.ECONNRESET)
			is(read(p.far), syscall.ECONNRESET)
		},
		"a full window stops the writer": func(p *pair, is expect) {
			must(p.near.Write(make([]byte, window)))
			is(p.near.SetWriteDeadline(time.Now().Add(time.Second)), nil)
			_, err := p.near.Write(one)
			is(err, os.ErrDeadlineExceeded)
		},
		"a port has one listener": func(p *pair, is expect) {
			_, err := p.b.Listen("127.0.0.2:1")
			is(err, syscall.EADDRINUSE)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(connect(), func(got, want error) {
					t.Helper()
					if !errors.Is(got, want) {
						t.Errorf("got %v, want %v", got, want)
					}
				})
			})
		})
	}
}

func connect() *pair {
	n := New(1)
	p := &pair{Network: n, a: n.Host("a", addrA), b: n.Host("b", addrB)}
	l := must(p.b.Listen("127.0.0.2:1"))
	p.near = must(p.dial())
	p.far = must(l.Accept())
	return p
}

func TestABadLinkGarblesPacketsButNoStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := connect()
		from, to := must(p.a.ListenPacket("127.0.0.1:0")), must(p.b.ListenPacket("127.0.0.2:0"))
		p.Impair("a", "b", Trouble{Jitter: 50 * time.Millisecond, Loss: 0.3})
		var sent, got []byte
		for i := range byte(200) {
			sent = append(sent, i)
			must(p.near.Write([]byte{i}))
			must(from.WriteTo([]byte{i}, to.LocalAddr()))
		}
		p.near.Close()
		if got := must(io.ReadAll(p.far)); !bytes.Equal(got, sent) {
			t.Errorf("the stream gave %v", got)
		}
		_ = to.SetDeadline(time.Now().Add(time.Second))
		for b := []byte{0}; ; got = append(got, b[0]) {
			if _, _, err := to.ReadFrom(b); err != nil {
				break
			}
		}
		if len(got) < 100 || len(got) > 180 || slices.IsSorted(got) {
			t.Errorf("the packets gave %v", got)
		}
	})
}
