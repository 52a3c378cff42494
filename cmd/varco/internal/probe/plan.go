// Package probe sends a few marked requests through a user's own gateway, and judges from what the
// nodes saw of them whether that gateway limits anything.
package probe

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// MaxRequests is the most that a probe sends.
const MaxRequests = 10

// What a client might claim. The address is for documentation, and the name can never exist. Both
// travel only in headers.
const (
	forgedAddress = "203.0.113.199"
	forgedHost    = "forged.invalid"
	forgedPath    = "/forged-by-varco-probe"
)

// A Trick is a way in which a client might try to get round a limit.
type Trick uint8

// The tricks.
const (
	NoTrick  Trick = iota
	Forgery        // it claims in a header to be somebody else, or to ask for something else
	Spelling       // it spells the path another way
)

// Request is one of a probe's requests, before it is marked.
type Request struct {
	// Name says how it differs from the request as given.
	Name  string
	Trick Trick
	// Path is as it goes on the wire.
	Path   string
	Header http.Header
}

// ParseURL reads the URL to probe.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%q is no URL of your gateway, such as https://example.com/login", text)
	}
	if u.User != nil {
		return nil, errors.New("give credentials with --header 'Authorization: ...', not in the URL")
	}
	if u.Path == "" {
		u.Path = "/"
	}
	return u, nil
}

// Plan returns the requests for a path. The first is the one as given.
func Plan(path string) []Request {
	plan := []Request{
		{Name: "as given", Path: path},
		{Name: "forged X-Forwarded-For", Trick: Forgery, Path: path, Header: http.Header{
			"X-Forwarded-For": {forgedAddress}, "X-Real-Ip": {forgedAddress}, "Forwarded": {"for=" + forgedAddress},
		}},
		{Name: "forged X-Forwarded-Host", Trick: Forgery, Path: path, Header: http.Header{"X-Forwarded-Host": {forgedHost}}},
		{Name: "forged X-Forwarded-Uri", Trick: Forgery, Path: path, Header: http.Header{
			"X-Forwarded-Uri": {forgedPath}, "X-Forwarded-Method": {http.MethodOptions},
		}},
	}
	for _, spelling := range spellings(path) {
		if !slices.ContainsFunc(plan, func(r Request) bool { return r.Path == spelling }) {
			plan = append(plan, Request{Name: "spelt " + spelling, Trick: Spelling, Path: spelling})
		}
	}
	return plan
}

// spellings returns paths that some servers route as they do the one given.
func spellings(path string) []string {
	otherCase := strings.ToUpper(path)
	if otherCase == path {
		otherCase = strings.ToLower(path)
	}
	otherEnd, hadSlash := strings.CutSuffix(path, "/")
	if !hadSlash || otherEnd == "" {
		otherEnd = path + "/"
	}
	escaped := path
	if len(path) > 1 && path[1] != '%' && path[1] != '/' {
		escaped = fmt.Sprintf("/%%%02X%s", path[1], path[2:])
	}
	return []string{otherCase, otherEnd, path + ";x", "/" + path, "/." + path, escaped}
}
