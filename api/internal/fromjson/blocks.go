package fromjson

import (
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// Blocks reads a request to take blocks. Their strings point into body. The caller releases them,
// even beside an error.
func Blocks(body []byte) (wanted call.WantedBlocks, _ error) {
	s := newScanner(body, nil)
	err := s.fields([]string{"blocks"}, func(string) error {
		return s.list(func() error {
			if len(wanted) == bucket.MaxBatch {
				return bucket.Invalid("", "one too many: a call may ask for at most %d blocks", bucket.MaxBatch)
			}
			wanted = append(wanted, call.WantedBlock{Call: call.New(call.Block)})
			return s.wantedBlock(&wanted[len(wanted)-1])
		})
	})
	return wanted, s.finish(err)
}

func (s *scanner) wantedBlock(w *call.WantedBlock) error {
	err := s.fields([]string{"check", "checks"}, func(name string) (err error) {
		if name == "check" {
			return s.check(w.Call)
		}
		w.Want, err = s.integer()
		return err
	})
	if err == nil && len(w.Call.Checks) == 0 {
		return bucket.Invalid("check", "is required")
	}
	return err
}
