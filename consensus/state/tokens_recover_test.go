package state

import (
	"testing"

	"github.com/varco-limiter/varco/bucket/rights"
)

func TestARegionRecoveredFromALaggingDiskReusesNoSerial(t *testing.T) {
	m := NewMachine()
	v := m.View()
	v.Cluster = "old"
	v.Tokens, _ = v.Tokens.after(creation("revoked", "revoked"), v.Cluster)

	// Another region has heard of two changes that this disk missed.
	abroad, _ := v.Tokens.after(creation("missed", "missed"), v.Cluster)
	abroad, _ = abroad.after(&ChangeTokens{Revoke: []rights.Hash{rights.HashOf("revoked")}}, v.Cluster)

	m.Secede("new", v.At)
	home, _ := m.View().Tokens.after(creation("fresh", "fresh"), m.View().Cluster)
	for _, pair := range [][2]Tokens{{home, abroad}, {abroad, home}} {
		merged, _ := pair[0].Merged(pair[1])
		for name, live := range map[string]int{"revoked": 0, "missed": 1, "fresh": 1} {
			if got := len(merged.Named(name)); got != live {
				t.Errorf("%d tokens are named %s, want %d", got, name, live)
			}
		}
	}
}
