package grpcapi

import (
	"cmp"
	"maps"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func marshal(t testing.TB, m proto.Message) []byte {
	t.Helper()
	b, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// full fails if m leaves a field out, so that one added to limiter.proto must
// be added to the decoder or the encoder too.
func full[M proto.Message](t testing.TB, m M) M {
	t.Helper()
	fields := m.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if !m.ProtoReflect().Has(fields.Get(i)) {
			t.Fatalf("the test leaves out %s", fields.Get(i).FullName())
		}
	}
	return m
}

func TestDecodeEveryField(t *testing.T) {
	long := strings.Repeat("è", 200)
	attributes, units, rates := map[string]string{"path": long}, map[string]int64{"tokens": 1200}, map[string]string{"hook": "10/s"}
	in := full(t, &varcov1.Incoming{
		Peer: []byte("203.0.113.7:80"), Method: []byte("GET"), Path: []byte("/\xff"), Host: []byte("shop"),
		Headers: []*varcov1.Header{full(t, &varcov1.Header{Name: []byte("x-key"), Value: []byte("\xfe")})},
	})
	check := full(t, &varcov1.CheckRequest{Attributes: attributes, Cost: new(int64(0)), Units: units, Rates: rates, Incoming: in, WaitMs: 250})
	for op, request := range map[call.Op]proto.Message{
		call.Check:   check,
		call.Batch:   full(t, &varcov1.CheckBatchRequest{Checks: []*varcov1.CheckRequest{check}}),
		call.Charge:  full(t, &varcov1.ChargeRequest{Attributes: attributes, Cost: check.Cost, Units: units, Rates: rates, Incoming: in, Id: "refund-1"}),
		call.Reserve: full(t, &varcov1.ReserveRequest{Attributes: attributes, Cost: check.Cost, Units: units, Rates: rates, TtlMs: new(int64(1500)), Incoming: in, WaitMs: 250}),
	} {
		c := &call.Call{Op: op, In: marshal(t, request)}
		if err := decodeCall(c, false); err != nil {
			t.Fatal(err)
		}
		if r := c.Incoming[0]; r.Peer.String() != "203.0.113.7" || r.Method != "GET" || r.Path != "/\xff" || r.Host != "shop" ||
			len(r.Headers) != 1 || r.Headers[0].Name != "x-key" || r.Headers[0].Value != "\xfe" {
			t.Errorf("%T: got %+v", request, r)
		}
		got := c.Checks[0]
		if got.Cost != 0 || got.Attributes[0] != (bucket.Attribute{Name: "path", Value: long}) ||
			got.Units[0] != (bucket.Amount{Unit: "tokens", Units: 1200}) ||
			got.Rates[0] != (bucket.CallerRate{Limit: "hook", Rate: bucket.Rate{Count: 10, Period: time.Second}}) ||
			(op == call.Charge) != (got.ChargeID == "refund-1") ||
			(op == call.Charge) == (got.Wait == 250*time.Millisecond) ||
			op == call.Reserve && c.TTL != 1500*time.Millisecond {
			t.Errorf("%T: got %+v for %v", request, got, c.TTL)
		}
	}
}

func TestBadRequestsNameTheirField(t *testing.T) {
	batch := func(checks ...*varcov1.CheckRequest) []byte {
		return marshal(t, &varcov1.CheckBatchRequest{Checks: checks})
	}
	for _, tc := range []struct {
		op   call.Op
		in   []byte
		want string
	}{
		{call.Check, marshal(t, &varcov1.CheckRequest{Cost: new(int64(-1))}), "cost: must not be negative"},
		{call.Check, marshal(t, &varcov1.ReserveRequest{TtlMs: new(int64(1))}), "request: has an unknown field, number 5"},
		{call.Check, marshal(t, &varcov1.ChargeRequest{Id: "a"}), "request: has an unknown field, number 7"},
		{call.Charge, []byte{0x3a, 0x01, 0xff}, "id: has a string that is not UTF-8"},
		{call.Check, marshal(t, &varcov1.CheckRequest{WaitMs: 300_001}), "wait_ms: must be from 0 to 300000"},
		{call.Limits, marshal(t, &varcov1.CheckRequest{WaitMs: 1}), "request: has an unknown field, number 8"},
		{call.Reserve, marshal(t, &varcov1.ReserveRequest{WaitMs: -1}), "wait_ms: must be from 0 to 300000"},
		{call.Reserve, marshal(t, &varcov1.ReserveRequest{TtlMs: new(int64(0))}), "ttl_ms: must be from 1"},
		{call.Check, []byte{0x0a, 0x05, 0x0a}, "request: is not valid protobuf"},
		{call.Check, []byte{0x0a, 0x03, 0x0a, 0x01, 0xff}, "attributes: has a string that is not UTF-8"},
		{call.Check, make([]byte, call.MaxBytes+1), "request: may have at most 1048576 bytes"},
		{call.Check, marshal(t, &varcov1.CheckRequest{Incoming: &varcov1.Incoming{Headers: make([]*varcov1.Header, 1001)}}), "incoming.headers: may have at most 1000"},
		{call.Batch, batch(nil, &varcov1.CheckRequest{Units: map[string]int64{"t": 1 << 62}}), "checks[1].units.t: is out of range"},
		{call.Batch, batch(make([]*varcov1.CheckRequest, 1001)...), "checks[1000]: a batch may have at most 1000"},
	} {
		if err := decodeCall(&call.Call{Op: tc.op, In: tc.in}, false); err == nil || !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("got %v, want %s", err, tc.want)
		}
	}
}

// FuzzDecodeStream holds the decoder to the generated one.
func FuzzDecodeStream(f *testing.F) {
	f.Add(marshal(f, &varcov1.CheckStreamRequest{Id: 1 << 63, Checks: []*varcov1.CheckRequest{
		{Attributes: map[string]string{"ip": "203.0.113.7", "": ""}, Cost: new(int64(300)), Units: map[string]int64{"t": 5}}, {},
	}}))
	f.Add(protowire.AppendVarint([]byte{0x90, 0x00}, 7)) // a tag longer than it need be
	f.Fuzz(func(t *testing.T, in []byte) {
		c := &call.Call{Op: call.Batch, In: in}
		err := decodeCall(c, true)
		var want varcov1.CheckStreamRequest
		valid := proto.Unmarshal(in, &want) == nil
		if id := streamID(in); valid && id != want.Id {
			t.Fatalf("id %d, want %d", id, want.Id)
		}
		if err != nil {
			return
		}
		if !valid || len(c.Checks) != len(want.Checks) {
			t.Fatalf("accepted %d checks of %v (valid: %v)", len(c.Checks), &want, valid)
		}
		for i, got := range c.Checks {
			attributes, units, cost := map[string]string{}, map[string]int64{}, int64(1)
			for _, a := range got.Attributes {
				attributes[a.Name] = a.Value
			}
			for _, a := range got.Units {
				units[a.Unit] = int64(a.Units)
			}
			if want.Checks[i].Cost != nil {
				cost = *want.Checks[i].Cost
			}
			if !maps.Equal(attributes, want.Checks[i].Attributes) || !maps.Equal(units, want.Checks[i].Units) || int64(got.Cost) != cost {
				t.Fatalf("got %+v, want %v", got, want.Checks[i])
			}
		}
	})
}

func TestEncodeEveryField(t *testing.T) {
	// The details cross the sizes at which a length takes another byte.
	for _, size := range []int{1, 60, 70, 80, 20_000} {
		limit := &bucket.Limit{Name: "tpm", Unit: "tokens", Currency: "USD", Shadow: true, Hidden: true}
		d := bucket.Decision{
			Allowed: true, Status: 402, Reason: bucket.TooLarge, Subreason: bucket.Spent, Detail: strings.Repeat("x", size), Degraded: true,
			RetryAfter: 105*time.Millisecond + 1, Delay: 1, Waited: time.Second, Reservation: "r", UnknownUnits: []string{"token"},
			Limits: []bucket.Outcome{{
				Rule: &bucket.Rule{Limit: limit, Variant: "vip", Unlimited: true}, Allowed: true, Capacity: bucket.MaxUnits, Amount: 7,
				Standing: bucket.Standing{Remaining: 3, Reset: time.Second, Next: time.Millisecond},
			}},
		}
		want := &varcov1.Decision{
			Allowed: true, Status: 402, Reason: "too_large", Subreason: "spent", Detail: d.Detail, Degraded: true, RetryAfterMs: 106, DelayMs: 1, WaitedMs: 1000, Reservation: "r",
			UnknownUnits: d.UnknownUnits,
			Limits: []*varcov1.Limit{{
				Name: "tpm", Allowed: true, Limit: int64(bucket.MaxUnits), Remaining: 3, ResetMs: 1000,
				Variant: "vip", Unit: "tokens", Shadow: true, Hidden: true, Unlimited: true, Currency: "USD", Amount: 7,
			}},
		}
		left := proto.CloneOf(want.Limits[0])
		left.NextMs = 1
		// Only a check with an Incoming gets headers, and only a denial has any here.
		denied, told := d, proto.CloneOf(want)
		denied.Allowed, denied.Reason, told.Reason = false, bucket.Exhausted, "exhausted"
		told.Headers = []*varcov1.Header{{Name: []byte("Retry-After"), Value: []byte("1")}}
		full(t, told).Allowed = false
		for op, want := range map[call.Op]proto.Message{
			call.Check:  want,
			call.Batch:  full(t, &varcov1.CheckBatchResponse{Decisions: []*varcov1.Decision{want, told}}),
			call.Limits: full(t, &varcov1.LimitsResponse{Allowed: true, Degraded: true, Limits: []*varcov1.Limit{full(t, left)}, UnknownUnits: d.UnknownUnits}),
		} {
			c := &call.Call{Op: op, Decisions: []bucket.Decision{d, denied}}
			if op == call.Batch {
				c.Incoming = []call.Incoming{{Check: 1}}
			}
			encodeAnswer(c)
			got := want.ProtoReflect().New().Interface()
			if err := proto.Unmarshal(c.Out, got); err != nil || !proto.Equal(got, want) {
				t.Errorf("%T with %d bytes of detail: %v\n got %.300v", want, size, err, got)
			}
		}
	}
}

// hundred returns a call that has a batch of a hundred in In, and their decisions.
func hundred(t testing.TB) *call.Call {
	var request varcov1.CheckBatchRequest
	c := &call.Call{Op: call.Batch}
	for range 100 {
		request.Checks = append(request.Checks, &varcov1.CheckRequest{Attributes: map[string]string{"ip": "203.0.113.7", "path": "/login"}})
		c.Decisions = append(c.Decisions, bucket.Decision{Allowed: true, Status: 200, Limits: []bucket.Outcome{{
			Rule: &bucket.Rule{Limit: &bucket.Limit{Name: "login"}}, Allowed: true, Capacity: 5, Standing: bucket.Standing{Remaining: 4, Reset: time.Minute},
		}}})
	}
	c.In = marshal(t, &request)
	return c
}

// roundTrip returns all that this package does for a batch of a hundred.
func roundTrip(t testing.TB) func() {
	c := hundred(t)
	return func() {
		c.Checks = c.Checks[:0]
		if err := decodeCall(c, false); err != nil {
			t.Fatal(err)
		}
		encodeAnswer(c)
	}
}

func TestABatchAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(20, roundTrip(t)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// The generated code is spared the conversion to and from the node's types, so the real gap is wider.
func BenchmarkDecodeAndEncode100(b *testing.B) {
	b.Run("by hand", func(b *testing.B) {
		run := roundTrip(b)
		b.ReportAllocs()
		for b.Loop() {
			run()
		}
	})
	b.Run("generated", func(b *testing.B) {
		c, answer := hundred(b), new(varcov1.CheckBatchResponse)
		encodeAnswer(c)
		err := answer.UnmarshalVT(c.Out)
		b.ReportAllocs()
		for b.Loop() {
			_, encoding := answer.MarshalToSizedBufferVT(c.Out)
			err = cmp.Or(err, encoding, new(varcov1.CheckBatchRequest).UnmarshalVT(c.In))
		}
		if err != nil {
			b.Fatal(err)
		}
	})
}
