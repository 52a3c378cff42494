package probe

import (
	"fmt"
	"net/http"
	"net/netip"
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
	// Undrawn says that the limit is in force, but that no number of such requests would use it up.
	Undrawn bool `json:"undrawn,omitempty"`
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
			r.judgeGiven(method, s)
		case !given.Reached:
			// Nothing is limited to begin with, which the first result says.
		case s.Trick == Forgery:
			r.judgeForgery(given)
		case s.Trick == Spelling:
			r.judgeSpelling(given)
		}
		if r.denial != 0 && r.Status != r.denial && r.Status != 0 {
			r.miss("Varco answered %d, and the client got %d: the gateway does not pass a denial on. "+
				"In nginx, a location with an error_page of its own must include varco-limit.conf too", r.denial, r.Status)
		}
	}
	return results
}

// Untested says what a probe with these results could not show.
func Untested(results []Result) []string {
	if slices.ContainsFunc(results, func(r Result) bool { return r.denial != 0 && r.Status != 0 }) {
		return nil
	}
	return []string{"no request was denied, so whether the gateway passes a denial on was not tested"}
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
			met := Met{Limit: l.Limit, Variant: l.Variant, Subject: l.Subject, Enforced: l.Enforced, Undrawn: l.Undrawn}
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

func (r *Result) judgeGiven(method string, s Sent) {
	if !r.Reached {
		r.miss("no node was asked about it, so nothing is known to limit this URL. %s", whyUnasked(r.Status))
		return
	}
	toldPath, toldMethod, toldHost := r.Attributes["path"], r.Attributes["method"], r.Attributes["host"]
	switch {
	case toldPath == "" && r.forwardAuth:
		r.miss("Varco was told no path, so limits on a path miss: add the gateway's address, %s, to identify.trusted_proxies, and have it send X-Forwarded-Uri", r.Attributes["ip"])
	case toldPath != "" && !samePath(toldPath, s.Path):
		r.miss("Varco was told the path %s, so limits on %s miss: have the gateway send the path as it was before any rewrite", toldPath, s.Path)
	case toldMethod != "" && !strings.EqualFold(toldMethod, method):
		r.miss("Varco was told the method %s, so limits on %s miss: have the gateway send the client's in X-Forwarded-Method", toldMethod, method)
	case toldHost != "" && hostName(toldHost) != hostName(s.Host):
		r.miss("Varco was told the host %s, so limits on %s miss: have the gateway send the client's in X-Forwarded-Host", toldHost, hostName(s.Host))
	}
	r.judgeAddress(s.From)
	r.judgeLimits()
}

func whyUnasked(status int) string {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "Either the site wants credentials first, which --header gives, or the gateway's API token for Varco is wrong: see the node's log"
	case status/100 == 3:
		return "The gateway may redirect before it asks: probe the redirect's target"
	}
	return "The gateway may not use Varco here, may have rewritten its own question, may be failing open, or may ask another region"
}

// judgeAddress looks for a proxy whose address stands for every client's. Address translation
// changes the address too, so a difference is a miss only where that cannot explain it.
func (r *Result) judgeAddress(own netip.Addr) {
	told, err := netip.ParseAddr(r.Attributes["ip"])
	if err != nil {
		return
	}
	told = told.Unmap()
	switch {
	case told == own:
	case own.IsLoopback(), isPublic(own) && !isPublic(told):
		r.miss("Varco was told the address %s, and the request came from %s, so all clients may count as one: "+
			"have each proxy in front pass the client's address on, and list it in identify.trusted_proxies", told, own)
	default:
		r.note("Varco was told the address %s, and the request left from %s: check that %[1]s is this machine's public address, and not a proxy's", told, own)
	}
}

// sharedSpace is what carriers and overlay networks translate from (RFC 6598).
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func isPublic(a netip.Addr) bool {
	return a.IsGlobalUnicast() && !a.IsPrivate() && !sharedSpace.Contains(a)
}

func (r *Result) judgeLimits() {
	var undrawn []string
	for _, met := range r.Limits {
		if met.Enforced {
			return
		}
		if met.Undrawn {
			undrawn = append(undrawn, met.Limit)
		}
	}
	switch {
	case len(r.Limits) == 0:
		r.miss("it met no limit: varco policy explain, with its attributes, says why not")
	case len(undrawn) > 0:
		r.miss("such requests can never use up %s: a limit with a unit counts only checks that carry it, and a concurrency limit only reservations. "+
			"Add a limit on requests", strings.Join(undrawn, ", "))
	default:
		r.note("none of the limits that it met can deny it: each is a shadow limit, or unlimited")
	}
}

// hostName drops what makes no other host: the case, a port and a final dot.
func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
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
		r.judgeUnseen(given, "the gateway may go by that header in choosing whether to ask, or may be failing open")
		return
	}
	believed := func(attribute, forged string) bool {
		return r.Attributes[attribute] == forged && given.Attributes[attribute] != forged
	}
	switch {
	case believed("ip", forgedAddress):
		r.miss("Varco took the client's word for its address, so a client gets a new bucket with each request. Unless this machine, %s, "+
			"is itself a trusted proxy, have the gateway replace X-Forwarded-For, or narrow identify.trusted_proxies. "+
			"The gateway may itself believe X-Forwarded-For or X-Real-IP: narrow nginx's set_real_ip_from, or HAProxy's set-src", given.Attributes["ip"])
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
		r.judgeUnseen(given, "the gateway asks Varco only for some paths, so have it ask for all")
		return
	}
	escaped := strings.Join(r.escaped(given), ", ")
	switch {
	case escaped == "":
	case r.turnedAway(given):
		r.note("it escaped %s, but the site does not serve it", escaped)
	default:
		r.miss("it escaped %s: set identify: {paths: loose} in the policy", escaped)
	}
}

func (r *Result) judgeUnseen(given *Result, cause string) {
	switch {
	case r.turnedAway(given):
	case r.Status == 0:
		r.miss("it got no answer, and no node was asked, so a handler may have run: probe again when the request as given is allowed")
	default:
		r.miss("it got an answer without any node being asked: %s", cause)
	}
}

// turnedAway reports whether the client got an answer that no handler's work is behind. A redirect
// is one, since the request that follows it is checked, unless it is what the handler answers.
func (r *Result) turnedAway(given *Result) bool {
	switch {
	case r.Status == given.Status:
		return false
	case r.Status == http.StatusNotFound, r.Status == http.StatusMethodNotAllowed:
		return true
	case given.denial != 0:
		// The handler's own answer was not seen, and may well be a redirect or a 400.
		return false
	}
	return r.Status/100 == 3 || r.Status == 0 || r.Status == http.StatusBadRequest
}

// escaped returns the limits whose bucket the request as given drew on, and r did not.
func (r *Result) escaped(given *Result) (limits []string) {
	for _, met := range given.Limits {
		sameBucket := func(m Met) bool { return m.Limit == met.Limit && m.Variant == met.Variant && m.Subject == met.Subject }
		if !slices.ContainsFunc(r.Limits, sameBucket) {
			limits = append(limits, met.Limit)
		}
	}
	return limits
}
