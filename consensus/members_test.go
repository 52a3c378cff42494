package consensus

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

func TestATermIsEndedOnlyAfterItsOwnerHasStopped(t *testing.T) {
	v := &state.View{Members: []state.Member{{Process: state.Process{ID: "a"}, Live: true, Renewal: 1}}}
	var w watch
	now := time.Duration(0)
	// run looks every 100 ms, and returns how long it took for the term to expire.
	run := func(raftTerm uint64) time.Duration {
		began := now
		for w.observe(raftTerm, v, nil, now); len(w.expired()) == 0; w.observe(raftTerm, v, nil, now) {
			now += 100 * time.Millisecond
		}
		return now - began
	}
	for _, c := range []struct {
		name     string
		raftTerm uint64
		before   func()
	}{
		{"at first", 1, func() {}},
		{"after a renewal", 1, func() { v.Members[0].Renewal++ }},
		{"under a new leadership", 2, func() {}},
		{"after the leader's own pause", 2, func() { now += time.Minute }},
	} {
		c.before()
		if took := run(c.raftTerm); took != 2100*time.Millisecond {
			t.Errorf("%s: %s", c.name, took)
		}
	}
	if end := w.expired()[0]; end.Renewal != 2 {
		t.Errorf("it names renewal %d", end.Renewal)
	}
}

// rosterOf makes the roster of leader "a" from words such as "b:voter,silent".
func rosterOf(words string) *roster {
	r := &roster{self: "a", view: &state.View{}, watch: &watch{last: 2 * time.Hour, members: map[state.MemberID]*watched{}}, removeAfter: time.Hour}
	for word := range strings.FieldsSeq(words) {
		name, traits, _ := strings.Cut(word, ":")
		is := func(trait string) bool { return strings.Contains(traits, trait) }
		m := state.Member{Process: state.Process{ID: state.MemberID(name), Incarnation: 1}, Contact: state.Contact{Name: name[:1]}, Intent: state.Serving, Live: true}
		seen := &watched{renewed: r.watch.last}
		for trait, silence := range map[string]time.Duration{"down": 2 * state.Term, "silent": silentFor, "gone": time.Hour} {
			if is(trait) {
				m.Live, seen.renewed = false, r.watch.last-silence
			}
		}
		seen.live = m.Live
		switch {
		case is("fresh"):
			seen.liveSince = r.watch.last
		case is("stopping"):
			m.Intent = state.Stopping
		case is("draining"):
			m.Departure = state.Draining
		case is("banned"):
			r.view.Banned = append(r.view.Banned, state.Ban{Process: m.Process})
		}
		if is("owning") {
			r.view.Owners[0].Owner = m.ID
		}
		if is("outside") {
			r.candidates = append(r.candidates, Candidate{Process: m.Process, Name: m.Name, Unbound: is("unbound")})
			continue
		}
		if is("leasing") {
			r.candidates = append(r.candidates, Candidate{Process: m.Process, Name: m.Name, Leasing: true})
		}
		r.servers, r.watch.members[m.ID] = append(r.servers, Server{ID: m.ID, Voter: is("voter")}), seen
		if !is("banned") {
			r.view.Members = append(r.view.Members, m)
		}
	}
	return r
}

func TestTheLeadersNextStep(t *testing.T) {
	const three = "a:voter b:voter c:voter "
	for words, want := range map[string]struct {
		act action
		id  state.MemberID
	}{
		three:                                         {},
		three + "d:outside":                           {admit, "d"},
		three + "d:outside,banned":                    {},
		three + "d:outside,unbound":                   {},
		three + "d:draining,leasing":                  {},
		three + "d:draining,leasing,down":             {ban, "d"},
		three + "c2:outside":                          {},
		"a:voter b:voter c:voter,down c2:outside":     {admit, "c2"},
		three + "d:fresh":                             {},
		three + "d:":                                  {promote, "d"},
		three + "d:voter e:voter f:":                  {},
		three + "d:voter e:voter,down f:":             {},
		three + "d:voter e:voter,silent f:":           {demote, "e"},
		"a:voter b:voter c:voter,silent":              {},
		"a:voter b:voter c:voter,gone":                {forget, "c"},
		"a:voter,stopping b:voter,down c:voter":       {handOff, "c"},
		"a:voter b:voter c:voter,draining,owning":     {},
		"a:voter b:voter c:voter,draining":            {ban, "c"},
		"a:voter b:voter,down c:voter,draining":       {},
		"a:voter b:voter,stopping c:voter,draining":   {},
		"a:voter b:voter c:voter,banned":              {expel, "c"},
		"a:voter b:voter,down c:voter,draining d:":    {promote, "d"},
		"a:voter,draining b:voter,stopping c:fresh d": {promote, "d"},
	} {
		if act, id := rosterOf(words).next(); act != want.act || id != want.id {
			t.Errorf("%s: got action %d on %q, want %d on %q", words, act, id, want.act, want.id)
		}
	}
}
