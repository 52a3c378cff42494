package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
)

// ErrOverloaded says that every node in reach shed a call, so none of them counted it.
var ErrOverloaded = errors.New("the nodes are overloaded, and counted nothing")

// longestRest bounds how long a node's word keeps calls away from it.
const longestRest = 30 * time.Second

// A class is a kind of call, in the order in which nodes shed them.
type class uint8

const (
	batches class = iota
	streamed
	singles
	settlements
	classes
)

func classOf(method string) class {
	switch method {
	case varcov1.Limiter_CheckBatch_FullMethodName, varcov1.Limiter_TakeBlocks_FullMethodName:
		return batches
	case varcov1.Limiter_Check_FullMethodName, varcov1.Limiter_Limits_FullMethodName, varcov1.Limiter_Reserve_FullMethodName:
		return singles
	}
	return settlements
}

// shed is the error of a call that a node refused for overload, or that was not sent to it for that.
type shed struct{ until time.Time }

func (shed) Error() string { return "a node is overloaded" }

// A rest keeps calls from a node for as long as it asked. It covers the class that the node shed
// and those that it sheds sooner, so a refused batch keeps no settlement away.
type rest struct {
	until [classes]time.Time
}

func (r *rest) begin(c class, length time.Duration) shed {
	until := time.Now().Add(min(length, longestRest))
	for covered := range c + 1 {
		r.until[covered] = until
	}
	return shed{until}
}

// refusal returns nil if a call may be sent. It reads no clock while the node is well.
func (r *rest) refusal(c class) error {
	if r.until[c].IsZero() {
		return nil
	}
	if time.Now().Before(r.until[c]) {
		return shed{r.until[c]}
	}
	r.until[c] = time.Time{}
	return nil
}

// retryDelay returns how long the node behind a call's error asks to be left alone, if it does.
func retryDelay(err error) time.Duration {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.RetryDelay.AsDuration()
		}
	}
	return 0
}

// awaitRest waits until a rest has ended, and up to half as long again, so that the calls which
// were refused together do not return together. It is false at once if ctx would end first.
func (p *Pool) awaitRest(ctx context.Context, until time.Time) bool {
	deadline, _ := ctx.Deadline() // DoWithin has set one.
	wait, spare := time.Until(until), deadline.Sub(until)
	if spare <= 0 {
		return false
	}
	select {
	case <-time.After(wait + rand.N(max(min(wait, spare)/2, 1))):
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	return true
}
