package server_test

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestAnIncomingRequestIsIdentifiedOverHTTP(t *testing.T) {
	a := start(t)
	const incoming = `{"incoming": {"peer": "203.0.113.7:4711", "method": "GET", "path": "/", "headers": [{"name": "X-Forwarded-For", "value": "198.51.100.1"}]}}`
	a.post("/v1/check", incoming, 200, `{"name":"RateLimit-Policy","value":"\"login\";q=2;`, `{"name":"X-RateLimit-Remaining","value":"1"}`)

	var answer struct {
		Decisions []struct {
			Allowed bool
			Headers []struct{ Name, Value string }
		}
	}
	body := a.post("/v1/check/batch", `{"checks": [{"attributes": {"ip": "203.0.113.7"}}, `+incoming+`]}`, 200)
	if err := json.Unmarshal([]byte(body), &answer); err != nil {
		t.Fatal(err)
	}
	if plain := answer.Decisions[0]; !plain.Allowed || plain.Headers != nil {
		t.Errorf("a check without an incoming got %+v", plain)
	}
	if third := answer.Decisions[1]; third.Allowed || third.Headers[0].Name != "Retry-After" {
		t.Errorf("the peer's third request got %+v", third)
	}
	a.post("/v1/check", `{"incoming": {"headers": [{"name": "a", "values": []}]}}`, 400, `"field":"incoming.headers[0].values"`)
	a.post("/v1/check", `{"incoming": {"path": "/a", "path": "/b"}}`, 400, `"field":"incoming.path"`)
	a.do("GET /v1/heartbeat", "", nil, 200, `"x-forwarded-for"`, `"stale":false`)
}

func TestBlocksOverHTTP(t *testing.T) {
	a := startUnder(t, "limits: [{name: hot, per: key, rate: 9000/day, allowance: 100}]")
	const check = `{"attributes": {"key": "k"}}`
	var answer struct {
		Blocks []struct {
			Checks int
			Token  string
			Error  struct{ Field string }
		}
	}
	body := a.post("/v1/blocks/take", `{"blocks": [{"check": `+check+`, "checks": 50}, {"check": `+check+`}]}`, 200, `"remaining":8950`)
	if err := json.Unmarshal([]byte(body), &answer); err != nil {
		t.Fatal(err)
	}
	if answer.Blocks[0].Checks != 50 || answer.Blocks[1].Error.Field != "want" {
		t.Fatalf("got %s", body)
	}
	a.post("/v1/blocks/return", fmt.Sprintf(`{"blocks": [{"token": %q, "used": 50}]}`, answer.Blocks[0].Token), 200)
	a.post("/v1/blocks/return", `{"blocks": [{"token": "made up"}]}`, 400, `"field":"blocks[0]`)
	a.post("/v1/blocks/take", `{"blocks": [{"checks": 1}]}`, 400, `"field":"blocks[0].check"`)
}
