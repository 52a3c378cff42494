package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// A limit may count by less than was typed, or by a whole network. The change reaches all of that.
func TestTheConsoleAsksAboutThoseWhomAChangeReaches(t *testing.T) {
	skipPagesIfShort(t)
	v := startConsole(t, consolePolicy+"  - {name: nets, per: ip /24, rate: 9/day}\n").visitor()
	for _, c := range []struct{ limit, typed, reached string }{
		{"plan", "tenant=acme user=ada", "tenant=acme"},
		{"nets", "ip=203.0.113.7", "ip=203.0.113.0/24"},
		{"nets", "ip=203.0.113.0/24", "ip=203.0.113.0/24"},
		{"login", "ip=2001:db8::1", "ip=2001:db8::/64"},
		{"keys", "tenant=acme api_key=" + partnerKey, "api_key=****cdef"},
		{"provider", "tenant=acme kind=chat", "everyone"},
	} {
		v.open(changeOf("reset", c.limit, c.typed), http.StatusOK, "Forget what "+c.reached+" has used")
	}
	v.submit(changeOf("block", "plan", "tenant=acme user=ada"), confirmed("abuse", "step", "review"), http.StatusOK, "Deny every check of tenant=acme under plan")
	v.open("subject?q=tenant%3Dacme+user%3Dada", http.StatusOK, "for tenant=acme<", "for user=ada<")
	v.open("subject?q=tenant%3Dacme", http.StatusOK)
	v.lacks("for tenant=acme<")
}

// The command refuses these too. Taken as they are, they name a subject that no request has.
func TestTheConsoleTakesNoPatternOrListForASubject(t *testing.T) {
	skipPagesIfShort(t)
	v := startConsole(t, consolePolicy).visitor()
	for _, typed := range []string{"tenant=acme*", "Tenant=acme,globex", "tenant=acme,tier=pro", "tenant=acme;tier=pro"} {
		v.submit("subject", url.Values{"q": {typed}}, http.StatusBadRequest, "double quotes")
		v.submit(changeOf("block", "plan", typed), confirmed("abuse"), http.StatusBadRequest, "double quotes")
	}
	v.submit("subject", url.Values{"q": {"tenant=acme, path=/a,b*;"}}, http.StatusOK, `<code>path="/a,b*" tenant=acme</code>`)
	v.submit(changeOf("block", "plan", `tenant="acme*"`), confirmed("its own name"), http.StatusOK, `<code>tenant="acme*"</code>`, "Blocked")
	v.do("POST /v1/check", `{"attributes":{"tenant":"acme*"}}`, nil, http.StatusTooManyRequests)
}

func TestTheConsoleTellsAConfinedTokenNoOtherLimitsCost(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy, consoleAdmin)
	desk := a.visitor(a.namedToken(`{"name":"desk","rights":["read"],"limits":["plan*"]}`))
	desk.open("try?q=tenant%3Dacme+kind%3Dchat&cost=1000000000000", http.StatusOK)
	desk.lacks("0.25", "USD")
}

// A cookie outlives a revocation, and a `varco dev` that is started again.
func TestTheConsoleOfAnOpenNodeLetsGoOfADeadToken(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy)
	v := a.visitor(a.namedToken(`{"name":"desk","rights":["read"]}`))
	a.asAdmin("admin/token/revoke", `{"name":"desk"}`)
	v.open("", http.StatusUnauthorized, `action="/ui/sign-out"`)
	v.submit("sign-out", nil, http.StatusOK, "<h1>Overview</h1>")
}

func TestASealedAddressDoesNotOpenForWhoeverSignsInNext(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy, consoleAdmin)
	v := a.visitor(a.namedToken(`{"name":"desk","rights":["read"]}`))
	v.submit("try", url.Values{"q": {"api_key=" + partnerKey}}, http.StatusOK)
	sealed := strings.TrimPrefix(v.last.Request.URL.RequestURI(), "/ui/")
	a.asAdmin("admin/token/revoke", `{"name":"desk"}`)
	v.submit("sign-in", url.Values{"token": {consoleAdmin}}, http.StatusOK)
	v.open(sealed, http.StatusBadRequest, "only in the session that made it")
}

// `varco arms` is refused too, since variants and their shares are the main policy's text.
func TestTheConsoleShowsArmsOnlyToThoseWhoMayReadTheirFile(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, consolePolicy, consoleAdmin)
	a.visitor(consoleAdmin).open("limit?name=keys", http.StatusOK, "9/day")
	desk := a.visitor(a.namedToken(`{"name":"desk","rights":["read"],"limits":["keys"]}`))
	desk.open("limit?name=keys", http.StatusOK, "2 requests a day")
	desk.lacks("9/day")
}
