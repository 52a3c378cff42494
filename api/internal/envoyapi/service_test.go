package envoyapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// No limit here refills by a unit while a test runs.
const handWritten = `
limits:
  - {name: login, match: {domain: shop, method: POST, path: /login}, per: ip, rate: 2/day, message: "Più \"piano\"."}
  - {name: office, match: {domain: net, ip: 10.0.0.0/8}, per: ip, rate: 5/day}
  - {name: north, match: {country: NO}, rate: 6/day}
  - {name: tenant, per: tenant, rate: 3/day, status: 402}
  - {name: user, per: [tenant, user], rate: 1/day}
  - {name: secret, per: card, rate: 1/day, hidden: true}
  - {name: trial, per: card, match: {trial: "*"}, rate: 1/day, shadow: true}
  - {name: hook, per: hook, rate: 9/day, caller_rate: true}
  - {name: heavy, per: heavy, rate: 999999999999999/day, cost: 1000}
  - {name: odd, per: odd, rate: 1/90m, burst: 3}
  - {name: plan, per: plan, rate: 4/month, algorithm: fixed_window}
  - {name: slots, per: slots, algorithm: concurrency, max: 2}
  - {name: log, per: log, rate: 1/day, algorithm: sliding_log, caller_rate: true}
`

func TestEntriesAreAttributes(t *testing.T) {
	start(t, handWritten).expect(`
		# In any order, beside others, normalised, and with remote_address as ip.
		shop: remote_address=192.0.2.1 method=POST path=/login?a -> OK: OK 1 of 2/DAY
		shop: path=//login x=y method=post remote_address=192.0.2.1 -> OK: OK 0 of 2/DAY
		blog: remote_address=192.0.2.1 method=POST path=/login domain=shop -> OK: OK 0
		net: remote_address=10.1.2.3; remote_address=192.0.2.1; ip=10.1.2.3 remote_address=192.0.2.1 -> OK: OK 4 of 5/DAY; OK 0; OK 3 of 5/DAY
		net: remote_address=198.51.100.9 -> OK: OK 5 of 6/DAY
		# Of a repeated key the first counts, and an empty value is a missing one.
		x: hook=a hook=b; hook=a; hook= -> OK: OK 8 of 9/DAY; OK 7 of 9/DAY; OK 0
		# Within a descriptor a denial takes nothing; across descriptors it does.
		x: tenant=t user=a -> OK: OK 0 of 1/DAY
		x: tenant=t user=a -> OVER: OVER 0 of 1/DAY
		x: tenant=t; tenant=t user=a -> OVER: OK 1 of 3/DAY; OVER 0 of 1/DAY
		# No hits ask whether one would pass.
		x: tenant=t +0 -> OK: OK 1 of 3/DAY
		x: tenant=t -> OK: OK 0 of 3/DAY
		x: tenant=t +0 -> OVER: OVER 0 of 3/DAY
		x: tenant=t +2; tenant=t -2 -> OK: OK 0 of 3/DAY; OK 2 of 3/DAY
		# An override is for the limits with caller_rate alone.
		x: hook=c 4/HOUR; tenant=u 99/HOUR -> OK: OK 3 of 4/HOUR; OK 2 of 3/DAY
		# Figures saturate, and too many hits are a denial.
		x: heavy=a +0 -> OK: OK 4294967295 of 4294967295/DAY
		x: tenant=v heavy=a +18446744073709551615 -> OVER: OVER 3 of 3/DAY
		x: odd=a; plan=a; slots=a -> OK: OK 2 of 3/MINUTE/270; OK 3 of 4/MONTH; OK 2 of 2/UNKNOWN
	`)
}

func TestTheEndUserGetsHeadersAndABody(t *testing.T) {
	g := start(t, handWritten)
	const login = "shop: remote_address=192.0.2.1 method=POST path=/login"
	allowed := g.expect(login + "; tenant=a; tenant=b +2 -> OK: OK 1 of 2/DAY; OK 2 of 3/DAY; OK 1 of 3/DAY")
	want := map[string]string{
		"ratelimit-policy": `"login";q=2;w=86400, "tenant";q=3;w=86400`,
		"ratelimit":        `"login";r=1;t=43200, "tenant";r=1;t=28800`,
	}
	if got := headers(allowed); !maps.Equal(got, want) || allowed.RawBody != nil {
		t.Errorf("got %v and %q, want %v and no body", got, allowed.RawBody, want)
	}
	if s := allowed.Statuses[0]; s.CurrentLimit.Name != "login" || s.DurationUntilReset.Seconds != 43200 || s.DurationUntilReset.Nanos != 0 {
		t.Errorf("got %v", s)
	}

	denied := g.expect(login + " +2; tenant=b +2 -> OVER: OVER 1 of 2/DAY; OVER 1 of 3/DAY")
	got := headers(denied)
	if names := slices.Sorted(maps.Keys(got)); strings.Join(names, " ") != "content-type ratelimit ratelimit-policy retry-after" ||
		got["content-type"] != "application/problem+json" || !strings.HasPrefix(got["retry-after"], "43") {
		t.Errorf("got %v", got)
	}
	var problem struct {
		Status   int
		Detail   string
		Violated []string `json:"violated-policies"`
	}
	if err := json.Unmarshal(denied.RawBody, &problem); err != nil || problem.Status != 429 || problem.Detail != `Più "piano".` ||
		!slices.Equal(problem.Violated, []string{"login", "tenant"}) {
		t.Errorf("got %s: %v", denied.RawBody, err)
	}

	if never := g.expect("x: tenant=c +4 -> OVER: OVER 3 of 3/DAY"); headers(never)["retry-after"] != "" || !bytes.Contains(never.RawBody, []byte(`"status":429`)) {
		t.Errorf("what never fits has no retry time, and the status that Envoy sends: got %v", never)
	}
}

func TestAHiddenLimitNeverShows(t *testing.T) {
	g := start(t, handWritten)
	for _, line := range []string{
		"x: card=1 -> OK: OK 0",
		"x: card=1 -> OVER: OVER 0",
		"x: card=1 tenant=a -> OVER: OVER 3 of 3/DAY",
		"x: card=1 trial=1 -> OVER: OVER 0",
		"x: card=1 -1 -> OK: OK 0",
	} {
		r := g.expect(line)
		if s := r.Statuses[0]; strings.Contains(prototext.Format(r), "secret") || s.CurrentLimit == nil && s.DurationUntilReset != nil {
			t.Errorf("%s: got %v", line, r)
		}
	}
}

func TestNoValueOfAnEndUsersFailsTheCall(t *testing.T) {
	g := start(t, handWritten)
	long := strings.Repeat("v", 30_000)
	g.expect("x: hook=" + long + "1" + long + "; hook=" + long + "1" + long + "; hook=" + long + "2" + long +
		" -> OK: OK 8 of 9/DAY; OK 7 of 9/DAY; OK 8 of 9/DAY")
	g.expect("shop: ip=192.0.2.1 method=POST path=" + strings.Repeat("/.", 30_000) + "/login -> OK: OK 1 of 2/DAY")
	g.expect("x: " + long + "=1 =2 hook=a 5/DAY; +1 -> OK: OK 4 of 5/DAY; OK 0")

	// Envoy sends what Go's generated code would not: bytes that are not UTF-8, and new fields.
	wire := bytes.Replace(must(proto.Marshal(request("x: hook=QQ"))), []byte("QQ"), []byte("\xff\xfe"), 1)
	wire = protowire.AppendFixed64(protowire.AppendTag(wire, 99, protowire.Fixed64Type), 1)
	raw := new(emptypb.Empty)
	raw.ProtoReflect().SetUnknown(wire)
	var r rls.RateLimitResponse
	if err := g.conn.Invoke(t.Context(), rls.RateLimitService_ShouldRateLimit_FullMethodName, raw, &r); err != nil || summary(&r) != "OK: OK 8 of 9/DAY" {
		t.Errorf("got %v: %v", summary(&r), err)
	}
}

func TestAnInvalidRequestTakesNothing(t *testing.T) {
	g := start(t, handWritten)
	for text, want := range map[string]string{
		": hook=a":                     "domain: is required",
		"x:":                           "descriptors: needs at least one",
		"x: hook=a; k=v 1/UNKNOWN":     "descriptors[1].limit.unit: must be SECOND",
		"x: hook=a 1/DAY/0":            "descriptors[0].limit.unit_multiplier: must be from 1 to 366",
		"x: hook=a 1/YEAR/2":           "descriptors[0].limit.unit_multiplier: must be from 1 to 1",
		"x: hook=a; log=a 1000000/DAY": "descriptors[1].limit: a sliding_log keeps at most",

		"x: hook=a;" + strings.Repeat(" k=v", 25): "descriptors[1].entries: may have at most 24",
		"x:" + strings.Repeat(" hook=a;", 1001):   "descriptors: may have at most 1000",
	} {
		if _, err := g.ask(text); status.Code(err) != codes.InvalidArgument || !strings.HasPrefix(status.Convert(err).Message(), want) {
			t.Errorf("%.40s: got %v, want %s", text, err, want)
		}
	}
	g.expect("x: hook=a remote_address=198.51.100.9 " + strings.Join(strings.Split("abcdefghijklmnopqrstuv", ""), "=1 ") + "=1 -> OK: OK 5 of 6/DAY")
	g.expect("x: hook=a +0 -> OK: OK 8 of 9/DAY")
}

// ownerless cannot refund.
type ownerless struct{ *book }

func (ownerless) Charge(context.Context, *bucket.Check, *bucket.Decision) error {
	return node.ErrUnavailable
}

func TestALostRefundDoesNotLiftADenial(t *testing.T) {
	b := newBook(handWritten)
	s := b.service()
	s.Limiter.Node = ownerless{b}
	r, err := s.ShouldRateLimit(t.Context(), must(proto.Marshal(request("x: hook=a -1; tenant=a +4"))))
	if err != nil || summary(r) != "OVER: OK 0; OVER 3 of 3/DAY" {
		t.Errorf("got %v: %v", r, err)
	}
}

// stopping refunds, and then can decide nothing more.
type stopping struct{ *book }

func (stopping) CheckBatch(context.Context, []bucket.Check, []bucket.Decision) error {
	return node.ErrNotReady
}

// A proxy on the way may send a request that got UNAVAILABLE to another node.
func TestAFailureAfterARefundInvitesNoRetry(t *testing.T) {
	for text, want := range map[string]codes.Code{"x: hook=a -1; tenant=a +4": codes.Unknown, "x: tenant=a +4": codes.Unavailable} {
		b := newBook(handWritten)
		s := b.service()
		s.Limiter.Node = stopping{b}
		_, err := s.ShouldRateLimit(t.Context(), must(proto.Marshal(request(text))))
		if err == nil || call.Describe(err).Code != want {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

func FuzzShouldRateLimit(f *testing.F) {
	f.Add(must(proto.Marshal(request("shop*2: ip=::1 method=POST path=/login +3; hook=a 4/DAY/2 -1; card=1"))))
	s := newBook(handWritten).service()
	f.Fuzz(func(t *testing.T, wire []byte) {
		r, err := s.ShouldRateLimit(t.Context(), wire)
		var asked rls.RateLimitRequest
		if proto.Unmarshal(wire, &asked) != nil {
			return
		}
		if err != nil && strings.Contains(err.Error(), "not valid protobuf") || err == nil && len(r.Statuses) != len(asked.Descriptors) {
			t.Errorf("%v\ngot %v: %v", &asked, r, err)
		}
	})
}
