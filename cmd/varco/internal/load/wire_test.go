package load

import (
	"cmp"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
)

// BenchmarkBatch encodes a hundred checks, and reads their decisions.
func BenchmarkBatch(b *testing.B) {
	decision := &varcov1.Decision{Allowed: true, Status: 200, Limits: []*varcov1.Limit{{Name: "api", Allowed: true, Limit: 100, Remaining: 99, ResetMs: 10}}}
	answer, err := (&varcov1.CheckBatchResponse{Decisions: slices.Repeat([]*varcov1.Decision{decision}, 100)}).MarshalVT()
	subjects, buffer := make([]uint64, 100), make([]byte, 16<<10)
	b.Run("by hand", func(b *testing.B) {
		checks := encoder{per: []string{"user"}}
		b.ReportAllocs()
		for b.Loop() {
			checks.appendBatch(buffer[:0], subjects)
			_, decoding := countBatch(answer)
			err = cmp.Or(err, decoding)
		}
	})
	b.Run("generated", func(b *testing.B) {
		var request varcov1.CheckBatchRequest
		for range subjects {
			request.Checks = append(request.Checks, &varcov1.CheckRequest{Attributes: map[string]string{}})
		}
		b.ReportAllocs()
		for b.Loop() {
			for i, subject := range subjects {
				request.Checks[i].Attributes["user"] = string(appendSubject(buffer[:0], "user", subject))
			}
			_, encoding := request.MarshalToVT(buffer)
			err = cmp.Or(err, encoding, new(varcov1.CheckBatchResponse).UnmarshalVT(answer))
		}
	})
	if err != nil {
		b.Fatal(err)
	}
}
