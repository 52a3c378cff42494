package state_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// amongThree has a limit that is regional if home is empty.
func amongThree(home string) string {
	if home != "" {
		home = ", home: " + home
	}
	return `{regions: [milano, roma, napoli], limits: [{name: daily, rate: 100/day, allowance: 10` + home + `}]}`
}

// threeRegions have met under a policy.
func threeRegions(t *testing.T, home string) (milano, roma, napoli *region) {
	milano, roma, napoli = founded(t, "milano"), founded(t, "roma"), founded(t, "napoli")
	roma.policy(amongThree(home))
	meet(milano, roma, napoli)
	return milano, roma, napoli
}

// turn releases the partition to its own owner, if the region waits for that.
func (r *region) turn() {
	if r.View().IsTurning() {
		r.sequence++
		release := &state.Part{Partition: partition, Epoch: r.View().Owners[partition].Epoch, Release: true, Heir: "a"}
		r.append(state.Proposal(state.NewCommit(r.process("a"), r.sequence).Add(release)))
	}
}

// meet has regions follow each other for longer than any move takes.
func meet(regions ...*region) {
	for range 8 {
		for _, r := range regions {
			for _, other := range regions {
				if other != r {
					r.hear(other)
					r.turn()
				}
			}
		}
	}
}

// lease reports units that were admitted without the owner.
func (r *region) lease(used bucket.Units) {
	r.sequence++
	r.append(state.Proposal(state.NewReport(r.process("a"), r.sequence).Add(&state.Usage{Key: r.key(), Rule: r.rule().Ref(), Used: r.used(used)})))
}

func (r *region) decides() bool { return r.View().Decides(r.key().Limit) }

func TestAMoveHasOneDeciderAndForgetsNothing(t *testing.T) {
	milano, roma, napoli := threeRegions(t, "roma")
	roma.append(roma.commit(30, nil))
	roma.lease(5)
	napoli.lease(7)
	roma.policy(amongThree("milano"))
	all := []*region{milano, roma, napoli}
	for range 8 {
		for i, r := range all {
			for _, other := range []*region{all[(i+1)%3], all[(i+2)%3]} {
				r.hear(other)
				r.turn()
				equal(t, "both decide", milano.decides() && roma.decides(), false)
			}
		}
	}
	equal(t, "milano decides", milano.decides(), true)
	equal(t, "left", milano.left(), 58)
	equal(t, "reports that wait", roma.Reported()+napoli.Reported(), 0)
}

func TestARegionThatWasAwayDoesNotGiveBackOldCopies(t *testing.T) {
	milano, roma, napoli := threeRegions(t, "roma")
	roma.append(roma.commit(10, nil))
	meet(milano, roma, napoli)

	again := founded(t, "roma")
	meet(milano, again)
	equal(t, "left by milano's copy, less an allowance", again.left(), 80)
	again.append(again.commit(70, nil))

	napoli.hear(milano)
	meet(napoli, again, milano)
	equal(t, "roma decides", again.decides(), true)
	equal(t, "left", again.left(), 30)
}

func TestAnHeirKeepsItsCountWhenTheOldHomeIsFoundedAgain(t *testing.T) {
	milano, roma, napoli := threeRegions(t, "roma")
	roma.policy(amongThree("milano"))
	for roma.decides() {
		milano.hear(roma)
		roma.hear(milano)
	}
	milano.hear(roma)
	napoli.hear(roma)

	again := founded(t, "roma")
	meet(milano, again)
	equal(t, "milano decides", milano.decides(), true)
	milano.append(milano.commit(70, nil))

	napoli.hear(again)
	meet(napoli, again, milano)
	equal(t, "left", milano.left(), 30)
}

func TestCopiesAreNotUsageAfterRevisionsThatWereMissed(t *testing.T) {
	milano, roma, napoli := threeRegions(t, "roma")
	roma.append(roma.commit(30, nil))
	meet(milano, roma, napoli)

	roma.policy(amongThree(""))
	roma.policy(amongThree("roma"))
	meet(milano, roma, napoli)
	equal(t, "left", roma.left(), 70)
	equal(t, "left in milano", milano.left(), 70)
}

func TestReplicasThatSweptDifferentlyOweTheSameReports(t *testing.T) {
	milano, roma, _ := threeRegions(t, "")
	milano.append(milano.commit(10, nil))
	milano.wait(24 * time.Hour)
	roma.wait(24 * time.Hour)
	roma.policy(amongThree("roma"))
	meet(milano, roma)

	unswept := state.NewMachine()
	for i, entry := range milano.log {
		if _, err := unswept.Apply(state.Index(i+1), entry); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, "reports that wait", unswept.Reported(), 0)
}

func TestARestoreDoesNotReportUsageAgain(t *testing.T) {
	milano, roma, _ := threeRegions(t, "roma")
	milano.lease(20)
	file := milano.backup("a")
	meet(milano, roma)
	equal(t, "left", roma.left(), 80)

	milano.restore(file)
	meet(milano, roma)
	equal(t, "left after the restore", roma.left(), 80)
}

func TestARestoreSendsUsageThatWasNeverTaken(t *testing.T) {
	milano, roma, _ := threeRegions(t, "roma")
	milano.lease(20)
	milano.restore(milano.backup("a"))
	meet(milano, roma)
	equal(t, "left", roma.left(), 80)
}

func TestARestoreAfterAMoveLeavesNoReportWaiting(t *testing.T) {
	milano, roma, _ := threeRegions(t, "roma")
	roma.lease(20)
	file := roma.backup("a")
	roma.policy(amongThree("milano"))
	meet(milano, roma)

	roma.restore(file)
	meet(milano, roma)
	equal(t, "left", milano.left(), 80)
	equal(t, "roma has reports for others", roma.HasReportsForOthers(), false)
}

func TestARestoreDoesNotReportACountThatWasBegunAgain(t *testing.T) {
	milano, roma, _ := threeRegions(t, "roma")
	roma.append(roma.commit(30, nil))
	file := roma.backup("a")
	roma.policy(amongThree(""))
	milano.hear(roma)
	roma.policy(amongThree("milano"))
	meet(milano, roma)
	before := milano.left()

	roma.restore(file)
	meet(milano, roma)
	equal(t, "left", milano.left(), before)
}

func TestALimitThatIsPutBackMovesWithItsCount(t *testing.T) {
	milano, roma, napoli := threeRegions(t, "roma")
	roma.append(roma.commit(30, nil))
	roma.policy(strings.Replace(amongThree(""), "daily", "other", 1))
	meet(milano, roma, napoli)
	napoli.policy(amongThree("milano"))
	meet(milano, roma, napoli)
	equal(t, "milano decides", milano.decides() && !roma.decides(), true)
	equal(t, "left", milano.left(), 70)
}
