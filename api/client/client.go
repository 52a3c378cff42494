// Package client is Varco's Go client, with middleware for net/http and
// interceptors for gRPC.
//
// It never admits more than the nodes do, unless it is told to [Allow] when none
// answers. It does not promise that a check is counted only once: one whose node
// fails before answering is sent to another, and may be taken from its limits on
// both.
//
// Make one [Client] for a process and share it. Concurrent checks travel together
// on one stream, and with [Config.Blocks] a check that repeats often is decided
// without leaving the process.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/client/internal/link"
	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	defaultPort    = "9429"
	defaultTimeout = 3 * time.Second
	defaultSilence = time.Second
	leastSilence   = 20 * time.Millisecond
)

// A call fails with its context's error or, as [errors.Is] tells, with one of these.
// A denial is not an error.
var (
	// ErrInvalid is a fault in the request, which the message names. Nothing was taken.
	ErrInvalid = errors.New("varco: invalid request")
	// ErrUnanswered says that no node answered. The call may still have taken effect.
	ErrUnanswered = link.ErrUnanswered
	// ErrOverloaded comes beside ErrUnanswered if the nodes refused the call for overload until its
	// time was up. It took no effect, so even a Charge may be repeated, after a pause.
	ErrOverloaded = link.ErrOverloaded
	// ErrForbidden says that the nodes refuse the token, or its absence. Nothing was taken.
	ErrForbidden = link.ErrForbidden
	// ErrNeedsUpgrade says that the call needs an upgrade of the nodes to finish. The message
	// names those that are behind.
	ErrNeedsUpgrade = errors.New("varco: refused for now")
	// ErrClosed is the error of a call after Close, or cut short by it.
	ErrClosed = link.ErrClosed
)

// Fallback is what becomes of a check that no node answers.
type Fallback uint8

// The fallbacks. A decision that comes from one is marked Unanswered.
const (
	Fail  Fallback = iota // return ErrUnanswered
	Allow                 // allow it, uncounted
	Deny                  // deny it with 429, to be tried again in a second
)

// Config describes a Client. Only Addrs is required.
type Config struct {
	// Addrs has the gRPC ports of some nodes of one region, as HOST[:PORT].
	Addrs []string
	// WhenUnanswered applies to Check, CheckBatch and Reserve, also when the nodes
	// refuse the token.
	WhenUnanswered Fallback
	// Timeout is how long a call may take, on all the nodes that it tries, before it
	// is unanswered: 3 s by default. A context that ends sooner gives its own error.
	// A request's Wait is added to it.
	Timeout time.Duration
	// Silence is how long a node may answer nothing, heartbeats included, before its
	// calls go to another: 1 s by default.
	Silence time.Duration
	// Blocks lets a Check that repeats exactly, a hundred times a second or more, be
	// decided in this process from units that the nodes have set aside for it.
	Blocks bool
	// Token is the API token. Checks need it if the nodes have one, and refunds always
	// do off loopback.
	Token string
	// TLS is for nodes that have a certificate. With nil, connections are plain TCP.
	TLS *tls.Config
	// DialOptions are added to the client's own.
	DialOptions []grpc.DialOption
}

// Client talks to one region. It is safe for concurrent use.
type Client struct {
	pool     *link.Pool
	timeout  time.Duration
	fallback Fallback
	blocks   *blocks // nil without Config.Blocks
}

// New returns a client. It connects in the background, so it fails only on a
// mistake in cfg.
func New(cfg Config) (*Client, error) {
	options, err := cfg.dialOptions()
	if err != nil {
		return nil, err
	}
	links := link.Config{
		Timeout: cmp.Or(cfg.Timeout, defaultTimeout), Silence: cmp.Or(cfg.Silence, defaultSilence),
		DialOptions: options,
	}
	switch {
	case len(cfg.Addrs) == 0:
		return nil, errors.New("varco: Config.Addrs needs the address of a node")
	case links.Timeout < 0:
		return nil, errors.New("varco: Config.Timeout must not be negative")
	case links.Silence < leastSilence:
		return nil, fmt.Errorf("varco: Config.Silence must be at least %v", leastSilence)
	case cfg.WhenUnanswered > Deny:
		return nil, errors.New("varco: Config.WhenUnanswered must be Fail, Allow or Deny")
	}
	for _, given := range cfg.Addrs {
		addr, err := hostPort(given)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(links.Addrs, addr) {
			links.Addrs = append(links.Addrs, addr)
		}
	}
	// This makes no connection. It finds options that gRPC refuses.
	conn, err := link.Dial(links.Addrs[0], links.DialOptions)
	if err != nil {
		return nil, fmt.Errorf("varco: Config.DialOptions: %w", err)
	}
	conn.Close()

	c := &Client{pool: link.Open(links), timeout: links.Timeout, fallback: cfg.WhenUnanswered}
	if cfg.Blocks {
		c.blocks = startBlocks(c.pool)
	}
	return c, nil
}

func hostPort(given string) (string, error) {
	addr := strings.TrimSpace(given)
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host, port = strings.Trim(addr, "[]"), defaultPort
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.ContainsAny(addr, "/, ") {
		return "", fmt.Errorf("varco: Config.Addrs: %q is not one HOST[:PORT], such as 127.0.0.1:%s", given, defaultPort)
	}
	return net.JoinHostPort(host, port), nil
}

// Close gives back what is left of the client's blocks, ends the calls in flight and
// closes the connections. The error says that blocks could not be given back, and so
// are charged in full.
func (c *Client) Close() (err error) {
	if c.blocks != nil {
		err = c.blocks.close()
	}
	c.pool.Close()
	return err
}

// Check takes a request's cost from every limit that it meets, or from none.
func (c *Client) Check(ctx context.Context, r Request) (Decision, error) {
	if r.Wait != 0 {
		return c.decideWaiting(ctx, varcov1.Limiter_Check_FullMethodName, r, 0)
	}
	// Nothing here escapes, so a check of usual size that a block decides allocates nothing.
	var buffer [256]byte
	check := r.appendTo(buffer[:0])
	if c.blocks != nil {
		if b := c.blocks.spend(check); b != nil {
			return b.decision, nil
		}
	}
	return c.ask(ctx, append([]byte(nil), check...))
}

func (c *Client) ask(ctx context.Context, check []byte) (Decision, error) {
	if len(check) > link.MaxCheckBytes {
		return Decision{}, errTooLong
	}
	var answer *varcov1.Decision
	err := c.pool.Do(ctx, link.MaxTries, func(ctx context.Context, s *link.Session) (err error) {
		answer, err = s.Check(ctx, check)
		return err
	})
	if err != nil {
		return c.fallBack(public(err))
	}
	if c.blocks != nil && answer.Allowed && !answer.Degraded {
		c.blocks.countAllowed(check)
	}
	return decisionOf(answer), nil
}

// CheckBatch decides up to 1,000 checks in one call, each on its own, and never from
// blocks. If one is invalid, none is decided.
func (c *Client) CheckBatch(ctx context.Context, rs []Request) ([]Decision, error) {
	answer, err := c.askBatch(ctx, rs)
	if err != nil {
		d, err := c.fallBack(err)
		if err != nil {
			return nil, err
		}
		return slices.Repeat([]Decision{d}, len(rs)), nil
	}
	decisions := make([]Decision, len(answer.Decisions))
	for i, d := range answer.Decisions {
		decisions[i] = decisionOf(d)
	}
	return decisions, nil
}

// Limits tells what is left of each limit that a request meets, and takes nothing.
func (c *Client) Limits(ctx context.Context, r Request) (Standing, error) {
	answer, err := invoke[varcov1.LimitsResponse](ctx, c, link.MaxTries, varcov1.Limiter_Limits_FullMethodName, r.appendTo(nil))
	if err != nil {
		return Standing{}, err
	}
	return Standing{Allowed: answer.Allowed, Degraded: answer.Degraded, Limits: limitsOf(answer.Limits)}, nil
}

// Reserve is a check that holds its units and concurrency slots until Settle, or for
// ttl (a minute if zero, a day at most), after which they are charged in full.
func (c *Client) Reserve(ctx context.Context, r Request, ttl time.Duration) (Decision, error) {
	if r.Wait != 0 {
		return c.decideWaiting(ctx, varcov1.Limiter_Reserve_FullMethodName, r, ttl)
	}
	answer, err := invoke[varcov1.Decision](ctx, c, link.MaxTries, varcov1.Limiter_Reserve_FullMethodName, appendTTL(r.appendTo(nil), 5, ttl))
	if err != nil {
		return c.fallBack(err)
	}
	return decisionOf(answer), nil
}

// Settle ends a reservation with what was really used; a unit left out is charged as
// it was held. It is safe to repeat. An empty reservation, such as a denied or
// unanswered Reserve has, changes nothing.
func (c *Client) Settle(ctx context.Context, reservation Reservation, used ...Amount) (Amendment, error) {
	for _, a := range used {
		// gRPC would refuse the call as a fault of the node, before the node sees it.
		if !utf8.ValidString(a.Unit) {
			return Amendment{}, fmt.Errorf("%w: units: the name %.64q is not UTF-8", ErrInvalid, a.Unit)
		}
	}
	return c.amend(ctx, varcov1.Limiter_Settle_FullMethodName, reservation, appendAmounts(nil, 2, used))
}

// Extend makes a reservation run out ttl from now.
func (c *Client) Extend(ctx context.Context, reservation Reservation, ttl time.Duration) (Amendment, error) {
	return c.amend(ctx, varcov1.Limiter_Extend_FullMethodName, reservation, appendTTL(nil, 2, ttl))
}

func (c *Client) amend(ctx context.Context, method string, reservation Reservation, request []byte) (Amendment, error) {
	if reservation == "" {
		return Amendment{}, nil
	}
	request = link.AppendField(request, 1, strings.ToValidUTF8(string(reservation), "?"))
	answer, err := invoke[varcov1.Amendment](ctx, c, link.MaxTries, method, request)
	return Amendment{Changed: answer.GetChanged(), Degraded: answer.GetDegraded(), Expired: answer.GetExpired()}, err
}

// Charge records usage after the fact, and never denies. A negative amount refunds.
// It is sent to one node only, because a refund that counted twice would admit more
// than the limit. So do not repeat it after ErrUnanswered, unless that is ErrOverloaded
// too: use ChargeOnce for that.
func (c *Client) Charge(ctx context.Context, r Request) (Decision, error) {
	answer, err := invoke[varcov1.Decision](ctx, c, 1, varcov1.Limiter_Charge_FullMethodName, r.appendTo(nil))
	if err != nil {
		return Decision{}, err
	}
	return decisionOf(answer), nil
}

// ChargeOnce is Charge with an id of up to 256 bytes, which each bucket remembers for five
// minutes. Within those it counts once, so it goes to another node if one fails, and the
// caller may repeat it after any error.
func (c *Client) ChargeOnce(ctx context.Context, id string, r Request) (Decision, error) {
	if id == "" {
		// A node would take it for a charge without one, and count every try.
		return Decision{}, fmt.Errorf("%w: id: must not be empty", ErrInvalid)
	}
	request := link.AppendField(r.appendTo(nil), 7, id)
	answer, err := invoke[varcov1.Decision](ctx, c, link.MaxTries, varcov1.Limiter_Charge_FullMethodName, request)
	if err != nil {
		return Decision{}, err
	}
	return decisionOf(answer), nil
}

var errTooLong = fmt.Errorf("%w: it may have at most %d bytes", ErrInvalid, link.MaxCheckBytes)

// invoke makes a unary call whose answer is an A.
func invoke[A any, P interface {
	*A
	link.Answer
}](ctx context.Context, c *Client, tries int, method string, request []byte) (P, error) {
	if len(request) > link.MaxCheckBytes {
		return nil, errTooLong
	}
	var answer P
	err := c.pool.Do(ctx, tries, func(ctx context.Context, s *link.Session) error {
		answer = new(A)
		return s.Invoke(ctx, method, request, answer)
	})
	if err != nil {
		return nil, public(err)
	}
	return answer, nil
}

// public drops a refusal's gRPC status, which a handler that returns the error would
// otherwise pass off as its own.
func public(err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.InvalidArgument:
		return fmt.Errorf("%w: %s", ErrInvalid, s.Message())
	case codes.FailedPrecondition:
		return fmt.Errorf("%w: %s", ErrNeedsUpgrade, s.Message())
	}
	return err
}

func (c *Client) fallBack(err error) (Decision, error) {
	switch {
	case c.fallback == Fail || !errors.Is(err, ErrUnanswered) && !errors.Is(err, ErrForbidden):
		return Decision{}, err
	case c.fallback == Allow:
		return Decision{Allowed: true, Status: 200, Degraded: true, Unanswered: true}, nil
	}
	return Decision{
		Status: 429, Reason: Partitioned, Detail: uncheckedDetail, RetryAfter: time.Second,
		Degraded: true, Unanswered: true, headers: retryInASecond,
	}, nil
}
