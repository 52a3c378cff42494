package op

import (
	"bytes"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// FuzzOp expects whatever is read to travel on unchanged, and to need no more room than
// its bytes could fill.
func FuzzOp(f *testing.F) {
	for kind := range Traffic + 2 {
		o := &Op{Request: Request{Kind: kind, Hold: bucket.HoldID(kind % 2), Draws: []Draw{{Need: 1, Cost: -1}}}, Response: Response{Verdicts: make([]bucket.Verdict, 1)}}
		f.Add(o.AppendRequest(nil), o.AppendResponse(nil))
	}
	f.Fuzz(func(t *testing.T, request, response []byte) {
		var o, again Op
		for _, half := range []struct {
			data  []byte
			read  func(*Op, *wire.Reader)
			write func(*Op, []byte) []byte
		}{{request, (*Op).ReadRequest, (*Op).AppendRequest}, {response, (*Op).ReadResponse, (*Op).AppendResponse}} {
			r := wire.Read(half.data)
			half.read(&o, &r)
			if len(o.Draws) > len(request) || len(o.Verdicts) > len(response) {
				t.Fatalf("%d draws and %d verdicts", len(o.Draws), len(o.Verdicts))
			}
			if r.End() != nil {
				return
			}
			sent := half.write(&o, nil)
			r = wire.Read(sent)
			half.read(&again, &r)
			if r.End() != nil || !bytes.Equal(half.write(&again, nil), sent) {
				t.Fatalf("%+v became %+v", o, again)
			}
		}
	})
}
