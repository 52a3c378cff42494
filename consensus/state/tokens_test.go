package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/varco-limiter/varco/bucket/rights"
)

func creation(name, secret string) *ChangeTokens {
	return &ChangeTokens{Create: &CreateToken{Hash: rights.HashOf(secret), Token: Token{Name: name, Rights: rights.Read}}}
}

// The model keeps a tombstone for every revocation, for ever.
func TestARevocationWinsOverEveryCopyHoweverLate(t *testing.T) {
	type region struct {
		set              Tokens
		created, revoked map[rights.Hash]bool
	}
	for seed := range uint64(100) {
		random, regions := rand.New(rand.NewPCG(seed, 0)), make([]region, 3)
		var copies []region
		for step := range 80 {
			at := random.IntN(len(regions))
			r := &regions[at]
			r.created, r.revoked = editable(r.created), editable(r.revoked)
			var change *ChangeTokens
			switch hash := rights.HashOf(fmt.Sprint(random.IntN(step + 1))); {
			case r.created[hash]:
				change, r.revoked[hash] = &ChangeTokens{Revoke: []rights.Hash{hash}}, true
			case step == 0 || random.IntN(2) == 0:
				change = creation(fmt.Sprint(step), fmt.Sprint(step))
				r.created[change.Create.Hash] = true
			default:
				late := copies[random.IntN(len(copies))]
				change = &ChangeTokens{Merge: &late.set}
				maps.Copy(r.created, late.created)
				maps.Copy(r.revoked, late.revoked)
			}
			r.set, _ = r.set.after(change, fmt.Sprint("cluster", at))
			copies = append(copies, *r)
			for hash := range r.created {
				if _, live := r.set.Live[hash]; live == r.revoked[hash] {
					t.Fatalf("seed %d, step %d: a token is live: %v, and revoked: %v", seed, step, live, r.revoked[hash])
				}
			}
			if len(r.set.Live) != len(r.created)-len(r.revoked) || len(r.set.Issued) > len(regions) {
				t.Fatalf("seed %d, step %d: the set is %+v", seed, step, r.set)
			}
		}
	}
}

func TestWhichChangesOfTokensAreRefused(t *testing.T) {
	set, _ := Tokens{}.after(creation("desk", "first"), "c")
	full := set
	for i := range MaxTokens - 1 {
		full, _ = full.after(creation(fmt.Sprint(i), fmt.Sprint(i)), "c")
	}
	replacement := creation("desk", "second")
	replacement.Revoke = set.Named("desk")
	for name, c := range map[string]struct {
		set    Tokens
		change *ChangeTokens
		want   Refusal
	}{
		"a name that is taken":   {set, creation("desk", "second"), NameTaken},
		"one too many":           {full, creation("more", "second"), Full},
		"one in another's place": {full, replacement, ""},
		"revoking what is gone":  {set, &ChangeTokens{Revoke: []rights.Hash{{1}}}, Unchanged},
		"a copy with no news":    {full, &ChangeTokens{Merge: &set}, Unchanged},
	} {
		if _, got := c.set.after(c.change, "c"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if _, got := NewMachine().View().Admit(Command{Tokens: replacement}.Proposal(), 1); got != Early {
		t.Errorf("at level 1: got %q", got)
	}
}

func TestOnlyARegionThatNeverHadATokenTakesABackups(t *testing.T) {
	found := func(cluster string) *Machine {
		m := NewMachine()
		apply(t, m, Command{Found: &Founding{Region: "roma", Cluster: cluster}})
		apply(t, m, Command{Raise: &Raise{To: NewestLevel}})
		apply(t, m, Command{Policy: &SetPolicy{Source: []byte("limits: []")}})
		return m
	}
	saver, fresh := found("old"), found("new")
	apply(t, saver, Command{Tokens: creation("desk", "secret")})
	backup, err := saver.Backup(nil)
	must(t, err)
	file := encode(t, backup)
	apply(t, saver, Command{Tokens: &ChangeTokens{Revoke: saver.View().Tokens.Named("desk")}})
	for m, want := range map[*Machine]int{saver: 0, fresh: 1} {
		apply(t, m, Command{Upload: &Upload{ID: "u", Data: file, Last: true}})
		apply(t, m, Command{Restore: &Restore{ID: "u"}})
		if v := m.View(); len(v.Tokens.Live) != want || v.TokensChanged == 0 {
			t.Errorf("cluster %s has %+v, changed at %d", v.Cluster, v.Tokens, v.TokensChanged)
		}
	}
}
