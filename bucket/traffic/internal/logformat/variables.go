package logformat

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy"
)

// A variable is what a $name in a pattern stands for.
type variable struct {
	// fits tells such a word from others. If it is nil, any will do.
	fits func(text string) bool
	set  func(e *Entry, text string)
}

var variables = map[string]variable{
	"time":      {isTime, into(Time)},
	"request":   {nil, into(request)},
	"agent":     {nil, into(Agent)},
	"user":      {nil, setUser},
	"millis":    {nil, into(millisAfter)},
	"timers":    {nil, setTimers},
	"captures":  {nil, setCaptures},
	"peer":      {func(text string) bool { return text == LocalPeer || endsInAddress(text) }, into(Peer)},
	"name":      {nil, setName},
	"socket":    {isSocket, func(e *Entry, text string) { e.fill(Peer, withoutPort(text)) }},
	"forwarded": {nil, into(Forwarded)},
	"host":      {nil, into(Host)},
	// These are $forwarded and $host, where something else may stand in their place.
	"addresses": {func(text string) bool { return text == "-" || endsInAddress(text) }, into(Forwarded)},
	"vhost":     {isVirtualHost, into(Host)},
}

func into(field Field) func(*Entry, string) {
	return func(e *Entry, text string) { e.fill(field, text) }
}

// isTime is loose, so that a time in a strange form is refused as that.
func isTime(text string) bool {
	return len(text) >= len("1738108800") && strings.ContainsAny(text, "0123456789")
}

func endsInAddress(list string) bool {
	return policy.ParseAddr(list[strings.LastIndexAny(list, ", ")+1:]).IsValid()
}

// endsInBareAddress takes no port: X-Forwarded-For seldom has one, and an upstream's address always.
func endsInBareAddress(list string) bool {
	last := strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:])
	if !policy.ParseAddr(last).IsValid() { // Most words stop here, without the cost of an error.
		return false
	}
	_, err := netip.ParseAddr(last)
	return err == nil
}

func isAddressWithPort(text string) bool {
	_, err := netip.ParseAddrPort(text)
	return err == nil
}

// soleAddresses returns the word that can be X-Forwarded-For. Of two that differ, either
// may be the server's own address, so it returns neither.
func soleAddresses(words []word) (list string) {
	for _, w := range words {
		if w.mark != 0 && w.mark != '"' || !endsInBareAddress(w.text) {
			continue
		}
		if list != "" && list != w.text {
			return ""
		}
		list = w.text
	}
	return list
}

// isSocket does not ask for brackets around IPv6, since HAProxy writes none.
func isSocket(text string) bool {
	port := text[len(withoutPort(text)):]
	return len(port) > 1 && strings.Trim(port[1:], "0123456789") == ""
}

var virtualHost = regexp.MustCompile(`^(?:[\w.-]+:\d+|[\w.-]+\.[A-Za-z][\w-]*\.?)$`)

// isVirtualHost asks for a port or a domain, which the name of a container lacks.
func isVirtualHost(text string) bool {
	return strings.Trim(text, "0123456789.") != "" && virtualHost.MatchString(text)
}

// setUser takes a name with spaces, but not several fields of a format that is unknown.
func setUser(e *Entry, text string) {
	if text != `""` && !slices.Contains(strings.Fields(text), "-") { // Apache quotes an empty name
		e.fill(User, text)
	}
}

// setName drops the name of a file, which grep puts before an address.
func setName(e *Entry, text string) {
	_, rest, _ := strings.Cut(text, ":")
	if endsInAddress(rest) {
		text = rest
	}
	e.fill(Peer, text)
}

// setCaptures tells HAProxy's captured headers by their values, since it logs no names.
func setCaptures(e *Entry, text string) {
	values := strings.Split(text, "|")
	// An address with a port could be either header, so it is the Host if there is a better list.
	forwarded := slices.IndexFunc(values, func(value string) bool { return endsInAddress(value) && !isVirtualHost(value) })
	if forwarded < 0 {
		forwarded = slices.IndexFunc(values, endsInAddress)
	}
	for i, value := range values {
		switch {
		case i == forwarded:
			e.fill(Forwarded, value)
		case isVirtualHost(value):
			e.fill(Host, value)
		}
	}
}
