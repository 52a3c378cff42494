package op

import (
	"reflect"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
)

func TestAnOpTravelsWhole(t *testing.T) {
	sent := &Op{
		Request: Request{
			Kind: Block, Revision: 1, After: 2, Patience: 3, Hold: 4, Tentative: true, Ending: bucket.Denied, TTL: 5, Checks: 6, At: 26,
			Draws:  []Draw{{Key: bucket.Key{Limit: 7, Subject: bucket.Subject{Hi: 8, Lo: 9}}, Ref: bucket.RuleRef{Variant: 10, CallerRate: bucket.Rate{Count: 11, Period: 12}}, Need: 13, Cost: -14}},
			Credit: bucket.Credit{ID: 15, Left: 16, Expires: bucket.Never},
			Origin: &Origin{ID: 32, By: state.Actor{Name: "desk"}, Note: "why"},
			Span:   Span{Trace: [16]byte{0: 27, 15: 28}, ID: [8]byte{7: 29}},
		},
		Response: Response{Passed: true, Granted: 17, Verdicts: []bucket.Verdict{{
			Reason: bucket.TooLarge, Capacity: 18, Window: 19, Retry: 20, Delay: 21, Held: true, Contended: true, Watched: true,
			Before: bucket.Standing{Remaining: 22, Reset: 23, Next: 30}, After: bucket.Standing{Remaining: 24, Reset: 25, Next: 31},
		}}},
		Payload: []byte("payload"), Protocol: 2,
	}
	got := &Op{Protocol: 2}
	request, response := wire.Read(sent.AppendRequest(nil)), wire.Read(sent.AppendResponse(nil))
	got.ReadRequest(&request)
	got.ReadResponse(&response)
	if request.End() != nil || response.End() != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v", got)
	}

	sent.Protocol = 1
	response = wire.Read(sent.AppendResponse(nil))
	got.ReadResponse(&response)
	if response.End() != nil || got.Verdicts[0].After != (bucket.Standing{Remaining: 24, Reset: 25, Next: 25}) {
		t.Errorf("in protocol 1: %+v", got.Verdicts)
	}

	sent.Verdicts = nil
	response = wire.Read(sent.AppendResponse(nil))
	got.ReadResponse(&response)
	if response.End() == nil {
		t.Error("an answer with too few verdicts was accepted")
	}
}
