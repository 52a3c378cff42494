package buckets_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestARevocationWaitsForLevel2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := rig.Start(t, state.Level1, limits)
		s := service(n)
		s.Upgrade = n.Upgrade
		_, err := s.Revoke(t.Context(), "plan", rig.User("a"), "invoice-1", "")
		rig.Is(t, err, fail.ErrNeedsUpgrade, fail.ErrUnchanged)
		if !strings.Contains(fmt.Sprint(err), "revoking a grant") {
			t.Errorf("it does not say what must wait: %v", err)
		}
	})
}
