package call

import (
	"slices"

	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/bucket"
)

// MaxHeaders is how many header lines an Incoming may have.
const MaxHeaders = 1000

// Incoming is the end user's request behind one of a call's checks.
type Incoming struct {
	// Check is its index in Call.Checks.
	Check int
	identify.Request
}

// AddIncoming gives the last check an empty request for a decoder to fill.
func (c *Call) AddIncoming() (*identify.Request, error) {
	n, check := len(c.Incoming), len(c.Checks)-1
	if n > 0 && c.Incoming[n-1].Check == check {
		return nil, ErrRepeated
	}
	c.Incoming = slices.Grow(c.Incoming, 1)[:n+1]
	in := &c.Incoming[n]
	in.Check, in.Peer = check, identify.Addr("")
	in.Method, in.Path, in.Host, in.Headers = "", "", "", in.Headers[:0]
	return &in.Request, nil
}

// HasIncoming reports whether one of c's checks came with an end user's request.
func (c *Call) HasIncoming(check int) bool {
	_, found := slices.BinarySearchFunc(c.Incoming, check, func(in Incoming, check int) int { return in.Check - check })
	return found
}

// complete adds the attributes that the checks do not spell out.
func (l *Limiter) complete(c *Call) {
	c.OpenAIHeaders = len(c.Incoming) > 0 && l.Identifier.Rules().ForwardAuth.OpenAIHeaders
	for i := range c.Incoming {
		check := &c.Checks[c.Incoming[i].Check]
		own := check.Attributes
		all := l.Identifier.Attributes(&c.Incoming[i].Request, own)
		found := slices.DeleteFunc(all[len(own):], func(a bucket.Attribute) bool {
			return slices.ContainsFunc(own, func(given bucket.Attribute) bool { return given.Name == a.Name })
		})
		check.Attributes = all[:len(own)+len(found)]
	}
	if l.Enrich != nil {
		for i := range c.Checks {
			c.Checks[i].Attributes = l.Enrich(c.Checks[i].Attributes)
		}
	}
}
