package faults

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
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
	offered, firstSeen, lastSeen time.Duration
}

func (r *run) textOf(source []byte) (text int) {
	first, _, _ := strings.Cut(string(source[:20]), "\n")
	if _, err := fmt.Sscanf(first+"\n", revisionLine, &text); err != nil {
		r.t.Errorf("a node has a policy that nobody offered: %v", err)
	}
	return text
}

// sawPolicy notes the revision that p has. Of several with that text, it is the first
// that p's machine has yet to pass, or else the last.
func (r *run) sawPolicy(p *process) {
	text := r.textOf(p.Policy().Source)
	var number int
	r.record(func(*history.History) {
		for i := text; i < len(r.revisions); i++ {
			if r.revisions[i].text == text && (i == text || number < r.reached[p.machine]) {
				number = i
			}
		}
		r.reached[p.machine] = number
	})
	r.saw(number)
}

func (r *run) saw(number int) {
	r.record(func(*history.History) {
		rev := r.revisions[number]
		rev.lastSeen = r.now()
		if rev.firstSeen == 0 {
			rev.firstSeen = rev.lastSeen
		}
	})
}

// rules returns the ith limit's rules, each for as long as a node may have had it.
func (r *run) rules(i int) (rules []history.Rule) {
	var lastSeen time.Duration
	for _, rev := range r.revisions {
		if rev.firstSeen == 0 {
			continue
		}
		// A node that was seen at an earlier one passes through this one later.
		lastSeen = max(lastSeen, rev.lastSeen)
		// It stays in force, also while every node is down, until another is seen.
		until := history.Forever
		for _, next := range r.revisions {
			if next.lastSeen > rev.lastSeen {
				until = min(until, max(next.firstSeen, lastSeen+watchEvery))
			}
		}
		rule := rev.rules[i]
		rule.From, rule.Until = rev.offered, until
		rules = append(rules, rule)
	}
	return rules
}

// offer records a revision that is about to be applied, and returns its number and text.
func (r *run) offer(rules []history.Rule) (number int, policy string) {
	r.record(func(*history.History) {
		number = len(r.revisions)
		r.revisions = append(r.revisions, &revision{text: number, rules: rules, offered: r.now()})
		policy = r.policy(number, rules)
	})
	return number, policy
}

// offerAgain records that an earlier policy is about to come back.
func (r *run) offerAgain(source []byte) (number int) {
	text := r.textOf(source)
	r.record(func(*history.History) {
		number = len(r.revisions)
		r.revisions = append(r.revisions, &revision{text: text, rules: r.revisions[text].rules, offered: r.now()})
	})
	return number
}

// applied records how the offer of a revision ended. Only in chaos may it fail.
func (r *run) applied(number int, how kind, err error) {
	r.note("revision %d: %v", number, err)
	if err == nil {
		r.saw(number)
		r.did(how)
	} else if r.mode != chaos {
		r.t.Errorf("seed %d: cannot put revision %d in force: %v", r.seed, number, err)
	}
}

func (r *run) apply(d dice, p *process, padding string) {
	number, policy := r.offer(r.revise(d))
	r.note("apply revision %d on %s", number, p.name)
	_, _, err := p.ApplyPolicy(r.within(callTimeout), []byte(policy+padding), "")
	r.applied(number, newPolicy, err)
}

func (r *run) revisePolicy(d dice, p *process) { r.apply(d, p, "") }

// bloatLog writes enough that every member takes a snapshot, so that later faults
// meet restarts from one, and members that need one sent.
func (r *run) bloatLog(d dice, p *process) {
	for range 14 {
		r.apply(d, p, "#"+strings.Repeat(".", 1_000_000)+"\n")
	}
}

func (r *run) reviseAndRollBack(d dice, p *process) {
	r.revisePolicy(d, p)
	time.Sleep(d.between(300*ms, 3*time.Second))
	r.rollBack(p)
}

// rollBack goes back to the revision before p's own.
func (r *run) rollBack(p *process) {
	kept := slices.DeleteFunc(p.PolicyHistory(), func(rev node.Revision) bool { return rev.Overruled })
	if len(kept) < 2 {
		return
	}
	number := r.offerAgain(kept[1].Source)
	r.note("roll back to the text of revision %d on %s", r.textOf(kept[1].Source), p.name)
	// RollbackPolicy goes by a number, which a restore meanwhile could give to another text.
	var err error
	if r.mode == chaos {
		_, _, err = p.ApplyPolicy(r.within(callTimeout), kept[1].Source, "")
	} else {
		_, _, err = p.RollbackPolicy(r.within(callTimeout), kept[1].Number)
	}
	r.applied(number, rolledBack, err)
}

// saveAndRestore takes the region back by a few seconds, and perhaps by a revision.
func (r *run) saveAndRestore(d dice, p *process) {
	unlessBusy(r.restoring, func() {
		var file bytes.Buffer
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
		if d.oneIn(2) {
			r.revisePolicy(d, p)
		}
		time.Sleep(d.between(300*ms, 4*time.Second))

		number := r.offerAgain(kept[saved].Source)
		r.note("restore the snapshot on %s", p.name)
		restore.Call = r.now()
		_, err = p.RestoreSnapshot(r.within(callTimeout), &file, true)
		restore.Return, restore.Charged, restore.Failed = r.now(), summary.Charged > 0, err != nil
		r.record(func(h *history.History) { h.Restores = append(h.Restores, restore) })
		r.applied(number, restored, err)
	})
}
