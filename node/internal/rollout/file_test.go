package rollout_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rollout"
)

func TestAFileWarnsOfTheUpgradeOnlyIfThatTakesLong(t *testing.T) {
	for rises, warnings := range map[time.Duration]int{time.Second: 0, time.Minute: 1} {
		synctest.Test(t, func(t *testing.T) {
			n := rig.Start(t, state.Level1, "")
			var logged bytes.Buffer
			n.Replica.Logger = slog.New(slog.NewTextHandler(&logged, nil))
			n.Go(func(context.Context) {
				time.Sleep(rises)
				n.Do(state.Command{Raise: &state.Raise{To: state.Level2, Bearers: []state.Process{rig.Self}}})
			})
			ctx, cancel := context.WithTimeout(t.Context(), rises+2*time.Second)
			defer cancel()
			var file rollout.File
			rig.Must(t, file.Offer([]byte("limits: [{name: plan, rate: 3/day, ban: 1h}]")))
			file.Run(ctx, service(n), n.Disk)
			rig.Equal(t, "the rate", inForce(n), 3)
			rig.Equal(t, "warnings", strings.Count(logged.String(), "waits for the upgrade"), warnings)
		})
	}
}
