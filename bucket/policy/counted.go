package policy

import "github.com/varco-limiter/varco/bucket"

// EachCounted calls f with each attribute that makes up a subject under l, as it is counted,
// and reports whether p has that limit. It does not allocate, and f must not keep a value.
func (p *Policy) EachCounted(l *bucket.Limit, attributes []bucket.Attribute, f func(name, value string)) bool {
	r := p.open(attributes)
	defer p.close(r)
	counted := perIP
	if s := p.byName[l.Name]; s != nil && s.limit.ID == l.ID {
		counted = s.per
		s.settle(r)
	} else if l != p.Fallback.PerIP {
		return false
	}
	for _, c := range counted {
		if a := r.present(c); a != nil {
			f(a.name, r.counted(a))
		}
	}
	return true
}

// EachOfTenant is EachCounted for the attributes that make up a tenant of a fair limit. If some are
// missing, the request has no tenant, and f is not called.
func (p *Policy) EachOfTenant(l *bucket.Limit, attributes []bucket.Attribute, f func(name, value string)) {
	s := p.byName[l.Name]
	if s == nil {
		return
	}
	r := p.open(attributes)
	defer p.close(r)
	s.settle(r)
	if s.tenantOf(r) == 0 {
		return
	}
	for _, c := range s.tenant {
		a := r.present(c)
		f(a.name, r.counted(a))
	}
}
