package fromjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func namesAFault(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*bucket.InputError](err); !ok {
		t.Errorf("it would be a 500: %v", err)
	}
}

func isJSON(body []byte) bool { return json.Valid(bytes.TrimPrefix(body, []byte("\uFEFF"))) }

// FuzzDecodeMessage holds the routes off the hot path to protojson, where both read a body.
func FuzzDecodeMessage(f *testing.F) {
	f.Add([]byte(`{"limit": "a", "attributes": {"k": "\u00e9"}, "units": 5e1, "id": 7, "expires_at": "2030-01-31T18:00:00.5+01:00"}`))
	f.Add([]byte(`{"rate": "1/s", "burst": 3, "starts_on": 31, "block": true, "expires_at": null}`))
	f.Add([]byte(`{"revision": 7}`))
	f.Add([]byte(`{"rules": [{"check_rate": 1.5e1, "allowed": 3}], "nodes": null}`))
	f.Add([]byte(`{"reservation": "r", "units": {"tokens": -1}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, got := range []proto.Message{
			new(varcov1.GrantRequest), new(varcov1.SetOverrideRequest), new(varcov1.DeleteOverrideRequest), new(varcov1.SettleRequest), new(varcov1.ExtendRequest),
			new(varcov1.GetPolicyRequest), new(varcov1.TrafficResponse),
		} {
			want := got.ProtoReflect().New().Interface()
			switch err := Message(body, got); {
			case err != nil:
				namesAFault(t, err)
			case !isJSON(body):
				t.Errorf("read %v from what is not JSON", got)
			case protojson.Unmarshal(body, want) == nil && !proto.Equal(got, want):
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add([]byte(`{"checks": [{"attributes": {"a": "\n"}, "rates": {"l": "1/s"}}, {}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		c := &call.Call{Op: call.Batch}
		if err := Call(body, c); err != nil {
			namesAFault(t, err)
			return
		}
		var want struct{ Checks []json.RawMessage }
		if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &want); err != nil || len(want.Checks) != len(c.Checks) {
			t.Errorf("got %d checks, want %d; %v", len(c.Checks), len(want.Checks), err)
		}
	})
}
