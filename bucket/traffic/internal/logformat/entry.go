package logformat

import (
	"strings"
)

// Field is one thing that a log says of a request.
type Field uint8

// The fields.
const (
	// Time is as the log spells it.
	Time Field = iota
	// Peer is who connected, and Forwarded its X-Forwarded-For. Either may be a list.
	Peer
	Forwarded
	Method
	Path
	// Host is spelt as behind a gateway: in lower case, without a port or a final dot.
	Host
	User
	Agent
	// Wrapped is a whole line, which a collector of logs has put in a record of its own.
	Wrapped

	// These become parts of the others.
	request
	utcDate
	// trailing is the one list of addresses among the fields that were added to a format.
	trailing
	// These are how long the request lasted, after its time or before it. See [Entry.Timing].
	millisAfter
	nanosAfter
	secondsBefore
	millisBefore
	fieldCount
)

// LocalPeer is what nginx logs for a peer on a Unix socket.
const LocalPeer = "unix:"

// Entry is one line's fields. One that it lacks is empty, as are the method and the
// path of a request that is garbage.
type Entry [fieldCount]string

// fill sets a field, unless it has a value. Logs write - for none.
func (e *Entry) fill(field Field, text string) {
	if e[field] == "" && text != "-" {
		e[field] = text
	}
}

// finish turns the fields from what a log wrote into what the request had.
func (e *Entry) finish(unescape func(string) string) {
	// Beside a list of bare addresses, one with a port is the upstream's.
	if e[trailing] != "" && (e[Forwarded] == "" || isAddressWithPort(e[Forwarded])) {
		e[Forwarded] = e[trailing]
	}
	if unescape != nil {
		for _, field := range [...]Field{request, Forwarded, User, Agent} {
			e[field] = unescape(e[field])
		}
	}
	if e[utcDate] != "" {
		e[Time] = e[utcDate] + " " + e[Time] + "Z"
	}
	method, target, ok := splitRequest(e[request])
	if ok {
		e.fill(Method, method)
		e.fill(Path, target)
	}
	host, path, ok := splitURL(e[Path])
	if ok {
		e.fill(Host, host)
		e[Path] = path
	}
	e[Host] = HostName(e[Host])
}

// HostName spells a Host header as the field [Host] has it.
func HostName(header string) string {
	return strings.ToLower(strings.TrimSuffix(withoutPort(header), "."))
}

// splitRequest reads "GET /path HTTP/1.1", or HTTP/0.9's "GET /path".
func splitRequest(request string) (method, target string, ok bool) {
	method, target, _ = strings.Cut(request, " ")
	space := strings.LastIndexByte(target, ' ')
	versioned := space >= 0 && strings.HasPrefix(target[space+1:], "HTTP/")
	if versioned {
		target = strings.TrimSpace(target[:space])
	}
	notToken := func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c) }
	ok = method != "" && !strings.ContainsFunc(method, notToken) && target != "" && (versioned || target[0] == '/')
	return method, target, ok
}

// splitURL reads a target with a host, as a load balancer logs it. url.Parse would
// refuse the broken escapes that clients send.
func splitURL(target string) (host, path string, ok bool) {
	scheme, rest, _ := strings.Cut(target, "://")
	if rest == "" || scheme != "http" && scheme != "https" {
		return "", "", false
	}
	end := strings.IndexAny(rest+"/", "/?")
	return rest[:end], "/" + strings.TrimPrefix(rest[end:], "/"), true
}

// withoutPort cuts at the last colon, unless that is within brackets.
func withoutPort(host string) string {
	colon := strings.LastIndexByte(host, ':')
	if colon > strings.LastIndexByte(host, ']') {
		return host[:colon]
	}
	return host
}
