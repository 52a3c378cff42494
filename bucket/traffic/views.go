package traffic

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// A view is the traffic as the policies with one list of trusted proxies see it.
type view struct {
	clients
	policies []*policy.Policy
	request  Request
}

// views has at least one, and that of the first policy first.
type views []*view

func newViews(policies []*policy.Policy) (vs views) {
	for _, p := range policies {
		i := slices.IndexFunc(vs, func(v *view) bool { return slices.Equal(v.trusted, p.Identify.TrustedProxies) })
		if i < 0 {
			i = len(vs)
			vs = append(vs, &view{clients: clients{trusted: p.Identify.TrustedProxies}})
		}
		vs[i].policies = append(vs[i].policies, p)
	}
	if vs == nil {
		return views{{clients: clients{trusted: policy.DefaultGateway().Identify.TrustedProxies}}}
	}
	return vs
}

// show gives each view its copy of a request, and returns the first.
func (vs views) show(r *Request, enrich func(*bucket.Check)) *Request {
	for _, v := range vs {
		attributes := append(v.request.Check.Attributes[:0], r.Check.Attributes...)
		v.resolve(attributes)
		v.request = *r
		v.request.Check.Attributes, v.request.views = attributes, vs
		if enrich != nil {
			enrich(&v.request.Check)
		}
	}
	return &vs[0].request
}

// Under returns the request as one of [Options.For] sees it: policies that trust other
// proxies may find another client.
func (r *Request) Under(p *policy.Policy) *Request {
	for _, v := range r.views {
		if slices.Contains(v.policies, p) {
			return &v.request
		}
	}
	return r
}

// untrusted returns the seeming proxies of the first view that has some.
func (vs views) untrusted() []string {
	for _, v := range vs {
		if len(v.untrusted()) > 0 {
			return v.untrusted()
		}
	}
	return nil
}
