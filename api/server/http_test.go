package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	a := start(t)
	const check = `{"attributes": {"ip": "203.0.113.7"}}`
	a.post("/v1/limits", check, 200, `{"allowed":true,"degraded":false,"limits":[{"name":"login","allowed":true,"limit":2,"remaining":2,"reset_ms":0}]}`)
	a.post("/v1/check", check, 200, "Content-Type: application/json", `Ratelimit-Policy: "login";q=2;w=86400`, "X-Ratelimit-Remaining: 1")
	a.do("POST /v1/check?x=1", check, http.Header{"Content-Type": {"multipart/form-data; boundary=x"}}, 200, `"remaining":0`)
	a.post("/v1/check", check, 429, "Retry-After: 43", `"reason":"exhausted"`, `"detail":"Slow down."`, `"violated-policies":["login"]`)
	a.post("/v1/limits", check, 200, `{"allowed":false`)
	a.post("/v1/check", `{"attributes": {"ip": "203.0.113.8"}, "cost": 3}`, 429, `"reason":"too_large"`, `"retry_after_ms":0`)

	a.post("/v1/check", `{"attributes": {"tenant": 42}}`, 200)
	a.post("/v1/check", `{"attributes": {"tenant": "42"}}`, 402)
	a.post("/v1/check", `{"attributes": {"town": "Oslo"}}`, 200, `"name":"north"`)
	a.post("/v1/check", `{}`, 200, `"limits":[]`)
}

func TestBatch(t *testing.T) {
	a := start(t)
	const check = `{"attributes": {"ip": "203.0.113.7"}}`
	a.post("/v1/check/batch", `{"checks": [`+check+`, {"attributes": {"a": 1, "a": 2}}]}`, 400, `"field":"checks[1].attributes.a"`)
	a.post("/v1/check/batch", `{"checks": []}`, 200, `{"decisions":[]}`)

	var answer struct{ Decisions []struct{ Status int } }
	body := a.post("/v1/check/batch", `{"checks": [`+strings.Repeat(check+",", 999)+check+`]}`, 200)
	if err := json.Unmarshal([]byte(body), &answer); err != nil {
		t.Fatal(err)
	}
	statuses := map[int]int{}
	for _, d := range answer.Decisions {
		statuses[d.Status]++
	}
	if statuses[200] != 2 || statuses[429] != 998 {
		t.Errorf("got %v: the refused batch must take nothing, and the other two", statuses)
	}
}

func TestReserveSettleAndCharge(t *testing.T) {
	a := start(t)
	const key, reserve = `{"attributes": {"key": "k"}}`, `{"attributes": {"key": "k"}, "units": {"tokens": 40}, "ttl_ms": 600000}`
	var granted struct{ Reservation string }
	if err := json.Unmarshal([]byte(a.post("/v1/reserve", reserve, 200, `"limit":100,"remaining":60`)), &granted); err != nil {
		t.Fatal(err)
	}
	held := `{"reservation": "` + granted.Reservation + `"`
	a.post("/v1/reserve", reserve, 429, `"violated-policies":["streams"]`)
	a.post("/v1/extend", held+`, "ttl_ms": 900000}`, 200, `{"changed":true,"degraded":false,"expired":false}`)
	a.post("/v1/extend", held+`, "ttl_ms": -1}`, 400, `"field":"ttl_ms"`)
	a.post("/v1/settle", held+`, "units": {"tokens": -1}}`, 400, `"field":"units.tokens"`)
	a.post("/v1/settle", held+`, "units": {"tokens": 25}}`, 200, `"changed":true`)
	a.post("/v1/settle", held+`, "units": {"tokens": 99}}`, 200, `"changed":false`)
	a.post("/v1/settle", `{"reservation": "made up"}`, 400, `"field":"reservation"`)
	a.post("/v1/settle", `{}`, 400, `"field":"reservation"`)
	a.post("/v1/limits", key, 200, `"limit":10,"remaining":9`, `"limit":100,"remaining":75`, `"limit":1,"remaining":1`)

	a.post("/v1/charge", `{"attributes": {"key": "k"}, "units": {"tokens": 500}}`, 200, `"allowed":true`)
	a.post("/v1/check", key, 429, `"violated-policies":["tokens"]`, `"limit":10,"remaining":9`)
	a.post("/v1/charge", `{"attributes": {"key": "k"}, "units": {"tokens": -9000}}`, 200)
	a.post("/v1/charge", key, 200)
	a.post("/v1/limits", key, 200, `"limit":10,"remaining":8`, `"limit":100,"remaining":100`)
}

func TestRefusals(t *testing.T) {
	a := start(t)
	a.post("/v1/check", `{"attributes": {"ip": "203.0.113.7"}, "cots": 2}`, 400, `"field":"cots"`)
	a.post("/v1/check", `{"attributes": {"ip": "`+strings.Repeat("x", 8193)+`"}}`, 400, `"field":"attributes.ip"`)
	a.post("/v1/check", strings.Repeat(" ", 1<<20-2)+"{}", 200)
	a.post("/v1/check", strings.Repeat(" ", 2<<20)+"{}", 413)
	a.do("POST /v1/check", "{}", http.Header{"Cookie": {strings.Repeat("x", 20<<10)}}, 431)
	a.post("/v1/chek", "{}", 404)
	a.do("GET /v1/check", "", nil, 405, "Allow: POST")
	a.post("/healthz", "", 405, "Allow: GET, HEAD")
	a.post("/v1/limits", `{"attributes": {"ip": "203.0.113.7"}}`, 200, `"remaining":2`)
}

func TestAdministration(t *testing.T) {
	a := start(t)
	const check, plan = `{"attributes": {"tenant": "acme"}}`, `{"limit": "plan", "attributes": {"tenant": "acme"}`
	a.post("/v1/check", check, 200)
	a.post("/v1/admin/bucket/get", plan+`}`, 200, `"owner":"a","rate":"1/day"`, `"remaining":0,"used":1`, `"credits":[],"override":null,"stale":false`)
	a.post("/v1/admin/bucket/reset", plan+`}`, 200, `"remaining":1,"used":0`)
	a.post("/v1/admin/bucket/get", `{"limit": "plan"}`, 400, "tenant")
	a.post("/v1/admin/bucket/get", `{"limit": "plam"}`, 400, `"field":"limit"`)

	const grant = plan + `, "id": 1042, "units": 5, "expires_at": "2100-01-01T01:00:00+01:00"}`
	a.post("/v1/admin/bucket/grant", grant, 200, `"applied":true`, `"remaining":5,"expires_at":"2100-01-01T00:00:00Z"`)
	a.post("/v1/admin/bucket/grant", grant, 200, `"applied":false`, `"remaining":6`)
	a.post("/v1/admin/bucket/grant", plan+`, "units": 5}`, 400, `"field":"id"`)
	a.post("/v1/admin/bucket/grant", plan+`, "id": "x", "units": 5, "expires_at": "9999-12-31T00:00:00Z"}`, 400, `"field":"expires_at"`)

	for fields, field := range map[string]string{
		``: "rate", `, "rate": "quick"`: "rate", `, "rate": "5/month"`: "rate", `, "burst": 0`: "burst", `, "max": 3`: "max",
		`, "starts_on": 32`: "starts_on", `, "starts_on": 15`: "starts_on", `, "block": true, "expires_at": "2001-01-01T00:00:00Z"`: "expires_at",
	} {
		a.post("/v1/admin/override/set", plan+fields+`}`, 400, `"field":"`+field+`"`)
	}
	a.post("/v1/admin/override/set", `{"limit": "streams", "attributes": {"key": "k"}, "max": 10001}`, 400, `"field":"max"`, "10000")
	var set struct{ Subject string }
	if err := json.Unmarshal([]byte(a.post("/v1/admin/override/set", plan+`, "block": true, "note": "fraud"}`, 200)), &set); err != nil {
		t.Fatal(err)
	}
	a.post("/v1/check", check, 402, `"reason":"too_large"`)
	a.post("/v1/admin/override/list", "", 200, set.Subject, `"block":true,"expires_at":null,"note":"fraud"`)
	a.post("/v1/admin/override/list", `{"limit": "login"}`, 200, `"overrides":[]`)
	a.post("/v1/admin/override/delete", `{"limit": "plan", "subject": "`+set.Subject+`"}`, 200)
	a.post("/v1/admin/override/delete", plan+`}`, 404)
	a.post("/v1/check", check, 200)
}

func TestWebPagesCannotAdminister(t *testing.T) {
	a := start(t)
	const check, plan = `{"attributes": {"tenant": "acme"}}`, `{"limit": "plan", "attributes": {"tenant": "acme"}}`
	a.post("/v1/check", check, 200)
	for _, route := range []string{"bucket/get", "bucket/reset", "bucket/grant", "override/set", "override/list", "override/delete"} {
		for _, header := range []http.Header{{"Origin": {"https://example.com"}}, {"origin": {"null"}}, {"Sec-Fetch-Site": {"same-origin"}}} {
			a.do("POST /v1/admin/"+route, plan, header, 403)
		}
		a.do("GET /v1/admin/"+route, "", nil, 405)
	}
	a.post("/v1/check", check, 402)
}

func TestANodeThatIsStarting(t *testing.T) {
	a := launch(t, "a", "b", "c")
	a.do("GET /healthz", "", nil, 200)
	a.do("GET /readyz", "", nil, 503)
	a.post("/v1/check", `{}`, 503, "Retry-After: 1")
}

func TestAWithdrawnNodeStillAnswers(t *testing.T) {
	a := start(t)
	a.do("HEAD /readyz", "", nil, 200)
	a.Withdraw()
	a.do("GET /readyz", "", nil, 503, "stopping")
	a.do("GET /healthz", "", nil, 200)
	a.post("/v1/check", `{"attributes": {"ip": "203.0.113.7"}}`, 200)
}
