package tokens_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/tokens"
)

func serviceOf(n *rig.Node) *tokens.Service {
	return &tokens.Service{Replica: n.Replica, Upgrade: n.Upgrade}
}

func TestAnExpiredTokenGivesUpItsNameAndItsRoom(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		s := serviceOf(n)
		create := func(name string, expires time.Time) string {
			_, err := s.Create(t.Context(), tokens.Token{Name: name, Rights: rights.Read, Expires: expires})
			return fmt.Sprint(err)
		}
		expect := func(got, want string) {
			t.Helper()
			if !strings.Contains(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		const made = "<nil>"
		var never time.Time
		expect(create("desk", time.Now().Add(time.Second)), made)
		expect(create("intern", time.Now().Add(time.Second)), made)
		expect(create("desk", never), "another token is named desk")
		expect(create("late", time.Now()), "has passed already")
		for _, bad := range []string{"", "(admin token)", "a b", "-a", "a\n", strings.Repeat("a", 65)} {
			expect(create(bad, never), "name: must be")
		}
		time.Sleep(time.Second)
		expect(create("desk", never), made)

		// Another region's tokens fill the rest.
		others := state.Tokens{Live: map[rights.Hash]state.Token{}, Issued: map[string]state.Sequence{"other": state.MaxTokens}}
		for i := range state.Sequence(state.MaxTokens - 2) {
			others.Live[rights.HashOf(fmt.Sprint(i))] = state.Token{Name: fmt.Sprint(i), Serial: state.Serial{Cluster: "other", N: i + 1}}
		}
		n.Do(state.Command{Tokens: &state.ChangeTokens{Merge: &others}})
		expect(create("last", never), made)
		expect(create("more", never), "there are 512 already")
		if slices.ContainsFunc(s.List(), func(t tokens.Token) bool { return t.Name == "intern" }) {
			t.Error("the expired token is still there")
		}
	})
}

func TestTokensWaitForLevel2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := serviceOf(rig.Start(t, state.Level1, "")).Create(t.Context(), tokens.Token{Name: "desk", Rights: rights.Read})
		if !errors.Is(err, fail.ErrNeedsUpgrade) {
			t.Errorf("got %v", err)
		}
	})
}
