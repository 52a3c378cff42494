// Package access decides who may do what on the HTTP and gRPC ports.
package access

import (
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket/rights"
)

// Need is what a request asks of its token.
type Need struct {
	// Any has the rights of which one is enough.
	Any rights.Set
	// Confines is set if the request's handler keeps a confined token within its limits.
	Confines bool

	nothing bool
}

var (
	// Administer is for the admin token files alone. It is the zero Need, and so that of whatever
	// nobody has classified.
	Administer = Need{}
	// Refund is to give back units that no reservation or block holds.
	Refund = Need{Any: rights.Refund, Confines: true}
	// Check is to spend units, and to end a reservation or a block.
	Check = Need{Any: rights.Check, Confines: true}
	// Charge lets in a charge that has yet to be read. Its amounts then need Check, Refund or both.
	Charge = Need{Any: rights.Check | rights.Refund, Confines: true}
	// Profile is to read a node's profiles.
	Profile = Need{Any: rights.Operate}
	// Nothing is for probes, metrics and the API's own description.
	Nothing = Need{nothing: true}
)

// Administers reports whether n is for anything but checks and refunds.
func (n Need) Administers() bool { return !n.nothing && n.Any&apiFile.Rights == 0 }

// Credentials are what a request shows of its sender.
type Credentials struct {
	From net.Addr
	// Token is empty if there is none.
	Token string
	// Page is set if the request has a header that only a browser adds.
	Page bool
	// Host is the name by which the sender knows this node. It is empty where no
	// browser could have chosen it.
	Host string
}

// Refusal is why a request may not do what it asks.
type Refusal struct {
	// Unknown is set if the right token would have let it in.
	Unknown bool
	reason  string
}

func (r *Refusal) Error() string { return r.reason }

var (
	errWrongToken = &Refusal{Unknown: true, reason: "this node does not know the token that was sent"}
	errNotAdmin   = &Refusal{reason: "the API token cannot administer: send the admin token"}
	errPage       = &Refusal{reason: "this route is closed to web pages: the request has an Origin or Sec-Fetch-Site header, and no token"}
	errRebound    = &Refusal{reason: "without a token, this must be sent to localhost or an IP address: a web page can point any other name at this node"}

	errNoAdminToken  = &Refusal{Unknown: true, reason: "administration needs the admin token, or a named token"}
	errNoRefundToken = &Refusal{Unknown: true, reason: "a refund needs the API token or the admin token, or a named token"}
	errNoAPIToken    = &Refusal{Unknown: true, reason: "this node needs the API token"}
	errAdminClosed   = &Refusal{reason: "administration is closed on this node: start it with --admin-token-file"}
	errRefundsClosed = &Refusal{reason: "refunds are closed on this node: start it with --api-token-file or --admin-token-file"}
)

// Gate is the way into both ports.
type Gate struct {
	// Loopback is set if the ports are bound to a loopback address. Where a
	// connection comes from says nothing: a proxy beside the node makes all of them local.
	Loopback bool
	// TLS is nil for plain text.
	TLS *tls.Config

	// Directory is nil where there are no named tokens.
	Directory Directory
	// Refused, if set, is told of every refusal.
	Refused func(from net.Addr, cause error)

	admin, api atomic.Pointer[tokens]
	named      atomic.Pointer[named]
	changes    atomic.Uint64
}

// SetAdminTokens replaces the tokens that may do everything.
func (g *Gate) SetAdminTokens(all []string) {
	g.admin.Store(newTokens(all))
	g.changes.Add(1)
}

// SetAPITokens replaces the tokens that may check and refund. With none, anyone may check.
func (g *Gate) SetAPITokens(all []string) {
	g.api.Store(newTokens(all))
	g.changes.Add(1)
}

// Changes counts the changes of the token files. After one, an open stream must be admitted again.
func (g *Gate) Changes() uint64 { return g.changes.Load() }

// ChecksAreOpen reports whether a check needs no token.
func (g *Gate) ChecksAreOpen() bool { return g.api.Load() == nil }

// Admit returns nil, a *Refusal, or why this node cannot tell. To admit, it allocates nothing.
func (g *Gate) Admit(need Need, c Credentials) error {
	_, err := g.Identify(need, c)
	return err
}

// Identify is Admit, and also says who was admitted.
func (g *Gate) Identify(need Need, c Credentials) (*Identity, error) {
	id, err := g.judge(need, c)
	if err != nil && g.Refused != nil {
		g.Refused(c.From, err)
	}
	return id, err
}

func (g *Gate) judge(need Need, c Credentials) (*Identity, error) {
	admin, api := g.admin.Load(), g.api.Load()
	// A named token has its own rights and no others, even where sending none would do.
	isNamed := g.Directory != nil && rights.LooksNamed(c.Token)
	open := need.Any.Has(rights.Check) && api == nil
	if need == Nothing || open && !isNamed && !c.Page {
		return anyone, nil
	}
	sum := rights.HashOf(c.Token)
	isAdmin, isAPI := admin.has(&sum), api.has(&sum)
	switch {
	case isAdmin:
		return adminFile, nil
	case isAPI && !need.Administers():
		return apiFile, nil
	case isNamed:
		return g.judgeNamed(need, sum)
	case open:
		return nil, errPage
	case admin == nil && api == nil && g.Loopback:
		return g.local(c)
	case admin == nil && need.Administers():
		return nil, errAdminClosed
	case admin == nil && api == nil:
		return nil, errRefundsClosed
	case isAPI:
		return nil, errNotAdmin
	case c.Token != "":
		return nil, errWrongToken
	case need.Administers():
		return nil, errNoAdminToken
	case need == Refund:
		return nil, errNoRefundToken
	default:
		return nil, errNoAPIToken
	}
}

// local admits the programs of this machine, but not the pages in its browser. A page's POST
// always has an Origin header. A page whose DNS name has been pointed at this node can send a GET
// with neither Origin nor Sec-Fetch-Site, but its Host is then that name, and so is refused.
func (g *Gate) local(c Credentials) (*Identity, error) {
	if c.Page {
		return nil, errPage
	}
	host := strings.Trim(c.Host, "[]")
	if strings.Contains(host, ":") {
		if name, _, err := net.SplitHostPort(c.Host); err == nil {
			host = name
		}
	}
	// Over TLS the browser has checked the name against the certificate.
	if g.TLS != nil || host == "" || strings.EqualFold(host, "localhost") {
		return local, nil
	}
	if _, err := netip.ParseAddr(host); err != nil {
		return nil, errRebound
	}
	return local, nil
}
