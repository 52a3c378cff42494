package admin

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/node"
)

func TestAFailureThatMayHaveTakenEffectIsLogged(t *testing.T) {
	for _, err := range []error{node.ErrUnavailable, context.DeadlineExceeded, context.Canceled, errors.New("unforeseen")} {
		var log strings.Builder
		s := &Service{Log: slog.New(slog.NewTextHandler(&log, nil))}
		s.audit(t.Context(), "bucket reset", err)
		if !strings.Contains(log.String(), `level=WARN msg="admin change of unknown outcome" action="bucket reset" error=`) {
			t.Errorf("%v is logged as %q", err, &log)
		}
	}
}
