package client

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/api/client/internal/link"
	"github.com/varco-limiter/varco/api/varcov1"
)

// waitTries is how many nodes a call that waits is sent to. It is more than for other calls, since a
// rolling restart may stop one node after another within a single wait.
const waitTries = 3 * link.MaxTries

// appendWait appends what is left of a request's Wait after some time. A node refuses a negative one.
func (r *Request) appendWait(b []byte, spent time.Duration) []byte {
	if r.Wait < 0 {
		return link.AppendNumber(b, 8, -1)
	}
	return appendTTL(b, 8, max(r.Wait-spent, 0))
}

// invokeWaiting is invoke for a call that may wait so long. Each node that it is sent to gets a new
// encoding, for the time that has been spent at the others. It returns that time too.
func invokeWaiting[A any, P interface {
	*A
	link.Answer
}](ctx context.Context, c *Client, wait time.Duration, method string, encode func(spent time.Duration) []byte) (answer P, spent time.Duration, _ error) {
	request := encode(0)
	if len(request) > link.MaxCheckBytes {
		return nil, 0, errTooLong
	}
	began, timeout := time.Now(), c.timeout+min(max(wait, 0), time.Hour) // A node refuses a longer wait.
	err := c.pool.DoWithin(ctx, timeout, waitTries, func(ctx context.Context, s *link.Session) error {
		if answer != nil {
			spent = time.Since(began)
			request = encode(spent)
		}
		answer = new(A)
		return s.Invoke(ctx, method, request, answer)
	})
	if err != nil {
		return nil, 0, public(err)
	}
	return answer, spent, nil
}

// decideWaiting makes a Check or a Reserve that has a Wait. It is a call of its own: on the stream it
// would hold up the checks that share its message, and could not be withdrawn when ctx ends.
func (c *Client) decideWaiting(ctx context.Context, method string, r Request, ttl time.Duration) (Decision, error) {
	answer, spent, err := invokeWaiting[varcov1.Decision](ctx, c, r.Wait, method, func(spent time.Duration) []byte {
		return r.appendWait(appendTTL(r.appendTo(nil), 5, ttl), spent)
	})
	if err != nil {
		return c.fallBack(err)
	}
	d := decisionOf(answer)
	d.Waited += spent
	return d, nil
}

// askBatch makes a CheckBatch, which waits as long as the most patient of its checks.
func (c *Client) askBatch(ctx context.Context, rs []Request) (*varcov1.CheckBatchResponse, error) {
	var wait time.Duration
	for i := range rs {
		wait = max(wait, rs[i].Wait)
	}
	encode := func(spent time.Duration) (request []byte) {
		var check []byte
		for i := range rs {
			check = rs[i].appendWait(rs[i].appendTo(check[:0]), spent)
			request = link.AppendField(request, 1, check)
		}
		return request
	}
	const method = varcov1.Limiter_CheckBatch_FullMethodName
	if wait == 0 {
		return invoke[varcov1.CheckBatchResponse](ctx, c, link.MaxTries, method, encode(0))
	}
	answer, _, err := invokeWaiting[varcov1.CheckBatchResponse](ctx, c, wait, method, encode)
	return answer, err
}
