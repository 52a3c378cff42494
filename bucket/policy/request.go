package policy

import (
	"net/netip"
	"sync"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

// A request is a check's attributes as one policy sees them, with all the
// memory that matching needs.
type request struct {
	filter.Request
	countedIP string
	buffer    normal.Buffer
	// hashed has the subjects found so far, for the limits that share one.
	hashed []hashed
	input  []byte
	// replaced has the limits that the request is not to meet after all.
	replaced []*bucket.Limit

	// The slices start here, so that a new request is a single allocation.
	hashedRoom [8]hashed
	inputRoom  [512]byte
}

// chosen is the attributes that a subject is made of, by name, and then nils.
type chosen [maxPer]*attribute

type hashed struct {
	slots   [maxPer]filter.Slot // each plus one, so that zero is none
	subject bucket.Subject
}

var requests = sync.Pool{New: func() any {
	r := new(request)
	r.hashed, r.input = r.hashedRoom[:0], r.inputRoom[:0]
	return r
}}

// open normalises the attributes that p has a use for. Call close afterwards.
func (p *Policy) open(attributes []bucket.Attribute) *request {
	r := requests.Get().(*request)
	for _, a := range attributes {
		slot, used := p.slots[a.Name]
		switch {
		case !used:
		case slot == filter.IP:
			ip := r.buffer.IP(a.Value)
			r.Addr, r.Values[slot], r.countedIP = ip.Addr, ip.Matched, ip.Counted
		case slot == filter.Method:
			r.Values[slot] = r.buffer.Method(a.Value)
		case slot == filter.Path:
			r.Values[slot] = r.buffer.Path(a.Value)
			if p.Identify.LoosePaths {
				r.Values[slot] = r.buffer.Loose(r.Values[slot])
			}
		default:
			r.Values[slot] = a.Value
		}
	}
	return r
}

func (p *Policy) close(r *request) {
	clear(r.Values[:int(filter.Path)+1+len(p.slots)])
	r.Addr, r.countedIP, r.hashed = netip.Addr{}, "", r.hashed[:0]
	r.buffer.Reset()
	requests.Put(r)
}

// present returns the first attribute of c that r has, or nil.
func (r *request) present(c choice) *attribute {
	for i := range c {
		if r.Values[c[i].slot] != "" {
			return &c[i]
		}
	}
	return nil
}

// counted returns the value that a subject takes from a.
func (r *request) counted(a *attribute) string {
	if a.slot == filter.IP {
		return r.countedIP
	}
	return r.Values[a.slot]
}

// choose fills in the attributes of r's subject, unless r lacks one.
func (r *request) choose(p per, into *chosen) bool {
	for i, c := range p {
		a := r.present(c)
		if a == nil {
			return false
		}
		for ; i > 0 && into[i-1].name > a.name; i-- {
			into[i] = into[i-1]
		}
		into[i] = a
	}
	return true
}

// subject returns whom r counts against, unless it lacks an attribute of p.
func (r *request) subject(p per) (bucket.Subject, bool) {
	if len(p) == 0 {
		return everyone, true
	}
	var attributes chosen
	if !r.choose(p, &attributes) {
		return bucket.Subject{}, false
	}
	var h hashed
	for i, a := range attributes[:len(p)] {
		h.slots[i] = a.slot + 1
	}
	for i := range r.hashed {
		if r.hashed[i].slots == h.slots {
			return r.hashed[i].subject, true
		}
	}
	r.input = r.input[:0]
	for _, a := range attributes[:len(p)] {
		r.input = appendPrefixed(appendPrefixed(r.input, a.name), r.counted(a))
	}
	h.subject = subjectOf(r.input)
	r.hashed = append(r.hashed, h)
	return h.subject, true
}
