package faults

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
)

// revision is a policy that was offered, and when nodes were seen to have it.
type revision struct {
	// text is the number in its first line: its own, unless a rollback or a restore offered it again.
	text                         int
	rules                        []history.Rule
	homes                        []string
	offered, firstSeen, lastSeen time.Duration
}

// lineage is the revisions of the main policy, or of one part.
type lineage struct {
	part      string
	revisions []*revision
	reached   map[*machine]int // the revision that each was last seen with
}

func newLineage(part string, first []history.Rule, homes []string) *lineage {
	return &lineage{part: part, revisions: []*revision{{rules: first, homes: homes}}, reached: map[*machine]int{}}
}

func (l *lineage) String() string { return cmp.Or(l.part, "the policy") }

// inEach does something to the main policy and to each part, all at once.
func (r *run) inEach(do func(*lineage)) {
	var each sync.WaitGroup
	for _, l := range r.lineages {
		each.Go(func() { do(l) })
	}
	each.Wait()
}

// kept returns the revisions of a lineage that p has and that were not overruled, newest first.
func (p *process) kept(l *lineage) []node.Revision {
	all, _ := p.PartHistory(l.part) // A part has none until it is declared.
	return slices.DeleteFunc(all, func(rev node.Revision) bool { return rev.Overruled })
}

func (r *run) textOf(source []byte) (text int) {
	first, _, _ := strings.Cut(string(source[:20]), "\n")
	if _, err := fmt.Sscanf(first+"\n", revisionLine, &text); err != nil {
		r.t.Errorf("a node has a policy that nobody offered: %v", err)
	}
	return text
}

// sawPolicy notes the revisions that p has.
func (r *run) sawPolicy(p *process) {
	r.sawText(p, r.lineage, p.Policy().Source)
	for _, l := range r.lineages[1:] {
		if kept := p.kept(l); len(kept) > 0 {
			r.sawText(p, l, kept[0].Source)
		}
	}
}

// sawText notes one of them. Of several with that text, it is the first that p's machine has yet
// to pass, or else the last.
func (r *run) sawText(p *process, l *lineage, source []byte) {
	text := r.textOf(source)
	var number int
	r.record(func(*history.History) {
		for i := text; i < len(l.revisions); i++ {
			if l.revisions[i].text == text && (i == text || number < l.reached[p.machine]) {
				number = i
			}
		}
		l.reached[p.machine] = number
	})
	r.saw(l, number)
}

func (r *run) saw(l *lineage, number int) {
	r.record(func(*history.History) {
		rev := l.revisions[number]
		rev.lastSeen = r.now()
		if rev.firstSeen == 0 {
			rev.firstSeen = rev.lastSeen
		}
	})
}

// rules returns the ith limit's rules, each for as long as a node may have had it.
func (r *run) rules(i int) (rules []history.Rule) {
	var lastSeen time.Duration
	revisions := r.lineages[slices.IndexFunc(r.lineages, func(l *lineage) bool { return l.part == r.limits[i].part })].revisions
	for _, rev := range revisions {
		if rev.firstSeen == 0 {
			continue
		}
		// A node that was seen at an earlier one passes through this one later.
		lastSeen = max(lastSeen, rev.lastSeen)
		// It stays in force, also while every node is down, until another is seen.
		until := history.Forever
		for _, next := range revisions {
			if next.lastSeen > rev.lastSeen {
				until = min(until, max(next.firstSeen, lastSeen+watchEvery))
			}
		}
		rule := rev.rules[i]
		rule.From, rule.Until = rev.offered, until
		if rev.homes != nil {
			rule.Home = rev.homes[i]
		}
		rules = append(rules, rule)
	}
	return rules
}

// offer records a revision that is about to be applied, and returns its number and text.
func (r *run) offer(l *lineage, rules []history.Rule) (number int, text string) {
	r.record(func(*history.History) {
		number = len(l.revisions)
		l.revisions = append(l.revisions, &revision{text: number, rules: rules, homes: r.homes, offered: r.now()})
		text = r.policy(l.part, number, rules)
	})
	return number, text
}

// offerAgain records that an earlier text is about to come back.
func (r *run) offerAgain(l *lineage, source []byte) (number int) {
	text := r.textOf(source)
	r.record(func(*history.History) {
		number = len(l.revisions)
		earlier := l.revisions[text]
		l.revisions = append(l.revisions, &revision{text: text, rules: earlier.rules, homes: earlier.homes, offered: r.now()})
	})
	return number
}

// applied records how the offer of a revision ended. Only in chaos may it fail.
func (r *run) applied(l *lineage, number int, how kind, err error) {
	r.note("revision %d of %v: %v", number, l, err)
	if err == nil {
		r.saw(l, number)
		r.did(how)
	} else if r.mode != chaos {
		r.t.Errorf("seed %d: cannot put revision %d of %v in force: %v", r.seed, number, l, err)
	}
}

func (r *run) apply(p *process, l *lineage, rules []history.Rule, padding string) {
	number, text := r.offer(l, rules)
	r.note("apply revision %d of %v on %s", number, l, p.name)
	_, err := p.ChangePolicy(r.within(callTimeout), node.PolicyChange{Part: l.part, Source: []byte(text + padding)})
	r.applied(l, number, newPolicy, err)
}

func (r *run) revisePolicy(d dice, p *process) {
	rules := r.revise(d)
	r.inEach(func(l *lineage) { r.apply(p, l, rules, "") })
}

// bloatLog writes enough that every member takes a snapshot, so that later faults
// meet restarts from one, and members that need one sent. Parts leave the main policy less room.
func (r *run) bloatLog(d dice, p *process) {
	for range 14 * len(r.lineages) {
		r.apply(p, r.lineage, r.revise(d), "#"+strings.Repeat(".", 1_000_000/len(r.lineages))+"\n")
	}
}

func (r *run) reviseAndRollBack(d dice, p *process) {
	r.revisePolicy(d, p)
	time.Sleep(d.between(300*ms, 3*time.Second))
	r.rollBack(p)
}

func (r *run) rollBack(p *process) { r.inEach(func(l *lineage) { r.rollBackOne(p, l) }) }

// rollBackOne goes back to the revision before p's own.
func (r *run) rollBackOne(p *process, l *lineage) {
	kept := p.kept(l)
	if len(kept) < 2 {
		return
	}
	number := r.offerAgain(l, kept[1].Source)
	r.note("roll %v back to the text of revision %d on %s", l, r.textOf(kept[1].Source), p.name)
	// A rollback goes by a number, which a restore meanwhile could give to another text.
	var err error
	if r.mode == chaos {
		_, err = p.ChangePolicy(r.within(callTimeout), node.PolicyChange{Part: l.part, Source: kept[1].Source})
	} else {
		_, err = p.RollbackPart(r.within(callTimeout), l.part, kept[1].Number)
	}
	r.applied(l, number, rolledBack, err)
}

// saveAndRestore takes the region back by a few seconds, and perhaps by a revision.
func (r *run) saveAndRestore(d dice, p *process) {
	unlessBusy(r.restoring, func() {
		var file bytes.Buffer
		partsSaved := r.partsFromNow(p)
		restore := history.Restore{SaveCall: r.now()}
		err := p.SaveSnapshot(r.within(callTimeout), &file, false)
		restore.SaveReturn = r.now()
		r.note("save a snapshot on %s: %v", p.name, err)
		if err != nil {
			if r.mode != chaos {
				r.t.Errorf("seed %d: cannot save a snapshot: %v", r.seed, err)
			}
			return
		}
		summary, err := backup.Verify(bytes.NewReader(file.Bytes()))
		kept := p.PolicyHistory()
		saved := slices.IndexFunc(kept, func(rev node.Revision) bool { return rev.Number == summary.PolicyRevision })
		if err != nil || saved < 0 {
			r.t.Errorf("seed %d: the snapshot is of revision %d, which %s does not have (%v)", r.seed, summary.PolicyRevision, p.name, err)
			return
		}
		offerPartsAgain := partsSaved()
		if d.oneIn(2) {
			r.revisePolicy(d, p)
		}
		time.Sleep(d.between(300*ms, 4*time.Second))

		number := r.offerAgain(r.lineage, kept[saved].Source)
		offerPartsAgain()
		r.note("restore the snapshot on %s", p.name)
		restore.Call = r.now()
		_, err = p.RestoreSnapshot(r.within(callTimeout), &file, true)
		restore.Return, restore.Charged, restore.Failed = r.now(), summary.Charged > 0, err != nil
		r.record(func(h *history.History) { h.Restores = append(h.Restores, restore) })
		r.applied(r.lineage, number, restored, err)
	})
}
