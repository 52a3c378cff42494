package client_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/varco-limiter/varco/api/client"
)

func TestImportersGetNoServer(t *testing.T) {
	const module = "github.com/varco-limiter/varco/"
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil || !strings.Contains(string(out), module+"api/client\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
next:
	for _, dependency := range strings.Fields(string(out)) {
		for _, allowed := range []string{module + "api/client", module + "api/varcov1", "google.golang.org/", "golang.org/x/", "github.com/planetscale/vtprotobuf/"} {
			if strings.HasPrefix(dependency, allowed) {
				continue next
			}
		}
		t.Errorf("the client imports %s", dependency)
	}
}

func TestMistakesInConfig(t *testing.T) {
	one := []string{"127.0.0.1:1"}
	for want, cfg := range map[string]client.Config{
		"Addrs needs":         {},
		`"http://127.0.0.1"`:  {Addrs: []string{"http://127.0.0.1"}},
		`"127.0.0.1,[::1]"`:   {Addrs: []string{"127.0.0.1,[::1]"}},
		`"127.0.0.1:99999"`:   {Addrs: []string{"127.0.0.1:99999"}},
		`"" is not one`:       {Addrs: []string{""}},
		"Timeout must not":    {Addrs: one, Timeout: -1},
		"Silence must be":     {Addrs: one, Silence: 5},
		"WhenUnanswered must": {Addrs: one, WhenUnanswered: 9},
	} {
		cfg.DialOptions = nowhere
		if _, err := client.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEveryCall(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	c, ctx := connect(t, client.Config{Addrs: addrs}), t.Context()

	ada := request("user", "ada")
	ada.Cost = 600
	if d := must(c.Check(ctx, ada)); !d.Allowed || d.Status != 200 || d.Limits[0].Name != "calls" || d.Limits[0].Capacity != 1000 || d.Limits[0].Remaining != 400 {
		t.Errorf("the first check: %+v", d)
	}
	if d := must(c.Check(ctx, ada)); d.Allowed || d.Status != 429 || d.Reason != client.Exhausted || d.RetryAfter < 72*24*time.Hour || d.Detail == "" {
		t.Errorf("the second check: %+v", d)
	}
	if ds := must(c.CheckBatch(ctx, []client.Request{ada, request("user", "ada")})); ds[0].Allowed || ds[1].Limits[0].Remaining != 399 {
		t.Errorf("the batch: %+v", ds)
	}
	hook := request("endpoint", "e")
	hook.Rates = []client.Rate{{Limit: "hook", Rate: "7/day"}}
	if d := must(c.Check(ctx, hook)); d.Limits[0].Capacity != 7 {
		t.Errorf("with the caller's rate: %+v", d)
	}

	model := request("model", "m")
	model.Units = []client.Amount{{Unit: "tokens", Count: 40}}
	held := must(c.Reserve(ctx, model, 0)).Reservation
	if a := must(c.Extend(ctx, held, time.Hour)); !a.Changed || remaining(t, c, model) != 60 {
		t.Errorf("extending: %+v", a)
	}
	for _, unit := range []string{"token", "tok\xffens"} {
		if _, err := c.Settle(ctx, held, client.Amount{Unit: unit}); !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "units") {
			t.Errorf("settling %q: %v", unit, err)
		}
	}
	used := client.Amount{Unit: "tokens", Count: 25}
	if first, again := must(c.Settle(ctx, held, used)), must(c.Settle(ctx, held, used)); !first.Changed || again.Changed || remaining(t, c, model) != 75 {
		t.Errorf("settling: %+v, then %+v", first, again)
	}
	model.Units[0].Count = -5
	if d := must(c.Charge(ctx, model)); d.Limits[0].Remaining != 80 {
		t.Errorf("refunding: %+v", d)
	}
	if _, err := c.Reserve(ctx, ada, -time.Second); !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "ttl_ms") {
		t.Errorf("a negative ttl: %v", err)
	}
	if a, err := c.Settle(ctx, ""); a.Changed || err != nil {
		t.Errorf("settling nothing: %+v, %v", a, err)
	}
}

func TestChecksAreGatheredAndABadOneFailsAlone(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	w := newWires()
	c := connect(t, client.Config{Addrs: addrs, DialOptions: w.options(), WhenUnanswered: client.Allow})
	together := func(check func(i int)) {
		var callers sync.WaitGroup
		start := make(chan struct{})
		for i := range 2000 {
			callers.Go(func() { <-start; check(i) })
		}
		close(start)
		callers.Wait()
	}
	// Each cost differs, so an answer that went to the wrong caller would show.
	own := func(prefix string, i int) {
		r := request("user", fmt.Sprint(prefix, i))
		r.Cost = int64(i%40 + 1)
		if d, err := c.Check(t.Context(), r); err != nil || d.Unanswered || d.Limits[0].Remaining != 1000-r.Cost {
			t.Errorf("check %d: %+v, %v", i, d, err)
		}
	}
	together(func(i int) { own("a", i) })
	if n := w.messages.Load(); n >= 2000 {
		t.Errorf("2000 checks took %d messages", n)
	}

	bad := []struct {
		client.Request
		want string
	}{
		{client.Request{Cost: -1}, "request: cost: must not be negative"},
		{request("user", "\xff"), "request: attributes: has a string that is not UTF-8"},
		{request("user", "a", "user", "b"), "request: attributes.user: is given twice"},
		{request("user", strings.Repeat("x", 300<<10)), "request: attributes.user: has 307200 bytes"},
		{request("user", strings.Repeat("x", 2<<20)), "at most"},
	}
	together(func(i int) {
		if i%100 >= len(bad) {
			own("b", i)
		} else if _, err := c.Check(t.Context(), bad[i%100].Request); !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), bad[i%100].want) {
			t.Errorf("got %v, want %s", err, bad[i%100].want)
		}
	})
}

func TestWhenNoNodeAnswers(t *testing.T) {
	t.Parallel()
	for fallback, want := range map[client.Fallback]int{client.Fail: 0, client.Allow: 200, client.Deny: 429} {
		// The timeout would outlast the test: nodes that are known to be down cost no wait.
		c := connect(t, client.Config{Addrs: []string{"127.0.0.1:1"}, DialOptions: nowhere, WhenUnanswered: fallback, Timeout: time.Hour})
		d, err := c.Check(t.Context(), request())
		if failed := fallback == client.Fail; errors.Is(err, client.ErrUnanswered) != failed || d.Unanswered == failed || d.Status != want || d.Allowed != (want == 200) {
			t.Errorf("fallback %d: %+v, %v", fallback, d, err)
		}
		if held, _ := c.Reserve(t.Context(), request(), 0); held.Status != want {
			t.Errorf("fallback %d, reserving: %+v", fallback, held)
		}
		if _, err := c.Charge(t.Context(), request()); !errors.Is(err, client.ErrUnanswered) || !strings.Contains(err.Error(), "127.0.0.1:1") {
			t.Errorf("fallback %d, charging: %v", fallback, err)
		}
	}
}

func TestAContextEndsOnlyItsCallAndTheTimeoutFallsBack(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	w := newWires()
	c := connect(t, client.Config{Addrs: addrs, DialOptions: w.options(), WhenUnanswered: client.Allow})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Check(ended, request("user", "ada")); !errors.Is(err, context.Canceled) || remaining(t, c, request("user", "ada")) != 1000 {
		t.Errorf("with a context that has ended: %v", err)
	}
	w.mute(addrs[0], true)
	short, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := c.Check(short, request()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past its deadline: %v", err)
	}
	hasty := connect(t, client.Config{Addrs: addrs, DialOptions: w.options(), WhenUnanswered: client.Allow, Timeout: 20 * time.Millisecond})
	if d, err := hasty.Check(t.Context(), request()); err != nil || !d.Unanswered {
		t.Errorf("past the timeout: %+v, %v", d, err)
	}
}

func TestASilentNodeIsLeft(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 3)
	for name, tc := range map[string]struct {
		call func(*client.Client, context.Context, client.Request) (client.Decision, error)
		// The silent node hears the call, so sending it again takes a second unit.
		left int64
		err  error
	}{
		"checking": {(*client.Client).Check, 998, nil},
		"charging": {(*client.Client).Charge, 999, client.ErrUnanswered},
		"charging once": {func(c *client.Client, ctx context.Context, r client.Request) (client.Decision, error) {
			return c.ChargeOnce(ctx, "call-1", r)
		}, 999, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWires()
			w.trigger = []byte(name)
			c := connect(t, client.Config{Addrs: addrs, DialOptions: w.options(), Silence: 2 * time.Second})
			if _, err := tc.call(c, t.Context(), request("user", name)); !errors.Is(err, tc.err) {
				t.Errorf("got %v, want %v", err, tc.err)
			}
			if left := remaining(t, c, request("user", name)); left != tc.left {
				t.Errorf("%d are left, want %d", left, tc.left)
			}
		})
	}
}

func TestANodeThatIsCutOffIsTheLastResort(t *testing.T) {
	t.Parallel()
	pair, _ := startCluster(t, 2)
	whole, _ := startCluster(t, 1)
	pair[1].kill()
	eventually(t, "the other knows that it is cut off", pair[0].node.Stale)

	// Each client draws its own order, so some have the node that is cut off first.
	var clients []*client.Client
	for range 8 {
		clients = append(clients, connect(t, client.Config{Addrs: []string{pair[0].addr, whole[0].addr}}))
	}
	await := func(what string, degraded bool) {
		for _, c := range clients {
			eventually(t, what, func() bool {
				standing, err := c.Limits(t.Context(), request("user", "ada"))
				return err == nil && standing.Degraded == degraded
			})
		}
	}
	await("the sound node answers", false)
	whole[0].kill()
	await("the node that is cut off answers", true)
}

func TestACleanStopCountsNothingTwice(t *testing.T) {
	t.Parallel()
	members, addrs := startCluster(t, 3)
	r := request("job", "j") // its allowance is too small for blocks between nodes, which would hide the count
	var (
		allowed atomic.Int64
		stopped atomic.Bool
		callers sync.WaitGroup
	)
	// Among so many clients, some use the nodes that stop.
	for range 12 {
		c := connect(t, client.Config{Addrs: addrs})
		callers.Go(func() {
			for i := 0; i < 2000 && !stopped.Load(); i++ {
				if d, err := c.Check(t.Context(), r); err != nil || !d.Allowed {
					t.Errorf("got %+v, %v", d, err)
					return
				}
				allowed.Add(1)
			}
		})
	}
	eventually(t, "checks are flowing", func() bool { return allowed.Load() > 500 })
	members[0].closeAPI()
	members[1].closeAPI()
	stopped.Store(true)
	callers.Wait()
	if left := remaining(t, connect(t, client.Config{Addrs: addrs}), r); left != 30000-allowed.Load() {
		t.Errorf("%d were allowed, and %d counted", allowed.Load(), 30000-left)
	}
}

func TestANodeThatComesBackIsUsedAgain(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	w := newWires()
	c := connect(t, client.Config{Addrs: addrs, DialOptions: w.options(), Silence: 400 * time.Millisecond})
	answers := func() bool { _, err := c.Check(t.Context(), request()); return err == nil }
	eventually(t, "it answers", answers)
	w.mute(addrs[0], true)
	if _, err := c.Check(t.Context(), request()); !errors.Is(err, client.ErrUnanswered) || !strings.Contains(err.Error(), "silent") {
		t.Errorf("while it is silent: %v", err)
	}
	w.mute(addrs[0], false)
	eventually(t, "it answers again", answers)
}

// It is not parallel, so that other tests' goroutines are not taken for leaks.
func TestCloseEndsCallsAndLeavesNothing(t *testing.T) {
	members, addrs := startCluster(t, 1)
	before := goleak.IgnoreCurrent()
	w := newWires()
	c := connect(t, client.Config{Addrs: addrs, DialOptions: w.options(), Blocks: true, WhenUnanswered: client.Allow})
	must(c.Check(t.Context(), request()))
	w.mute(addrs[0], true)
	sent := w.messages.Load()
	var (
		callers sync.WaitGroup
		closed  atomic.Int32
	)
	for range 10 {
		callers.Go(func() {
			if _, err := c.Check(t.Context(), request()); errors.Is(err, client.ErrClosed) {
				closed.Add(1)
			}
		})
	}
	eventually(t, "a check is in flight", func() bool { return w.messages.Load() > sent })
	if err := errors.Join(c.Close(), c.Close()); err != nil {
		t.Error(err)
	}
	callers.Wait()
	if _, err := c.Limits(t.Context(), request()); !errors.Is(err, client.ErrClosed) || closed.Load() != 10 {
		t.Errorf("%d checks were ended; afterwards: %v", closed.Load(), err)
	}
	members[0].kill()
	goleak.VerifyNone(t, before)
}
