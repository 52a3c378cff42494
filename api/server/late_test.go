package server_test

import (
	"encoding/json"
	"testing"
	"time"
)

func TestALateSettlementSaysSo(t *testing.T) {
	a := start(t)
	var granted struct{ Reservation string }
	body := a.post("/v1/reserve", `{"attributes": {"key": "k"}, "units": {"tokens": 40}, "ttl_ms": 1000}`, 200)
	if err := json.Unmarshal([]byte(body), &granted); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Second) // It has then run out.
	a.post("/v1/settle", `{"reservation": "`+granted.Reservation+`", "units": {"tokens": 1}}`, 200, `"changed":false`, `"expired":true`)
}
