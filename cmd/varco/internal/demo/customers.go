package demo

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
)

// A customer repeats one check. Each of its workers has at most one in flight.
type customer struct {
	check   *varcov1.CheckRequest
	workers int
	// pause is the mean time between a worker's answer and its next check.
	pause time.Duration
}

// customers send about 65 checks a second in all.
var customers = []customer{
	// These keep within their limits.
	{check: api("acme", "pro"), workers: 1, pause: 125 * time.Millisecond},
	{check: api("stark", "pro"), workers: 1, pause: 150 * time.Millisecond},
	{check: api("wayne", "team"), workers: 1, pause: 200 * time.Millisecond},
	{check: api("umbrella", "team"), workers: 1, pause: 150 * time.Millisecond},
	{check: chat("acme", "pro", 800, 0), workers: 1, pause: time.Second},

	// Globex calls faster than either arm of the A/B test allows.
	{check: api("globex", "team"), workers: 2, pause: 80 * time.Millisecond},
	// Hooli uses up its free plan, and then its top-up, in a minute and a half.
	{check: api("hooli", "free"), workers: 1, pause: 125 * time.Millisecond},
	// Together these want more of the model than there is. Initech's jobs wait for their turn, and Umbrella's are denied.
	{check: chat("initech", "team", 4000, 30*time.Second), workers: 4, pause: 100 * time.Millisecond},
	{check: chat("umbrella", "team", 2000, 0), workers: 1, pause: 400 * time.Millisecond},
	// Someone guesses passwords, and is banned.
	{check: signIn("198.51.100.23"), workers: 1, pause: 300 * time.Millisecond},
}

func api(tenant, tier string) *varcov1.CheckRequest {
	return &varcov1.CheckRequest{Attributes: map[string]string{"tenant": tenant, "tier": tier, "path": "/api/orders"}}
}

func chat(tenant, tier string, tokens int64, wait time.Duration) *varcov1.CheckRequest {
	return &varcov1.CheckRequest{
		Attributes: map[string]string{"tenant": tenant, "tier": tier, "path": "/chat"},
		Units:      map[string]int64{"tokens": tokens},
		WaitMs:     wait.Milliseconds(),
	}
}

func signIn(ip string) *varcov1.CheckRequest {
	return &varcov1.CheckRequest{Attributes: map[string]string{"ip": ip, "method": "POST", "path": "/login"}}
}

// call sends the check to each node in turn, until ctx ends.
func (c customer) call(ctx context.Context, nodes []varcov1.LimiterClient) {
	for turn := 0; ; turn++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.pause/2 + rand.N(c.pause)):
		}
		// The answer is for the console to show. A node that the user has drained fails, and the next one is asked.
		_, _ = nodes[turn%len(nodes)].Check(ctx, c.check)
	}
}
