package fromjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func attributes(pairs ...string) (list []bucket.Attribute) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, bucket.Attribute{Name: pairs[i], Value: pairs[i+1]})
	}
	return list
}

var goodChecks = []struct {
	op   call.Op
	body string
	want bucket.Check
}{
	{call.Check, `{}`, bucket.Check{Cost: 1}},
	{call.Check, "\uFEFF {\r\n\t\"cost\" : 0 }\r\n", bucket.Check{}},
	{call.Check, `{"attributes":null,"units":null,"rates":null}`, bucket.Check{Cost: 1}},
	{call.Check, `{"attributes":{"a":12,"b":-1.50,"c":true,"d":false,"e":""}}`,
		bucket.Check{Cost: 1, Attributes: attributes("a", "12", "b", "-1.50", "c", "true", "d", "false", "e", "")}},
	{call.Check, `{"\u0061ttributes":{"p\/":"\"\\\b\f\n\r\t è\u00e8\ud83d\ude00","half":"\ud83dx\ude00"}}`,
		bucket.Check{Cost: 1, Attributes: attributes("p/", "\"\\\b\f\n\r\t èè😀", "half", "\uFFFDx\uFFFD")}},
	{call.Check, `{"cost":3.0,"units":{"a":1e3,"b":120E-1,"c":-0.0,"d":999999999999999}}`, bucket.Check{Cost: 3, Units: []bucket.Amount{
		{Unit: "a", Units: 1000}, {Unit: "b", Units: 12}, {Unit: "c"}, {Unit: "d", Units: bucket.MaxUnits},
	}}},
	{call.Check, `{"rates":{"hook":"10/s"}}`, bucket.Check{Cost: 1, Rates: []bucket.CallerRate{{Limit: "hook", Rate: bucket.Rate{Count: 10, Period: time.Second}}}}},
	{call.Charge, `{}`, bucket.Check{Cost: 1}},
	{call.Charge, `{"units":{"t":-5}}`, bucket.Check{Units: []bucket.Amount{{Unit: "t", Units: -5}}}},
	{call.Charge, `{"cost":-2,"units":{"t":5}}`, bucket.Check{Cost: -2, Units: []bucket.Amount{{Unit: "t", Units: 5}}}},
}

func TestDecodeCheck(t *testing.T) {
	for _, tc := range goodChecks {
		c := &call.Call{Op: tc.op}
		if err := Call([]byte(tc.body), c); err != nil {
			t.Errorf("%s: %v", tc.body, err)
		} else if !reflect.DeepEqual(c.Checks[0], tc.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", tc.body, c.Checks[0], tc.want)
		}
	}
}

func repeat(format string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, ",")
}

var badChecks = []struct {
	op         call.Op
	body, want string
}{
	{call.Check, ``, "body: malformed JSON: it ends"},
	{call.Check, `[]`, "body: must be an object, not a list"},
	{call.Check, `null`, "body: must be an object, not null"},
	{call.Check, `ip=1.2.3.4`, "body: malformed JSON at byte 1"},
	{call.Check, `{} {}`, "body: malformed JSON at byte 4"},
	{call.Check, "{}\x00", "body: malformed JSON at byte 3"},
	{call.Check, `{"cost":1,}`, "body: malformed JSON at byte 11"},
	{call.Check, `{"cost":01}`, "body: malformed JSON at byte 10"},
	{call.Check, `{"Cost":1}`, "Cost: unknown field"},
	{call.Check, `{"":1}`, `"": unknown field`},
	{call.Check, `{"ttl_ms":1}`, "ttl_ms: unknown field"},
	{call.Check, `{"cost":1,"cost":1}`, "cost: is given twice"},
	{call.Check, `{"cost":"1"}`, "cost: must be a whole number, not a string"},
	{call.Check, `{"cost":null}`, "cost: must be a whole number, not null"},
	{call.Check, `{"cost":1.}`, "cost: malformed JSON"},
	{call.Check, `{"cost":1.5}`, "cost: must be a whole number"},
	{call.Check, `{"cost":1.0000000000000000001}`, "cost: must be a whole number"},
	{call.Check, `{"cost":1e-999999}`, "cost: must be a whole number"},
	{call.Check, `{"cost":-1}`, "cost: must not be negative"},
	{call.Check, `{"cost":1000000000000000}`, "cost: is out of range"},
	{call.Check, `{"cost":18446744073709551617}`, "cost: is out of range"},
	{call.Check, `{"cost":1e999}`, "cost: is out of range"},
	{call.Charge, `{"cost":-9223372036854775808}`, "cost: is out of range"},
	{call.Check, `{"units":{"tokens":-1}}`, "units.tokens: must not be negative"},
	{call.Check, `{"attributes":[]}`, "attributes: must be an object, not a list"},
	{call.Check, `{"attributes":{"u":null}}`, "attributes.u: must be a string, number or boolean, not null"},
	{call.Check, `{"attributes":{"u":{}}}`, "attributes.u: must be a string, number or boolean, not an object"},
	{call.Check, `{"attributes":{"u":"\x"}}`, "attributes.u: malformed JSON"},
	{call.Check, `{"attributes":{"u":"\u+123"}}`, "attributes.u: malformed JSON"},
	{call.Check, "{\"attributes\":{\"u\":\"a\nb\"}}", "attributes.u: malformed JSON"},
	{call.Check, "{\"attributes\":{\"u\":\"\xff\"}}", "attributes.u: malformed JSON"},
	{call.Check, `{"attributes":{` + repeat(`"a#":1`, 65) + `}}`, "attributes.a64: one too many"},
	{call.Check, `{"rates":{"hook":"fast"}}`, "rates.hook: "},
	{call.Check, `{"rates":{"hook":"1/s","hook":"2/s"}}`, "rates.hook: is given twice"},
	{call.Check, `{"id":"a"}`, "id: unknown field"},
	{call.Reserve, `{"id":"a"}`, "id: unknown field"},
	{call.Charge, `{"id":""}`, "id: must not be empty"},
	{call.Charge, `{"id":"a","id":"b"}`, "id: is given twice"},
	{call.Charge, `{"ttl_ms":1}`, "ttl_ms: unknown field: the fields here are attributes, cost, units, rates, incoming, id"},
	{call.Reserve, `{"ttl_ms":0}`, "ttl_ms: must be from 1 to 86400000"},
	{call.Reserve, `{"ttl_ms":9223372036854775807}`, "ttl_ms: must be from 1"},
	{call.Batch, `{}`, "checks: is required"},
	{call.Batch, `{"checks":[],"checks":[]}`, "checks: is given twice"},
	{call.Batch, `{"checks":[{},{"units":{"t":0.5}}]}`, "checks[1].units.t: must be a whole number"},
	{call.Batch, `{"checks":[` + repeat(`{}`, 1001) + `]}`, "checks[1000]: a batch may have at most 1000"},
}

func TestBadChecksNameTheirField(t *testing.T) {
	for _, tc := range badChecks {
		if err := Call([]byte(tc.body), &call.Call{Op: tc.op}); err == nil || !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("%.60s:\n got %v\nwant %s", tc.body, err, tc.want)
		}
	}
}

func TestBadMessagesNameTheirField(t *testing.T) {
	for body, want := range map[string]string{
		`{"limit":"a","limit":"b"}`:        "limit: is given twice",
		`{"attributes":{"a":1,"a":2}}`:     "attributes.a: is given twice",
		`{"startsOn":1}`:                   "startsOn: unknown field: the fields here are limit, attributes, rate",
		`{"starts_on":4294967297}`:         "starts_on: is out of range",
		`{"block":"yes"}`:                  "block: must be true or false",
		`{"expires_at":"2030-01-31 18:0"}`: "expires_at: must be an RFC 3339 time",
	} {
		if err := Message([]byte(body), &varcov1.SetOverrideRequest{}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", body, err, want)
		}
	}
}

// FuzzDecodeCheck holds the scanner to encoding/json: it may refuse more, but it
// calls no valid JSON malformed, and reads what it accepts in the same way.
func FuzzDecodeCheck(f *testing.F) {
	for _, tc := range goodChecks {
		f.Add([]byte(tc.body))
	}
	for _, tc := range badChecks {
		if tc.op != call.Batch {
			f.Add([]byte(tc.body))
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c := &call.Call{Op: call.Charge}
		err := Call(body, c)
		body = bytes.TrimPrefix(body, []byte("\uFEFF"))
		valid := json.Valid(body) && utf8.Valid(body)
		if err != nil {
			if valid && strings.HasPrefix(err.(*bucket.InputError).Problem, "malformed") { //nolint:errorlint // it must be nothing else
				t.Fatalf("valid JSON: %v", err)
			}
			return
		}
		var want struct {
			Attributes map[string]any
			Cost       json.Number
			Units      map[string]json.Number
		}
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil || !valid {
			t.Fatalf("accepted what encoding/json does not: %v", err)
		}
		got, texts, units := c.Checks[0], map[string]string{}, map[string]bucket.Units{}
		for _, a := range got.Attributes {
			texts[a.Name] = a.Value
		}
		for _, a := range got.Units {
			units[a.Unit] = a.Units
		}
		equal := func(n bucket.Units, text json.Number) bool {
			exact, ok := new(big.Rat).SetString(text.String())
			return !ok && n == 0 || ok && exact.Cmp(big.NewRat(int64(n), 1)) == 0
		}
		same := len(texts) == len(want.Attributes) && len(units) == len(want.Units) && (want.Cost == "" || equal(got.Cost, want.Cost))
		for name, value := range want.Attributes {
			same = same && texts[name] == fmt.Sprint(value)
		}
		for unit, n := range want.Units {
			same = same && equal(units[unit], n)
		}
		if !same {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

// No request has all these kinds of field, so answers stand in for them.
func TestMessageReadsWhatTheAPIWrites(t *testing.T) {
	for _, want := range []proto.Message{
		&varcov1.GetPolicyResponse{Source: []byte("limits: []\n# è"), Revision: &varcov1.Revision{Number: 7, AppliedAt: timestamppb.New(time.Unix(1e9, 5))}},
		&varcov1.TrafficResponse{Rules: []*varcov1.RuleTraffic{{CheckRate: 0.125, Allowed: 3}, {Limit: "b"}}},
		&varcov1.StatusResponse{Problems: []string{"one", "two"}, Unowned: -1},
	} {
		got := want.ProtoReflect().New().Interface()
		if err := Message(apijson.AppendMessage(nil, want), got); err != nil || !proto.Equal(got, want) {
			t.Errorf("got %v, want %v: %v", got, want, err)
		}
	}
	for body, want := range map[string]string{
		`{"rules":[{},{"allowed":-1}]}`:    "rules[1].allowed: must not be negative",
		`{"rules":[{"check_rate":1e999}]}`: "rules[0].check_rate: is out of range",
		`{"rules":{}}`:                     "rules: must be a list, not an object",
	} {
		if err := Message([]byte(body), new(varcov1.TrafficResponse)); err == nil || err.Error() != want {
			t.Errorf("%s:\n got %v\nwant %s", body, err, want)
		}
	}
}

func BenchmarkDecodeCheck(b *testing.B) {
	body := []byte(`{"attributes": {"ip": "203.0.113.7", "method": "POST", "path": "/login"}, "cost": 1}`)
	c := new(call.Call)
	for name, decode := range map[string]func() error{
		"by hand": func() error {
			c.Checks = c.Checks[:0]
			return Call(body, c)
		},
		"encoding/json": func() error { return json.Unmarshal(body, new(varcov1.CheckRequest)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := decode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
