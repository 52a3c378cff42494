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
	// countedAddr is the address that stands for the client, and countedIP its usual subject.
	countedAddr netip.Addr
	countedIP   string
	// paths has each reading of the path, and meetings what they make of each limit that is met.
	paths    []string
	meetings []meeting
	buffer   normal.Buffer
	// hashed has the subjects found so far, for the limits that share one.
	hashed []hashed
	input  []byte
	// replaced has the limits that the request is not to meet after all.
	replaced []*bucket.Limit

	// The slices start here, so that a new request is a single allocation.
	hashedRoom [8]hashed
	pathsRoom  [normal.MaxReadings]string
	inputRoom  [512]byte
}

// chosen is the attributes that a subject is made of, by name, and then nils.
type chosen [maxPer]*attribute

type hashed struct {
	of      recipe
	subject bucket.Subject
}

// A recipe is what a subject is made of.
type recipe struct {
	slots     [maxPer]filter.Slot // each plus one, so that zero is none
	groupings [maxPer]grouping
}

var requests = sync.Pool{New: func() any {
	r := new(request)
	r.hashed, r.input, r.paths = r.hashedRoom[:0], r.inputRoom[:0], r.pathsRoom[:0]
	return r
}}

// open normalises the attributes that p has a use for. Call close afterwards.
func (p *Policy) open(attributes []bucket.Attribute) *request {
	r := requests.Get().(*request)
	format1 := p.format1.Load()
	r.NAT64 = !format1
	for _, a := range attributes {
		slot, used := p.slots[a.Name]
		switch {
		case !used:
		case slot == filter.IP:
			r.setIP(a.Value)
		case slot == filter.Method:
			r.Values[slot] = r.buffer.Method(a.Value)
		case slot == filter.Path:
			r.setPath(a.Value, p.Identify.LoosePaths, format1)
		default:
			r.Values[slot] = a.Value
		}
	}
	return r
}

func (r *request) setIP(value string) {
	ip := r.buffer.IP(value)
	r.Addr = ip.Addr
	if behind := normal.BehindNAT64(ip.Addr); r.NAT64 && behind.IsValid() {
		r.Untranslated = ip.Matched
		ip = r.buffer.Address(behind)
	}
	r.Values[filter.IP], r.countedAddr, r.countedIP = ip.Matched, ip.Addr, ip.Counted
}

func (r *request) setPath(target string, loose, format1 bool) {
	path := r.buffer.Path(target)
	if loose {
		path = r.buffer.Loose(path)
	}
	r.Values[filter.Path] = path
	if loose || !format1 { // No node of format 1 has a policy with loose paths.
		r.paths = r.buffer.Readings(append(r.paths, path), target, loose)
		r.Values[filter.Path] = r.paths[0]
	}
}

func (p *Policy) close(r *request) {
	clear(r.Values[:int(filter.Path)+1+len(p.slots)])
	clear(r.paths)
	r.Addr, r.Untranslated, r.countedAddr, r.countedIP = netip.Addr{}, "", netip.Addr{}, ""
	r.hashed, r.paths = r.hashed[:0], r.paths[:0]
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
		h.of.slots[i], h.of.groupings[i] = a.slot+1, a.grouping
	}
	for i := range r.hashed {
		if r.hashed[i].of == h.of {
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
