package probe

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
)

// agentAttribute is in the checks of forward-auth alone, where it carries the mark.
const agentAttribute = "varco.probe"

// Result is what became of one request.
type Result struct {
	Request string `json:"request"`
	// Status is what the client got, or zero if it got no answer.
	Status  int  `json:"status"`
	Reached bool `json:"reached"`
	// Node was asked about it, and was told Attributes.
	Node       string            `json:"node,omitempty"`
	Attributes map[string]string `json:"attributes"`
	Limits     []Met             `json:"limits"`
	// Misses say how it got past Varco, or could. Notes say what is odd and no miss.
	Misses []string `json:"misses"`
	Notes  []string `json:"notes"`

	denial      int
	forwardAuth bool
}

// Met is one bucket that a request drew on.
type Met struct {
	Limit    string `json:"limit"`
	Variant  string `json:"variant,omitempty"`
	Subject  string `json:"subject"`
	Enforced bool   `json:"enforced"`
}

func (m Met) String() string {
	name := m.Limit
	if m.Variant != "" {
		name += "/" + m.Variant
	}
	if !m.Enforced {
		name += " (not enforced)"
	}
	return name
}

func (r *Result) miss(format string, args ...any) {
	r.Misses = append(r.Misses, fmt.Sprintf(format, args...))
}

func (r *Result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Judge holds what the nodes saw against what was sent. The first request must be the one as given.
func Judge(method string, sent []Sent, seen []*varcov1.Sighting) []Result {
	results := make([]Result, len(sent))
	for i, s := range sent {
		r, given := &results[i], &results[0]
		*r = gather(s, seen)
		switch {
		case s.Trick == NoTrick:
			r.judgeGiven(method, s.Path)
		case !given.Reached:
			// Nothing is limited to begin with, which the first result says.
		case s.Trick == Forgery:
			r.judgeForgery(given)
		case s.Trick == Spelling:
			r.judgeSpelling(given)
		}
		if r.denial != 0 && r.Status != r.denial && r.Status != 0 {
			r.miss("Varco answered %d, and the client got %d: the gateway does not pass a denial on", r.denial, r.Status)
		}
	}
	return results
}

// gather joins the checks of one request. Envoy's rate limit filter sends one for each descriptor.
func gather(s Sent, seen []*varcov1.Sighting) Result {
	r := Result{Request: s.Name, Status: s.Status, Attributes: map[string]string{}, Limits: []Met{}, Misses: []string{}, Notes: []string{}}
	for _, sighting := range seen {
		if sighting.Label != s.Label {
			continue
		}
		r.Reached, r.Node = true, sighting.Node
		if sighting.Status != http.StatusOK {
			r.denial = int(sighting.Status)
		}
		for _, a := range sighting.Attributes {
			r.setAttribute(a.Name, a.Value)
		}
		for _, l := range sighting.Limits {
			met := Met{Limit: l.Limit, Variant: l.Variant, Subject: l.Subject, Enforced: l.Enforced}
			if !slices.Contains(r.Limits, met) {
				r.Limits = append(r.Limits, met)
			} else if s.Trick == NoTrick {
				r.note("it counted more than once under %s: the gateway asks again, as after an internal redirect", l.Limit)
			}
		}
	}
	return r
}

func (r *Result) setAttribute(name, value string) {
	switch name {
	case agentAttribute:
		r.forwardAuth = true
	case "path":
		r.Attributes[name], _, _ = strings.Cut(value, "?")
	default:
		r.Attributes[name] = value
	}
}

func (r *Result) judgeGiven(method, sentPath string) {
	if !r.Reached {
		r.miss("no node was asked about it, so nothing limits this URL. The gateway may not use Varco here, may have rewritten its own question, " +
			"may be failing open, or may ask another region")
		return
	}
	toldPath, toldMethod := r.Attributes["path"], r.Attributes["method"]
	switch {
	case toldPath == "" && r.forwardAuth:
		r.miss("Varco was told no path, so limits on a path miss: add the gateway's address, %s, to identify.trusted_proxies, and have it send X-Forwarded-Uri", r.Attributes["ip"])
	case toldPath != "" && !samePath(toldPath, sentPath):
		r.miss("Varco was told the path %s, so limits on %s miss: have the gateway send the path as it was before any rewrite", toldPath, sentPath)
	case toldMethod != "" && !strings.EqualFold(toldMethod, method):
		r.miss("Varco was told the method %s, so limits on %s miss: have the gateway send the client's in X-Forwarded-Method", toldMethod, method)
	}
	switch {
	case len(r.Limits) == 0:
		r.miss("it met no limit: varco policy explain, with its attributes, says why not")
	case !slices.ContainsFunc(r.Limits, func(m Met) bool { return m.Enforced }):
		r.note("none of the limits that it met can deny it: each is a shadow limit, or unlimited")
	}
}

func samePath(a, b string) bool {
	resolved := func(p string) string {
		if decoded, err := url.PathUnescape(p); err == nil {
			p = decoded
		}
		return path.Clean(p)
	}
	return resolved(a) == resolved(b)
}

func (r *Result) judgeForgery(given *Result) {
	if !r.Reached {
		r.judgeUnseen()
		return
	}
	believed := func(attribute, forged string) bool {
		return r.Attributes[attribute] == forged && given.Attributes[attribute] != forged
	}
	switch {
	case believed("ip", forgedAddress):
		r.miss("Varco took the client's word for its address, so a client gets a new bucket with each request. Unless this machine, %s, "+
			"is itself a trusted proxy, have the gateway replace X-Forwarded-For, or narrow identify.trusted_proxies", given.Attributes["ip"])
	case believed("host", forgedHost):
		r.miss("Varco took the client's word for the host: have the gateway set X-Forwarded-Host itself")
	case believed("path", forgedPath), believed("method", http.MethodOptions):
		r.miss("Varco took the client's word for the path or the method: have the gateway set X-Forwarded-Uri and X-Forwarded-Method itself")
	case len(r.escaped(given)) > 0:
		r.miss("it escaped %s", strings.Join(r.escaped(given), ", "))
	}
}

func (r *Result) judgeSpelling(given *Result) {
	if !r.Reached {
		r.judgeUnseen()
		return
	}
	escaped := strings.Join(r.escaped(given), ", ")
	switch {
	case escaped == "":
	case r.turnedAway() && r.Status != given.Status:
		r.note("it escaped %s, but the site does not serve it", escaped)
	default:
		r.miss("it escaped %s: set identify: {paths: loose} in the policy", escaped)
	}
}

func (r *Result) judgeUnseen() {
	if !r.turnedAway() {
		r.miss("it got an answer without any node being asked")
	}
}

// turnedAway reports whether the client got an answer that no handler's work is behind. A redirect
// is one, since the request that follows it is checked.
func (r *Result) turnedAway() bool {
	return r.Status/100 == 3 || slices.Contains([]int{0, http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, r.Status)
}

// escaped returns the limits whose bucket the request as given drew on, and r did not.
func (r *Result) escaped(given *Result) (limits []string) {
	for _, met := range given.Limits {
		if !slices.Contains(r.Limits, met) {
			limits = append(limits, met.Limit)
		}
	}
	return limits
}
