package state_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	bothTeams = `{regions: [milano, roma, napoli], parts: {pay: {match: {}}, search: {match: {}}}, limits: [%s]}`
	onlyOne   = `{regions: [milano, roma, napoli], parts: {search: {match: {}}}, limits: [%s]}`
)

// change returns the command that applies a part, or with no name a main policy, in compiled form.
func (r *region) change(part, source string) state.Command {
	r.t.Helper()
	p, err := policy.Parse([]byte(source))
	if part != "" {
		p, err = policy.ParsePart(part, []byte(source))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	r.now = r.now.Add(time.Millisecond)
	return state.Command{Policy: &state.SetPolicy{Part: part, Source: p.Source, Compiled: p.Compiled(), Over: r.View().Policies.Number}}
}

func (r *region) main(format, limits string) {
	r.t.Helper()
	r.accepts(r.change("", fmt.Sprintf(format, limits)))
}

func (r *region) part(name, limits string) {
	r.t.Helper()
	r.accepts(r.change(name, "limits: ["+limits+"]"))
}

func atLevel2(t *testing.T, name bucket.Region) *region {
	r := founded(t, name)
	r.accepts(state.Command{Raise: &state.Raise{To: state.Level2, Bearers: []state.Process{r.process("a")}}})
	return r
}

// withParts has a limit pay.daily, with 30 of its 100 used and an override on another subject.
func withParts(t *testing.T) (r *region, used, overridden bucket.Key) {
	r = atLevel2(t, "roma")
	r.main(bothTeams, "")
	r.part("pay", "{name: daily, rate: 100/day, allowance: 10}")
	used, overridden = r.key(), r.key()
	overridden.Subject.Lo++
	r.append(r.commit(30, nil))
	r.accepts(state.Command{Override: state.OverrideOf(overridden, &bucket.Override{Capacity: 7})})
	return r, used, overridden
}

func inForce(m *state.Machine) string {
	var text strings.Builder
	for _, l := range m.View().Policies.Current.Limits {
		fmt.Fprintf(&text, "%s %x %v %s; ", l.Name, l.ID, l.Rules[0].Rate, l.Home)
	}
	return text.String() + fmt.Sprint(m.View().Policies.Conflicts)
}

func TestABusyTeamWearsOutNothingOfTheOthers(t *testing.T) {
	r, used, overridden := withParts(t)
	r.part("pay", "")
	for i := range 3 * state.KeptRevisions {
		r.part("search", fmt.Sprintf("{name: q, rate: %d/s}", 1+i))
	}
	r.wait(time.Second)
	policies := r.View().Policies
	equal(t, "revisions", fmt.Sprint(len(policies.History), len(policies.Lineage("pay").History), len(policies.Lineage("search").History)), "1 2 32")

	r.part("pay", "{name: daily, rate: 100/day, allowance: 10}")
	equal(t, "the limit is the same", r.key(), used)
	equal(t, "left", r.left(), 70)
	equal(t, "its override is there", r.View().Override(overridden, r.now) != nil, true)
}

func TestADroppedPartComesBackWhileTheHistoryDeclaresIt(t *testing.T) {
	for _, c := range []struct {
		without int
		back    bool
	}{{1, true}, {state.KeptRevisions - 1, true}, {state.KeptRevisions, false}} {
		r, used, overridden := withParts(t)
		for i := range c.without {
			r.main(onlyOne, fmt.Sprintf("{name: other, rate: %d/s}", 1+i))
		}
		r.wait(time.Second)
		equal(t, "in force while dropped", r.View().Policies.InForce(used.Limit), nil)
		r.refuses(r.change("pay", "limits: []"), state.Stale)

		r.main(bothTeams, "")
		equal(t, "back", r.View().Policies.InForce(used.Limit) != nil, c.back)
		equal(t, "its override is there", r.View().Override(overridden, r.now) != nil, c.back)
		if c.back {
			equal(t, "left", r.left(), 70)
		}
	}
}

func TestAChangeIsStaleOnlyAfterItsOwnLineageOrAConflict(t *testing.T) {
	r, _, _ := withParts(t)
	pay, search, main := r.change("pay", "limits: []"), r.change("search", "limits: [{name: q, rate: 1/s}]"), r.change("", fmt.Sprintf(bothTeams, "{name: m, rate: 1/s}"))
	late, colliding := r.change("pay", "limits: [{name: late, rate: 1/s}]"), r.change("", fmt.Sprintf(bothTeams, "{name: search.q, rate: 1/s}"))
	r.accepts(pay)
	r.accepts(search)
	r.refuses(colliding, state.Stale)
	r.accepts(main)
	r.refuses(late, state.Stale)
	r.refuses(search, state.Unchanged)
}

func TestPartsSurviveASnapshotAndARestore(t *testing.T) {
	old, used, overridden := withParts(t)
	for i := range state.KeptRevisions + 3 {
		old.part("search", fmt.Sprintf("{name: q, rate: %d/day}", 1+i))
	}
	old.main(onlyOne, "")

	loaded, restored := state.NewMachine(), atLevel2(t, "roma")
	if err := loaded.Restore(bytes.NewReader(write(t, old.snapshot()))); err != nil {
		t.Fatal(err)
	}
	restored.main(bothTeams, "")
	onItsWay := restored.change("pay", "limits: []")
	restored.restore(old.backup("a"))
	for _, m := range []*state.Machine{loaded, restored.Machine} {
		p := m.View().Policies
		equal(t, "in force", inForce(m), inForce(old.Machine))
		equal(t, "the history of a part", len(p.Lineage("search").History), state.KeptRevisions)
		equal(t, "its changes from before that", p.Current.Limits[0].ChangesUntil(p.Lineage("search").History[0].At).Strictest[0].Rate.Count, 1)
		equal(t, "the dropped part's limit is known", p.Known(used.Limit) != nil, true)
		equal(t, "its override is there", m.View().Override(overridden, old.now) != nil, true)
	}
	equal(t, "number", loaded.View().Policies.Number, old.View().Policies.Number)
	restored.main(bothTeams, "")
	restored.refuses(onItsWay, state.Stale)
	equal(t, "left", restored.left(), 70)
}

func TestNoNumberIsGivenAgainAfterARestore(t *testing.T) {
	r := atLevel2(t, "milano")
	r.main(bothTeams, "")
	r.part("pay", "{name: a, rate: 1/day}")
	saved := r.backup("a")
	numbers := func() string {
		p := r.View().Policies
		return fmt.Sprint(p.Stamp().Number, p.Lineage("pay").Stamp().Number, p.Lineage("search").Stamp().Number)
	}
	first := r.View().Policies.Stamp().Number
	for i := range uint64(3) {
		limit := fmt.Sprintf("{name: a, rate: %d/day}", 2+i)
		r.main(bothTeams, limit)
		r.part("pay", limit)
		r.part("search", limit)
		equal(t, "the new revisions", numbers(), fmt.Sprint(first+1+i, 2+i, 1+i))
		r.restore(saved)
		r.restore(saved) // This one takes nothing back, and must forget nothing.
		equal(t, "the restored revisions", numbers(), fmt.Sprint(first, 1, 0))
	}
	loaded := state.NewMachine()
	if err := loaded.Restore(bytes.NewReader(write(t, r.snapshot()))); err != nil {
		t.Fatal(err)
	}
	equal(t, "the next on a replica that starts from a snapshot", loaded.View().NextRevision("pay"), 5)
}

func TestRegionsComeToTheSameLimitsWhateverEachApplied(t *testing.T) {
	conflicts := 0
	for seed := range uint64(12) {
		d := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[d.IntN(len(from))] }
		all := []*region{atLevel2(t, "milano"), atLevel2(t, "roma"), atLevel2(t, "napoli")}
		all[0].main(bothTeams, "")
		meet(all...)
		for range 30 {
			r, part := all[d.IntN(3)], pick("", "pay", "search")
			limit := fmt.Sprintf("{name: %s, rate: %d/day%s}", pick("pay.a", "search.a", "b"), 1+d.IntN(50), pick("", ", home: roma", ", home: milano"))
			source := "limits: [" + limit + "]"
			if part == "" {
				source = fmt.Sprintf(pick(bothTeams, bothTeams, onlyOne), limit)
			}
			r.append(r.change(part, source).Proposal()) // It may be refused.
			if other := all[d.IntN(3)]; other != r {
				r.hear(other)
				r.turn()
			}
		}
		meet(all...)
		conflicts += len(all[0].View().Policies.Conflicts)
		for _, r := range all[1:] {
			equal(t, fmt.Sprint("seed ", seed, ": in force"), inForce(r.Machine), inForce(all[0].Machine))
			equal(t, "they know that they agree", r.View().Policies.SameAs(r.View().Abroad["milano"]), true)
		}
		for _, l := range all[0].View().Policies.Current.Limits {
			for _, r := range all {
				equal(t, fmt.Sprint("seed ", seed, ": ", r.View().Region, " decides ", l.Name), r.View().Decides(l.ID), l.Home == "" || l.Home == r.View().Region)
			}
		}
	}
	if conflicts == 0 {
		t.Error("no run ended with a conflict")
	}
}

func TestABusyTeamDoesNotHoldUpAnothersMove(t *testing.T) {
	milano, roma := atLevel2(t, "milano"), atLevel2(t, "roma")
	roma.main(bothTeams, "")
	roma.part("pay", "{name: daily, rate: 100/day, allowance: 10, home: roma}")
	meet(milano, roma)
	roma.append(roma.commit(30, nil))
	roma.part("pay", "{name: daily, rate: 100/day, allowance: 10, home: milano}")
	for i := range 12 {
		for _, pair := range [][2]*region{{milano, roma}, {roma, milano}} {
			r, from := pair[0], pair[1]
			r.append(state.Command{Adopt: &state.Adopt{Revisions: from.View().Lacking(r.View().Query(from.View().Region))}}.Proposal())
			from.part("search", fmt.Sprintf("{name: %s, rate: %d/s}", from.View().Region, 1+i)) // So no digest finds them agreed on it.
			digest := from.Digest(r.View().Query(from.View().Region), from.now)
			r.accepts(state.Command{Import: &state.Import{Digest: *digest, After: r.View().Abroad[from.View().Region].Imports}})
			r.turn()
		}
	}
	equal(t, "who decides", fmt.Sprint(milano.decides(), roma.decides()), "true false")
	equal(t, "left", milano.left(), 70)
}

func TestAPreparedEntryLoadsNothingAndHasTheSameEffect(t *testing.T) {
	abroad, _, _ := withParts(t)
	prepared, plain := atLevel2(t, "milano"), atLevel2(t, "milano")
	revisions := append(abroad.View().Policies.All(), abroad.View().Policies.Lineage("pay").All()...)
	search := func() state.Command { return plain.change("search", "limits: [{name: q, rate: 1/s}]") }
	for _, next := range []func() state.Command{
		func() state.Command { return state.Command{Adopt: &state.Adopt{Revisions: revisions}} },
		search, search,
		func() state.Command { return plain.change("", fmt.Sprintf(onlyOne, "{name: m, rate: 2/s}")) },
	} {
		proposal := next().Proposal()
		prepared.Prepare(proposal)
		equal(t, "refusal", prepared.append(proposal).Refusal, plain.append(proposal).Refusal)
		equal(t, "in force", inForce(prepared.Machine), inForce(plain.Machine))
	}
	equal(t, "loaded late with preparation, and without", fmt.Sprint(prepared.LoadedLate(), plain.LoadedLate()), "0 5")
}

func TestAPartTouchesNoLimitOfAnother(t *testing.T) {
	r, used, _ := withParts(t)
	r.main(bothTeams, "{name: m, rate: 1/s}")
	main, pay := r.View().Policies.Current.Named("m"), r.View().Policies.InForce(used.Limit)
	r.part("search", "{name: q, rate: 1/s}")
	equal(t, "the main policy's limit", r.View().Policies.Current.Named("m"), main)
	equal(t, "the other part's", r.View().Policies.InForce(used.Limit), pay)
}

func TestAPreparedEntryCostsNoMoreForALargePolicy(t *testing.T) {
	if testing.Short() {
		t.Skip("it parses a policy of 300 KB")
	}
	// allocated returns the bytes that it takes to apply a main policy, and then a part, of so many paths each.
	allocated := func(paths int) (total uint64) {
		r := atLevel2(t, "roma")
		var list strings.Builder
		for i := range paths {
			fmt.Fprintf(&list, "/Route/%d/*, ", i)
		}
		limits := "limits: [{name: a, rate: 1/s, match: {path: [" + list.String() + "/last]}}]\n"
		for _, c := range [][2]string{{"", limits + "identify: {paths: loose}\nparts: {pay: {match: {}, share: 50%}}"}, {"pay", limits}} {
			proposal := r.change(c[0], c[1]).Proposal()
			r.Prepare(proposal)
			entry := proposal.Entry(r.now)
			r.log = append(r.log, entry)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			result, err := r.Apply(state.Index(len(r.log)), entry)
			runtime.ReadMemStats(&after)
			if err != nil || result.Refusal != "" {
				t.Fatal(result, err)
			}
			total += after.TotalAlloc - before.TotalAlloc
		}
		return total
	}
	small, large := allocated(1), allocated(20_000)
	t.Logf("applying allocates %d bytes for 1 path, and %d for 20,000", small, large)
	if large > 2*small {
		t.Error("the log does work for each path")
	}
}
