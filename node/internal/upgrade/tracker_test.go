package upgrade_test

import (
	"errors"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestARegionThatWasNeverHeardFromBarsOnlyTheFirstUseOfANewKey(t *testing.T) {
	const plain, loose = "regions: [roma, milano]\nlimits: []\n", "regions: [roma, milano]\nlimits: []\nidentify: {paths: loose}\n"
	for inForce, refused := range map[string]bool{plain: true, loose: false} {
		rig.Run(t, "", func(t *testing.T, n *rig.Node) {
			first, err := policy.Parse([]byte(inForce))
			rig.Must(t, err)
			n.Do(state.Command{Policy: &state.SetPolicy{Source: first.Source, Compiled: first.Compiled()}})
			next, err := policy.Parse([]byte(loose + "fallback: {for: 1m}"))
			rig.Must(t, err)
			_, err = n.Upgrade.Compile(next)
			rig.Equal(t, "refused after "+inForce, errors.Is(err, fail.ErrNeedsUpgrade), refused)
		})
	}
}
