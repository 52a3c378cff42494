package probe_test

import (
	"net/http"
	"net/http/httptest"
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
	if _, err := probe.Send(t.Context(), probe.Target{URL: u, Method: http.MethodPost, Header: http.Header{"Host": {"shop.example"}}}, "m"); err != nil {
		t.Fatal(err)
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
}

func (o outcome) tell(name, value string) {
	o.Attributes = append(o.Attributes, &varcov1.SightedAttribute{Name: name, Value: value})
}

func TestWhatIsAMiss(t *testing.T) {
	const given, forgedFor, forgedHost, forgedURI, upperCase = 0, 1, 2, 3, 4
	unseen := func(o outcome) { o.Sighting.Label = "" }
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
	} {
		var sent []probe.Sent
		var seen []*varcov1.Sighting
		for i, r := range probe.Plan("/login") {
			o := outcome{
				&probe.Sent{Request: r, Label: strconv.Itoa(i), Status: 200},
				&varcov1.Sighting{Label: strconv.Itoa(i), Status: 200, Limits: []*varcov1.SightedLimit{{Limit: "login", Subject: "ada", Enforced: true}}},
			}
			for name, value := range map[string]string{"ip": "192.0.2.1", "method": "POST", "path": r.Path + "?q", "varco.probe": "****"} {
				o.tell(name, value)
			}
			if i == c.request {
				c.change(o)
			}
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
