// Package identify turns an end user's HTTP request into a check's attributes,
// as the policy's identify section says.
//
// Whatever the request holds, the result is a valid check, and it is found without waiting.
// That matters because a gateway lets a request through when its check fails or times out.
package identify

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// pace is how often things happen. Tests shorten it.
type pace struct {
	follow         time.Duration // looking for a new policy, so that its keys are there before its first token
	sweep          time.Duration // forgetting expired tokens
	refresh        time.Duration // fetching a JWKS
	reread         time.Duration // reading a key file
	gap            time.Duration // the least between fetches that tokens ask for
	retry, backoff time.Duration // the first and the longest wait after a failure
	keep           time.Duration // how long keys outlive their source
	firstKeys      time.Duration // how long a starting node is not ready for want of keys
}

var usualPace = pace{
	follow: 100 * time.Millisecond, sweep: time.Minute,
	refresh: 5 * time.Minute, reread: time.Second, gap: 5 * time.Second,
	retry: time.Second, backoff: 30 * time.Second, keep: 24 * time.Hour,
	firstKeys: 2 * time.Second,
}

// Identifier follows a node's policy. It is safe for concurrent use.
type Identifier struct {
	policy func() *policy.Policy
	log    *slog.Logger
	pace   pace
	now    func() time.Time

	rules    atomic.Pointer[Rules]
	wasReady atomic.Bool

	mu      sync.Mutex // orders changes of rules, and Close
	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

// Start returns an identifier for whichever policy inForce gives, which may be nil.
func Start(inForce func() *policy.Policy, log *slog.Logger) *Identifier {
	return start(inForce, log, usualPace, time.Now)
}

func start(inForce func() *policy.Policy, log *slog.Logger, p pace, now func() time.Time) *Identifier {
	id := &Identifier{policy: inForce, log: log, pace: p, now: now}
	id.open, id.close = context.WithCancel(context.Background())
	id.rules.Store(newRules(nil))
	id.running.Go(id.follow)
	return id
}

// Close ends all fetching. Requests are still identified, by the keys at hand.
func (id *Identifier) Close() {
	id.mu.Lock()
	id.close()
	id.mu.Unlock()
	id.running.Wait()
}

func (id *Identifier) follow() {
	follow, sweep := time.Tick(id.pace.follow), time.Tick(id.pace.sweep)
	for {
		select {
		case <-id.open.Done():
			return
		case <-follow:
			id.Rules()
		case <-sweep:
			if v := id.Rules().verifier; v != nil {
				v.cache.sweep(v.ring.keys.Load(), id.now())
			}
		}
	}
}

var errNoKeysYet = errors.New("this node is loading the keys that verify tokens")

// Ready keeps traffic from a node that has just started, and would take everyone
// for anonymous. Once it has returned nil it always does.
func (id *Identifier) Ready() error {
	if id.wasReady.Load() {
		return nil
	}
	if v := id.Rules().verifier; v != nil && !v.ring.tried.Load() && time.Since(v.ring.since) < id.pace.firstKeys {
		return errNoKeysYet
	}
	id.wasReady.Store(true)
	return nil
}

// Attributes is [Rules.Attributes] under the policy in force.
func (id *Identifier) Attributes(r *Request, into []bucket.Attribute) []bucket.Attribute {
	return id.Rules().Attributes(r, into)
}

// Headers is [Rules.Headers] under the policy in force.
func (id *Identifier) Headers() []string { return id.Rules().Headers() }

// Rules returns the rules of the policy in force.
func (id *Identifier) Rules() *Rules {
	if rules := id.rules.Load(); rules.policy == id.policy() {
		return rules
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	old, p := id.rules.Load(), id.policy()
	if old.policy == p {
		return old
	}
	rules := newRules(p)
	rules.verifier = id.nextVerifier(old.verifier, rules.Identify.JWT)
	id.rules.Store(rules)
	return rules
}

// nextVerifier returns the verifier for a new policy. It reuses the old one's keys if their source
// is the same: otherwise every token would count as anonymous until they were fetched again.
func (id *Identifier) nextVerifier(old *verifier, settings *policy.JWT) *verifier {
	if old != nil {
		if reflect.DeepEqual(old.settings, settings) {
			return old
		}
		if settings != nil && sourceOf(settings) == old.ring.source {
			return newVerifier(settings, old.ring, id.now, id.log)
		}
		old.ring.stop()
	}
	if settings == nil {
		return nil
	}
	ctx, stop := context.WithCancel(id.open)
	ring := newKeyring(sourceOf(settings), stop)
	if ctx.Err() == nil {
		id.running.Go(func() { ring.keep(ctx, id.pace, id.log) })
	}
	return newVerifier(settings, ring, id.now, id.log)
}

// Rules identify requests by one policy.
type Rules struct {
	policy.Gateway
	policy   *policy.Policy
	headers  []string
	verifier *verifier
}

func newRules(p *policy.Policy) *Rules {
	r := &Rules{Gateway: policy.DefaultGateway(), policy: p, headers: []string{forwardedFor}}
	if p != nil {
		r.Gateway = p.Gateway
	}
	for _, origin := range r.Identify.Headers {
		r.headers = append(r.headers, origin.Name)
	}
	if jwt := r.Identify.JWT; jwt != nil {
		r.headers = append(r.headers, jwt.Header)
	}
	slices.Sort(r.headers)
	r.headers = slices.Compact(r.headers)
	return r
}

// Headers returns the names, in lower case, of all the headers that Attributes
// reads. The caller must not change them.
func (rs *Rules) Headers() []string { return rs.headers }

// Trusts reports whether addr may speak for others.
func (rs *Rules) Trusts(addr netip.Addr) bool {
	addr = plain(addr)
	for _, network := range rs.Identify.TrustedProxies {
		if network.Contains(addr) {
			return true
		}
	}
	return false
}

// Attributes appends those that r has. Their values may point into r, so they
// last until it is changed or identified again. It allocates only for a token
// that it does not remember, or for malformed or oversized input.
func (rs *Rules) Attributes(r *Request, into []bucket.Attribute) []bucket.Attribute {
	add := func(name, value string) {
		if value != "" {
			into = append(into, bucket.Attribute{Name: name, Value: fit(value)})
		}
	}
	r.text = r.text[:0]
	add("ip", r.spell(rs.client(r)))
	add("method", r.Method)
	add("path", policy.FitPath(r.Path))
	add("host", r.hostName())
	for _, origin := range rs.Identify.Headers {
		add(origin.Attribute, r.header(origin.Name))
	}
	if v := rs.verifier; v != nil {
		into = append(into, v.attributes(bearer(r.header(v.settings.Header)))...)
	}
	return into
}

// fit cuts a value that is too long. Leaving it out would exempt the request.
func fit(value string) string { return value[:min(len(value), bucket.MaxValueBytes)] }
