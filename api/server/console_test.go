package server_test

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// test/console has the tests that need a browser.

const (
	consoleAdmin  = "the-console-tests-admin-token-0123456789"
	partnerKey    = "sk-partner-0123456789abcdef"
	consolePolicy = `version: 1
limits:
  - {name: plan, per: tenant, algorithm: fixed_window, rate: 100/month, usage: {keep: 90d}}
  - {name: budget, per: tenant, match: {kind: chat}, algorithm: fixed_window, currency: USD, rate: 50.00/month, cost: 0.25}
  - {name: keys, per: api_key, rate: 2/day, usage: {keep: 90d}, variants: [{name: partner, match: {api_key: ` + partnerKey + `}, rate: 9/day}]}
  - {name: login, per: ip, rate: 1/day, ban: 1h}
  - {name: streams, per: user, algorithm: concurrency, max: 2}
  - {name: provider, match: {kind: chat}, rate: 1000/day, fair: {by: tenant}}
`
)

// consolePages has an address of every page that a token with the right read may open.
var consolePages = []string{
	"", "subject", "subject?q=tenant%3Dacme", "limits", "limit?name=plan", "policy", "try?q=tenant%3Dacme", "nodes", "changes", "usage.csv?limit=plan",
}

func startConsole(t *testing.T, source string, adminTokens ...string) *api {
	a := launchServing(t, server.Options{AdminTokens: adminTokens}, func(cfg *node.Config) { cfg.Policy = []byte(source) })
	a.awaitReady()
	a.visitor(adminTokens...).await("nodes", "<dt>Feature level</dt><dd>2</dd>")
	return a
}

func skipPagesIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out most pages: each that reads the audit trail waits for a renewal")
	}
}

func (a *api) asAdmin(route, body string) string {
	a.t.Helper()
	return a.do("POST /v1/"+route, body, http.Header{"Authorization": {"Bearer " + consoleAdmin}}, http.StatusOK)
}

func (a *api) namedToken(request string) string {
	var made struct{ Token string }
	if err := json.Unmarshal([]byte(a.asAdmin("admin/token/create", request)), &made); err != nil {
		a.t.Fatal(err)
	}
	return made.Token
}

// A visitor is a browser without a script.
type visitor struct {
	*api
	client *http.Client
	// header and host go with every request.
	header http.Header
	host   string
	// last is the answer that the last page came in, and page its text.
	last *http.Response
	page string
}

// visitor signs in if it is given a token.
func (a *api) visitor(token ...string) *visitor {
	v := &visitor{api: a, client: &http.Client{Transport: a.http.Transport, Jar: must(cookiejar.New(nil))}, header: http.Header{}}
	if len(token) > 0 {
		v.submit("sign-in", url.Values{"token": token}, http.StatusOK, "<h1>Overview</h1>")
	}
	return v
}

func (v *visitor) fetch(method, page string, form url.Values) {
	request := must(http.NewRequest(method, "http://"+v.ports.HTTP()+"/ui/"+page, strings.NewReader(form.Encode())))
	request.Header, request.Host = v.header.Clone(), v.host
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := v.client.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	v.last, v.page = response, string(must(io.ReadAll(response.Body)))
}

func (v *visitor) expect(status int, texts []string) {
	v.t.Helper()
	ok := v.last.StatusCode == status
	for _, text := range texts {
		ok = ok && strings.Contains(html.UnescapeString(v.page), text)
	}
	if _, main, _ := strings.Cut(v.page, "<main"); !ok {
		v.t.Errorf("%s: got %s, want %d with %q\n%.6000s", v.last.Request.URL, v.last.Status, status, texts, main)
	}
}

func (v *visitor) open(page string, status int, texts ...string) {
	v.t.Helper()
	v.fetch(http.MethodGet, page, nil)
	v.expect(status, texts)
}

func (v *visitor) submit(page string, form url.Values, status int, texts ...string) {
	v.t.Helper()
	v.fetch(http.MethodPost, page, form)
	v.expect(status, texts)
}

// await is open for what takes a moment to be counted.
func (v *visitor) await(page, text string) {
	v.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		v.fetch(http.MethodGet, page, nil)
		if strings.Contains(html.UnescapeString(v.page), text) {
			return
		}
	}
	v.expect(http.StatusOK, []string{text})
}

func (v *visitor) lacks(texts ...string) {
	v.t.Helper()
	for _, text := range texts {
		if strings.Contains(v.page+v.last.Request.URL.String(), text) {
			v.t.Errorf("%s has %q", v.last.Request.URL, text)
		}
	}
}

// confirmed is a form's last step, with more names and values in turn.
func confirmed(note string, pairs ...string) url.Values {
	form := url.Values{"step": {"confirm"}, "note": {note}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return form
}

func changeOf(do, limit, who string) string {
	return "change?" + url.Values{"do": {do}, "limit": {limit}, "q": {who}}.Encode()
}

func TestTheConsoleAllowsWhatItsTokenDoes(t *testing.T) {
	a := startConsole(t, consolePolicy, consoleAdmin)
	stranger, reader := a.visitor(), a.visitor(a.namedToken(`{"name":"reader","rights":["read"]}`))
	for _, page := range consolePages {
		stranger.open(page, http.StatusUnauthorized, "<h1>Sign in</h1>")
		reader.open(page, http.StatusOK)
		reader.lacks("/ui/change?")
	}
	stranger.submit("sign-in", url.Values{"token": {"a-guess"}}, http.StatusUnauthorized, "does not know the token")
	stranger.lacks("a-guess")
	stranger.submit("sign-in", url.Values{"token": {a.namedToken(`{"name":"app","rights":["check"]}`)}}, http.StatusForbidden, "needs the right read")
	for _, do := range []string{"grant", "revoke", "override", "restore", "block", "unblock", "lift", "reset"} {
		stranger.submit(changeOf(do, "plan", "tenant=acme"), confirmed("no"), http.StatusUnauthorized)
		reader.submit(changeOf(do, "plan", "tenant=acme"), confirmed("no"), http.StatusForbidden, "needs the right support")
	}
	a.asAdmin("admin/token/revoke", `{"name":"reader"}`)
	reader.open("", http.StatusUnauthorized, "it has been revoked")

	admin := a.visitor(consoleAdmin)
	admin.submit("sign-out", nil, http.StatusUnauthorized, "<h1>Sign in</h1>")
	admin.open("", http.StatusUnauthorized)
	admin.submit("sign-in", url.Values{"token": {consoleAdmin}, "next": {"/ui/nodes"}}, http.StatusOK, "<h1>Nodes</h1>")
	for _, elsewhere := range []string{"//" + a.ports.HTTP() + "/healthz", "/ui/../healthz", "/ui/%2e%2e/healthz"} {
		admin.submit("sign-in", url.Values{"token": {consoleAdmin}, "next": {elsewhere}}, http.StatusOK, "<h1>Overview</h1>")
	}
}

func TestTheConsoleShowsAConfinedTokenOnlyItsLimits(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy, consoleAdmin)
	a.asAdmin("check", `{"attributes":{"tenant":"acme","kind":"chat","ip":"203.0.113.7"}}`)
	a.asAdmin("admin/override/set", `{"limit":"budget","attributes":{"tenant":"acme"},"block":true}`)
	desk := a.visitor(a.namedToken(`{"name":"desk","rights":["read","support"],"limits":["plan*"]}`))
	for _, page := range consolePages {
		desk.open(page, http.StatusOK)
		desk.lacks("budget", "provider", "streams", "api_key", "kind")
	}
	for _, page := range []string{"limit?name=%s", "subject?limit=%s", "usage.csv?limit=%s", "changes?limit=%s", "change?do=reset&q=tenant%%3Dacme&limit=%s"} {
		for _, limit := range []string{"budget", "nothing"} {
			desk.open(fmt.Sprintf(page, limit), http.StatusForbidden, "is confined to the limits plan*")
		}
	}
	desk.submit(changeOf("reset", "plan", "tenant=acme"), confirmed("its own"), http.StatusOK, "The bucket is reset.")
}

func TestTheConsoleMakesEachChangeWithItsNote(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy, consoleAdmin)
	desk := a.visitor(a.namedToken(`{"name":"desk","rights":["read","support"]}`))
	a.asAdmin("check", `{"attributes":{"tenant":"acme","ip":"203.0.113.7"}}`)
	a.do("POST /v1/check", `{"attributes":{"ip":"203.0.113.7"}}`, nil, http.StatusTooManyRequests)
	desk.await("limit?name=login", "Lift ban")

	grant := changeOf("grant", "budget", "tenant=acme")
	desk.submit(grant, confirmed("", "amount", "12.50", "id", "t-1"), http.StatusBadRequest, "say why", `value="12.50"`)
	desk.submit(grant, confirmed("why", "amount", "12,50", "id", "t-1"), http.StatusBadRequest, "a comma could mark", `value="why"`)
	desk.submit(grant, confirmed("why", "amount", "$12.50", "id", "t-1", "step", "review"), http.StatusOK, "Give tenant=acme a credit of 12.50 USD under budget, with no end?")
	desk.open(grant+"&step=confirm&note=why&amount=1&id=t-1", http.StatusOK, "Review")
	desk.open("changes?by=desk", http.StatusOK, "No change fits")

	var notes []string
	for i, c := range []struct {
		page   string
		fields []string
		shows  []string
	}{
		{grant, []string{"amount", "12.50", "id", "t-1"}, []string{"Granted 12.50 USD", "<b>62.50 USD</b> left"}},
		{changeOf("revoke", "budget", "tenant=acme") + "&grant=t-1", nil, []string{"Took back 12.50 USD", "<b>50.00 USD</b> left"}},
		{changeOf("override", "plan", "tenant=acme"), []string{"rate", "500 per month", "expires", "7d"}, []string{"<b>499</b> left of 500", "in 7 days"}},
		{changeOf("block", "plan", "tenant=acme"), nil, []string{"Blocked", "500/month"}},
		{changeOf("override", "plan", "tenant=acme"), []string{"rate", "500/month", "starts_on", "1"}, []string{"waits beneath the block", "starts on day 1"}},
		{changeOf("unblock", "plan", "tenant=acme"), nil, []string{"<b>499</b> left"}},
		{changeOf("restore", "plan", "tenant=acme"), nil, []string{"<b>99</b> left"}},
		{changeOf("reset", "plan", "tenant=acme"), nil, []string{"<b>100</b> left"}},
		{changeOf("override", "streams", "user=ada"), []string{"max", "7"}, []string{"<b>7</b> left of 7"}},
		{changeOf("lift", "login", "ip=203.0.113.7"), nil, []string{"The ban is lifted.", "Within limit"}},
	} {
		note := fmt.Sprintf("ticket %d.", i)
		desk.open(c.page, http.StatusOK, `name="note"`)
		desk.submit(c.page, confirmed(note, c.fields...), http.StatusOK, c.shows...)
		notes = append(notes, note)
	}
	desk.open("changes?by=desk", http.StatusOK, append(notes, "from 127.0.0.1")...)
	desk.submit(grant, confirmed("again", "amount", "12.50", "id", "t-1"), http.StatusOK, "Nothing changed")
}

func TestTheConsoleKeepsOtherSitesOut(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy)
	v := a.visitor()
	inline := regexp.MustCompile(`<style|\sstyle=|\son\w+=|<script>|(src|href|action)="[^/#]|="//`)
	for _, page := range append(consolePages, "sign-in", "nothing", "static/console.js", changeOf("grant", "plan", "tenant=acme")) {
		v.fetch(http.MethodGet, page, nil)
		allowed := v.last.Header.Get("Content-Security-Policy")
		if !strings.HasPrefix(allowed, "default-src 'none';") || !strings.Contains(allowed, "frame-ancestors 'none'") || strings.Contains(allowed, "unsafe") ||
			v.last.Header.Get("X-Frame-Options") != "DENY" || v.last.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s: %v", page, v.last.Header)
		}
		if found := inline.FindString(v.page); found != "" {
			t.Errorf("%s has %q", page, found)
		}
	}

	block := changeOf("block", "plan", "tenant=acme")
	for _, v.header = range []http.Header{
		{"Origin": {"https://other.example"}}, {"Origin": {"null"}}, {"Origin": {"http://127.0.0.1:1"}},
		{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"document"}}, {"Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Dest": {"document"}},
	} {
		for _, page := range []string{block, "sign-in", "sign-out"} {
			v.submit(page, confirmed("forged"), http.StatusForbidden, "another site")
		}
	}
	v.open("", http.StatusOK) // by a link
	v.header.Set("Sec-Fetch-Dest", "image")
	v.open("usage.csv?limit=plan", http.StatusForbidden)

	// A site whose name has been pointed at the node is its own origin.
	v.header, v.host = http.Header{"Origin": {"http://rebound.example"}, "Sec-Fetch-Site": {"same-origin"}}, "rebound.example"
	for _, page := range consolePages {
		v.open(page, http.StatusForbidden, "must be sent to localhost")
	}
	v.submit(block, confirmed("rebound"), http.StatusForbidden, "must be sent to localhost")

	v.header, v.host = http.Header{"Origin": {"http://" + a.ports.HTTP()}}, ""
	v.open("changes?action=override", http.StatusOK, "No change fits")
	v.submit(block, confirmed("its own"), http.StatusOK, "The block is in force.")
}

func TestTheConsolesCookieIsForNoScriptAndOnlyForTheConsole(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy, consoleAdmin)
	v := a.visitor()
	v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, scheme := range []string{"http", "https"} {
		v.header.Set("Origin", scheme+"://"+a.ports.HTTP())
		v.submit("sign-in", url.Values{"token": {" " + consoleAdmin + "\n"}}, http.StatusSeeOther)
		c := v.last.Cookies()[0]
		if !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Path != "/ui/" || c.Secure != (scheme == "https") || c.MaxAge <= 0 {
			t.Errorf("over %s: %s", scheme, c)
		}
		a.do("POST /v1/admin/status", "", http.Header{"Cookie": {c.Name + "=" + c.Value}}, http.StatusUnauthorized)
	}
}

func TestTheConsoleMasksSecretsAndEscapesText(t *testing.T) {
	skipPagesIfShort(t)
	const key, hostile = "sk-customer-fedcba9876543210", `=<i>"'&`
	a := startConsole(t, consolePolicy)
	v := a.visitor()
	a.do("POST /v1/check", `{"attributes":{"api_key":"`+key+`"}}`, nil, http.StatusOK)
	for _, page := range []string{"changes", "try", "subject"} {
		v.submit(page, url.Values{"q": {"API_KEY: " + key}}, http.StatusOK, "api_key=****3210")
		v.lacks(key)
	}
	sealed := strings.TrimPrefix(v.last.Request.URL.RequestURI(), "/ui/")
	v.open(sealed, http.StatusOK, "<b>1</b> left of 2")
	a.visitor().open(sealed, http.StatusBadRequest, "only in the session that made it")
	v.submit("subject", url.Values{"q": {key}}, http.StatusBadRequest, "NAME=VALUE, such as tenant=acme")
	v.lacks(key)
	v.await("usage.csv?limit=keys", "****")
	v.lacks(key)
	for _, page := range []string{"policy", "limit?name=keys"} {
		v.open(page, http.StatusOK, "****cdef")
		v.lacks(partnerKey)
	}

	who := fmt.Sprintf("tenant=%q", hostile+" a,b*")
	v.submit("subject", url.Values{"q": {who}}, http.StatusOK, who)
	who = "tenant=" + hostile
	v.submit(changeOf("grant", "plan", who), confirmed(hostile+"\u202e\x1b", "amount", "1", "id", hostile), http.StatusOK, hostile+"\uFFFD\uFFFD")
	v.lacks("<i>\"", "\u202e", "\x1b")
	a.do("POST /v1/check", fmt.Sprintf(`{"attributes":{"tenant":%q}}`, hostile), nil, http.StatusOK)
	v.await("usage.csv?limit=plan", `'=<i>`)
	v.open("subject?q=tenant%3D%FF", http.StatusBadRequest, "is not UTF-8")
}

// The benchmark times the pages. Here, what they show must not grow with the policy.
func TestTheConsolesPagesStaySmallWithTheMostLimits(t *testing.T) {
	skipPagesIfShort(t)
	source := "version: 1\nlimits:\n"
	for i := range policy.MaxLimits - 1 {
		source += fmt.Sprintf("  - {name: l%d, per: tenant, match: {service: s%[1]d}, rate: 1/day}\n", i)
	}
	a := startConsole(t, source+"  - {name: plan, per: tenant, rate: 9/day, usage: {keep: 9d}}\n")
	const last = `{"attributes":{"tenant":"acme","service":"s998"}}`
	a.do("POST /v1/check", last, nil, http.StatusOK)
	a.do("POST /v1/check", last, nil, http.StatusTooManyRequests)
	v := a.visitor()
	for _, page := range consolePages {
		v.open(page, http.StatusOK)
		if listsAll := page == "policy" || strings.HasPrefix(page, "try"); len(v.page) > 64<<10 && !listsAll {
			t.Errorf("%s has %d bytes", page, len(v.page))
		}
	}
	v.await("subject?q=tenant%3Dacme", `aria-label="l998"`) // The limit that denied is on the first page.
	v.open("subject?q=tenant%3Dacme&page=9999", http.StatusOK, "997 to 1,000 of 1,000")
	v.open("limits?find=L99", http.StatusOK, ">l99<", ">l998<")
}

// A template is checked only as far as it is run, so this gives each part of a page something to show.
func TestTheConsoleShowsEachFeature(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, `version: 1
parts: {shop: {match: {service: shop}}}
limits:
  - {name: slots, per: model, algorithm: concurrency, max: 1, fair: {by: tenant}}
  - {name: provider, rate: 1000/day, match: {model: "*"}, fair: {by: tenant}}
  - {name: trial, per: user, rate: 1/day, shadow: true, variants: [{name: b, share: 50%, rate: 2/day}]}
  - {name: moving, per: user, rate: 100/s, adaptive: {min: 50/s, max: 200/s}}
  - {name: plan, per: org, algorithm: fixed_window, rate: 1/month, notify: [100%]}
`)
	v := a.visitor()
	a.asAdmin("check", `{"attributes":{"org":"acme"},"units":{"tokenz":1}}`)
	v.await("nodes", "1 fired")
	v.await("", "<code>tokenz</code>")
	v.open("limit?name=trial", http.StatusOK, "A/B arms", "50%", "Would be denied", "No check has met this limit")
	v.open("limit?name=moving", http.StatusOK, "within 50/s to 200/s")

	const call = `{"attributes":{"model":"large","tenant":"acme"},"ttl_ms":60000`
	a.asAdmin("reserve", call+"}")
	v.open("limit?name=provider", http.StatusOK, "Fair shares", "100%")
	v.open("subject?limit=provider", http.StatusOK, "everyone", "<b>999</b> left", "Fair shares")
	v.open("subject?q=model%3Dlarge+tenant%3Dacme", http.StatusOK, "1 reserved", "shared by everyone", "its fair share is 100%")
	waiter := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+a.ports.HTTP()+"/v1/reserve", strings.NewReader(call+`,"wait_ms":120000}`)))
	go a.http.Do(waiter) //nolint:errcheck // It waits until the test ends.
	v.await("limit?name=slots", "Longest wait")
	v.open("subject?q="+strings.Repeat("0", 32), http.StatusOK, "Only its hash is known here")

	v.open("policy?part=shop", http.StatusOK, "Nothing has been applied yet")
	for _, rate := range []string{"1/s", "2/s"} {
		source := "limits: [{name: cart, per: user, rate: " + rate + "}]"
		a.asAdmin("admin/policy/apply", `{"part":"shop","source":"`+source+`"}`)
	}
	team := a.visitor(a.namedToken(`{"name":"team","rights":["read"],"limits":["shop.*"]}`))
	team.open("policy", http.StatusOK, "1/s, burst 1 → 2/s, burst 2")
	team.open("try?q=service%3Dshop+user%3Dada", http.StatusOK, "It meets 1 limit", "shop.cart")
	team.lacks("trial", "moving")
}

func TestTheConsoleOfANodeThatIsNotReady(t *testing.T) {
	v := launch(t, "a", "absent").visitor()
	v.open("", http.StatusOK, "No limits yet")
	v.lacks("Healthy")
	for _, page := range []string{"subject", "subject?q=tenant%3Dacme", "limits", "policy", "try?q=tenant%3Dacme", "nodes"} {
		v.open(page, http.StatusOK)
	}
}
