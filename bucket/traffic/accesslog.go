package traffic

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

var errUnknownFormat = errors.New("neither a line of a common or combined access log, nor a JSON object, nor CSV under a header with a time column")

// plainSpaces undoes what a browser or a chat does to a log that is pasted. A
// server escapes these characters, so none of them is a client's.
var plainSpaces = strings.NewReplacer("\u00a0", " ", "\u202f", " ")

// parseAccessLine reads
//
//	host ident user [time] "request" status bytes "referer" "user agent"
//
// in which all that follows the request may be missing.
func parseAccessLine(line string, c *bucket.Check) (time.Time, error) {
	if strings.ContainsRune(line, '\u00a0') || strings.ContainsRune(line, '\u202f') {
		line = plainSpaces.Replace(line)
	}
	head, rest, hasRequest := strings.Cut(line, `] "`)
	bracket := strings.LastIndex(head, " [")
	if !hasRequest || bracket < 0 {
		return time.Time{}, errUnknownFormat
	}
	ip, ok := client(strings.Fields(head[:bracket]))
	if !ok {
		return time.Time{}, errUnknownFormat
	}
	stamp, err := parseAccessTime(head[bracket+2:])
	if err != nil {
		return time.Time{}, err
	}
	add := func(name, value string) {
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: value})
	}
	add("ip", ip)

	request, rest := unquote(rest)
	method, target, ok := splitRequest(request)
	if !ok {
		return stamp, nil
	}
	add("method", method)
	add("path", target)
	var agent string
	for range 2 { // the referer, then the agent
		_, rest, _ = strings.Cut(rest, `"`)
		agent, rest = unquote(rest)
	}
	if agent != "" && agent != "-" {
		add("user_agent", agent)
	}
	return stamp, nil
}

// client picks the host from the fields before the time. A user's name may have
// spaces, and a virtual host or a log collector may have put fields in front.
func client(fields []string) (string, bool) {
	switch n := len(fields); {
	case n > 3 && isAddress(fields[n-3]):
		return fields[n-3], true
	case n == 3, n > 0 && isAddress(fields[0]):
		return fields[0], true
	}
	return "", false
}

func isAddress(s string) bool {
	if _, err := netip.ParseAddr(s); err == nil {
		return true
	}
	_, err := netip.ParseAddrPort(s)
	return err == nil
}

const accessLayout = "2/Jan/2006:15:04:05 -0700"

func parseAccessTime(s string) (time.Time, error) {
	if stamp, err := time.Parse(accessLayout, s); err == nil {
		return stamp, nil
	}
	if stamp, err := time.Parse(time.RFC3339, s); err == nil { // nginx's $time_iso8601
		return stamp, nil
	}
	return time.Time{}, fmt.Errorf("time: expected the form 29/Jan/2025:00:00:13 +0000, found %.40q", s)
}

// unquote returns the text up to the closing quote, without the escapes of
// Apache (\" \\ \n) and nginx (\x22), and what follows the quote.
func unquote(s string) (text, rest string) {
	var b strings.Builder
	for {
		i := strings.IndexAny(s, `"\`)
		if i < 0 {
			return b.String() + s, ""
		}
		if s[i] == '"' {
			return b.String() + s[:i], s[i+1:]
		}
		b.WriteString(s[:i])
		c, wide, tail, err := strconv.UnquoteChar(s[i:], '"')
		switch {
		case err != nil:
			b.WriteByte('\\')
			tail = s[i+1:]
		case wide:
			b.WriteRune(c)
		default:
			b.WriteByte(byte(c))
		}
		s = tail
	}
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
