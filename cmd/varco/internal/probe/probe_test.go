package probe_test

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/cmd/varco/internal/probe"
)

func TestEachRequestGoesOutOnceAsItIsSpeltAndFollowsNothing(t *testing.T) {
	var mu sync.Mutex
	var got []string
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		mark := "m" + strconv.Itoa(len(got))
		path, query, _ := strings.Cut(r.RequestURI, "?")
		got = append(got, path)
		if query != "varco_probe="+mark+"&a=1" || r.UserAgent() != "varco-probe/"+mark || r.Method != http.MethodPost || r.Host != "shop.example" {
			t.Errorf("got %s %s at %s from %s", r.Method, r.RequestURI, r.Host, r.UserAgent())
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer gateway.Close()
	u, err := probe.ParseURL(gateway.URL + "/login?a=1#top")
	if err != nil {
		t.Fatal(err)
	}
	sent, err := probe.Send(t.Context(), probe.Target{URL: u, Method: http.MethodPost, Header: http.Header{"Host": {"shop.example"}}}, "m")
	if err != nil {
		t.Fatal(err)
	}
	if sent[0].Host != "shop.example" || !sent[0].From.IsLoopback() {
		t.Errorf("it was sent to %q from %s", sent[0].Host, sent[0].From)
	}
	want := "/login /login /login /login /LOGIN /login/ /login;x //login /./login /%6Cogin"
	if strings.Join(got, " ") != want || len(got) != probe.MaxRequests {
		t.Errorf("the gateway got %q", got)
	}
}

func TestWhatIsNoURL(t *testing.T) {
	for _, text := range []string{"example.com/login", "ftp://example.com", "http://", "/login", "http://ada:pw@example.com", "http://a b"} {
		if u, err := probe.ParseURL(text); err == nil {
			t.Errorf("%q was read as %s", text, u)
		}
	}
}

// outcome is one request, as a sound gateway and a node would leave it, until a case changes it.
type outcome struct {
	*probe.Sent
	*varcov1.Sighting
	// given is the request as given, unless this is that one.
	given *outcome
}

func (o outcome) deny() { o.Sighting.Status, o.Sent.Status = 429, 429 }

func (o outcome) tell(name, value string) {
	o.Attributes = append(o.Attributes, &varcov1.SightedAttribute{Name: name, Value: value})
}

func TestWhatIsAMiss(t *testing.T) {
	const given, forgedFor, forgedHost, forgedURI, upperCase, everyRequest = 0, 1, 2, 3, 4, -1
	unseen := func(o outcome) { o.Sighting.Label = "" }
	unseenWith := func(status int) func(outcome) {
		return func(o outcome) { o.Sighting.Label, o.Sent.Status = "", status }
	}
	escapesWith := func(status int) func(outcome) {
		return func(o outcome) { o.Limits, o.Sent.Status = nil, status }
	}
	afterDenial := func(change func(outcome)) func(outcome) {
		return func(o outcome) {
			o.given.deny()
			change(o)
		}
	}
	afterRedirect := func(change func(outcome)) func(outcome) {
		return func(o outcome) {
			o.given.Sent.Status = 302
			change(o)
		}
	}
	address := func(own, told string) func(outcome) {
		return func(o outcome) {
			o.From = netip.MustParseAddr(own)
			o.tell("ip", told)
		}
	}
	tokens := &varcov1.SightedLimit{Limit: "tokens", Subject: "ada", Undrawn: true}
	for name, c := range map[string]struct {
		request    int
		change     func(outcome)
		miss, note string
	}{
		"a sound gateway":         {given, func(outcome) {}, "", ""},
		"never asked":             {given, unseen, "no node was asked", ""},
		"a rewritten path":        {given, func(o outcome) { o.tell("path", "/index.php?varco_probe=m0") }, "told the path /index.php,", ""},
		"the path, encoded":       {given, func(o outcome) { o.tell("path", "/%6Cogin") }, "", ""},
		"an untrusted gateway":    {given, func(o outcome) { o.tell("path", "") }, "192.0.2.1, to identify.trusted_proxies", ""},
		"another method":          {given, func(o outcome) { o.tell("method", "GET") }, "told the method GET", ""},
		"no limit":                {given, func(o outcome) { o.Limits = nil }, "met no limit", ""},
		"asked twice":             {given, func(o outcome) { o.Limits = append(o.Limits, o.Limits[0]) }, "", "more than once"},
		"a denial passed on":      {upperCase, func(o outcome) { o.Sighting.Status, o.Sent.Status = 429, 429 }, "", ""},
		"a denial ignored":        {upperCase, func(o outcome) { o.Sighting.Status = 429 }, "answered 429, and the client got 200", ""},
		"a forged address":        {forgedFor, func(o outcome) { o.tell("ip", o.Header.Get("X-Forwarded-For")) }, "word for its address", ""},
		"a forged host":           {forgedHost, func(o outcome) { o.tell("host", o.Header.Get("X-Forwarded-Host")) }, "word for the host", ""},
		"a forged path":           {forgedURI, func(o outcome) { o.tell("path", o.Header.Get("X-Forwarded-Uri")) }, "word for the path", ""},
		"a forgery, a new bucket": {forgedFor, func(o outcome) { o.Limits[0].Subject = "other" }, "escaped login", ""},
		"a spelling that escapes": {upperCase, func(o outcome) { o.Limits = nil }, "paths: loose", ""},
		"one that is not served":  {upperCase, func(o outcome) { o.Limits, o.Sent.Status = nil, 404 }, "", "does not serve it"},
		"one that is never asked": {upperCase, unseen, "without any node being asked", ""},
		"one that is refused":     {upperCase, func(o outcome) { o.Sighting.Label, o.Sent.Status = "", 400 }, "", ""},

		"an escape to a redirect":            {upperCase, escapesWith(302), "", "does not serve it"},
		"a denial, then an escape to a 302":  {upperCase, afterDenial(escapesWith(302)), "escaped login", ""},
		"a denial, then an escape to a 400":  {upperCase, afterDenial(escapesWith(400)), "escaped login", ""},
		"a denial, then an escape to a 404":  {upperCase, afterDenial(escapesWith(404)), "", "does not serve it"},
		"a denial, then an escape to a 405":  {upperCase, afterDenial(escapesWith(405)), "", "does not serve it"},
		"unasked, and redirected":            {upperCase, unseenWith(301), "", ""},
		"unasked, with the same redirect":    {upperCase, afterRedirect(unseenWith(302)), "only for some paths", ""},
		"a forgery unasked, likewise":        {forgedFor, afterRedirect(unseenWith(302)), "without any node being asked", ""},
		"a denial, then unasked with a 302":  {upperCase, afterDenial(unseenWith(302)), "only for some paths", ""},
		"a denial, then unasked and cut off": {upperCase, afterDenial(unseenWith(0)), "got no answer", ""},
		"a denial, then unasked with a 404":  {upperCase, afterDenial(unseenWith(404)), "", ""},

		"only an undrawn limit": {given, func(o outcome) { o.Limits[0].Enforced, o.Limits[0].Undrawn = false, true }, "can never use up login", ""},
		"only a shadow limit":   {given, func(o outcome) { o.Limits[0].Enforced = false }, "", "shadow limit"},
		"an undrawn one too":    {everyRequest, func(o outcome) { o.Limits = append(o.Limits, tokens) }, "", ""},

		"another host":        {given, func(o outcome) { o.tell("host", "varco") }, "told the host varco,", ""},
		"the host, spelt out": {given, func(o outcome) { o.Host = "Shop.Example.:8443" }, "", ""},
		"an address for a host": {given, func(o outcome) {
			o.Host = "[::1]:8443"
			o.tell("host", "[::1]")
		}, "", ""},

		"public, told private":   {given, address("192.0.2.1", "10.0.0.7"), "told the address 10.0.0.7", ""},
		"public, told loopback":  {given, address("192.0.2.1", "127.0.0.1"), "told the address 127.0.0.1", ""},
		"public, told public":    {given, address("192.0.2.1", "198.51.100.1"), "", "not a proxy's"},
		"private, told public":   {given, address("10.0.0.2", "198.51.100.1"), "", "not a proxy's"},
		"private, told private":  {given, address("10.0.0.2", "10.0.0.7"), "", "not a proxy's"},
		"shared, told private":   {given, address("100.64.0.2", "10.0.0.7"), "", "not a proxy's"},
		"loopback, told another": {given, address("127.0.0.1", "127.0.0.2"), "told the address 127.0.0.2", ""},
		"loopback, told its own": {given, address("127.0.0.1", "127.0.0.1"), "", ""},

		"the cause of a 401":         {given, unseenWith(401), "--header", ""},
		"the cause of a 403":         {given, unseenWith(403), "API token", ""},
		"the cause of a redirect":    {given, unseenWith(308), "probe the redirect's target", ""},
		"the cause of a forged ip":   {forgedFor, func(o outcome) { o.tell("ip", o.Header.Get("X-Real-Ip")) }, "set_real_ip_from", ""},
		"the cause of a lost denial": {given, func(o outcome) { o.Sighting.Status, o.Sent.Status = 429, 500 }, "error_page", ""},
	} {
		var outcomes []outcome
		for i, r := range probe.Plan("/login") {
			o := outcome{
				Sent:     &probe.Sent{Request: r, Label: strconv.Itoa(i), Status: 200, Host: "shop.example", From: netip.MustParseAddr("192.0.2.1")},
				Sighting: &varcov1.Sighting{Label: strconv.Itoa(i), Status: 200, Limits: []*varcov1.SightedLimit{{Limit: "login", Subject: "ada", Enforced: true}}},
			}
			for name, value := range map[string]string{"ip": "192.0.2.1", "host": "shop.example", "method": "POST", "path": r.Path + "?q", "varco.probe": "****"} {
				o.tell(name, value)
			}
			if i != given {
				o.given = &outcomes[given]
			}
			if i == c.request || c.request == everyRequest {
				c.change(o)
			}
			outcomes = append(outcomes, o)
		}
		var sent []probe.Sent
		var seen []*varcov1.Sighting
		for _, o := range outcomes {
			sent, seen = append(sent, *o.Sent), append(seen, o.Sighting)
		}
		for i, r := range probe.Judge(http.MethodPost, sent, seen) {
			var miss, note string
			if i == c.request {
				miss, note = c.miss, c.note
			}
			if !says(r.Misses, miss) || !says(r.Notes, note) {
				t.Errorf("%s: request %d has the misses %q and the notes %q", name, i, r.Misses, r.Notes)
			}
		}
	}
}

// says reports whether there is one sentence, with some text in it, or for no text none.
func says(sentences []string, text string) bool {
	return text == "" && len(sentences) == 0 || text != "" && len(sentences) == 1 && strings.Contains(sentences[0], text)
}
