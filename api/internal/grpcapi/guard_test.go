package grpcapi

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// oneToken is a directory of one token, until it is revoked.
type oneToken struct {
	secret  string
	revoked atomic.Bool
}

func (d *oneToken) Tokens() []node.Token {
	if d.revoked.Load() {
		return nil
	}
	return []node.Token{{Hash: rights.HashOf(d.secret), Name: "app", Rights: rights.Check}}
}

func (d *oneToken) TokensVersion() uint64 { return uint64(2 - len(d.Tokens())) }
func (d *oneToken) Now() time.Time        { return time.Now() }
func (d *oneToken) Ready() error          { return nil }
func (d *oneToken) Stale() bool           { return false }

func TestARevocationEndsASilentStreamWithinASecond(t *testing.T) {
	for _, open := range []time.Duration{0, time.Millisecond, time.Hour + time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			token := &oneToken{secret: rights.NewToken()}
			gate := &access.Gate{Directory: token}
			id, err := gate.Identify(access.Check, access.Credentials{Token: token.secret})
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(open, func() { token.revoked.Store(true) })
			began, stream := time.Now(), &admittedStream{server: &guarded{gate: gate}, id: id}
			err = stream.whileGood(nil, func(any, grpc.ServerStream) error {
				<-t.Context().Done()
				return nil
			})
			_, refused := errors.AsType[*access.Refusal](err)
			if late := time.Since(began) - open; !refused || late < 0 || late >= time.Second {
				t.Errorf("open for %s, it ended %s after the revocation, with %v", open, late, err)
			}
		})
	}
}
