package state_test

import (
	"crypto/rand"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

func homedIn(home string) string {
	return `{regions: [milano, roma], limits: [{name: daily, rate: 100/day, allowance: 10, home: ` + home + `}]}`
}

// founded has a name and an owner, and no policy yet.
func founded(t *testing.T, name bucket.Region) *region {
	r := &region{Machine: state.NewMachine(), t: t, now: newRegion(t).now}
	r.accepts(state.Command{Found: &state.Founding{Region: name, Cluster: rand.Text(), Key: []byte(rand.Text())}})
	r.accepts(r.renewal("a", 1))
	r.claim("a")
	return r
}

// hear gives r one digest of another region, and the revisions that come before it.
func (r *region) hear(from *region) {
	r.t.Helper()
	name := from.View().Region
	r.append(state.Command{Adopt: &state.Adopt{Revisions: from.View().Lacking(r.View().Query(name))}}.Proposal())
	digest := from.Digest(r.View().Query(name), from.now)
	r.accepts(state.Command{Import: &state.Import{Digest: *digest, After: r.View().Abroad[name].Imports}})
}

func TestARestoreDoesNotTakeBackALimitThatHasMoved(t *testing.T) {
	milano, roma := founded(t, "milano"), founded(t, "roma")
	milano.policy(homedIn("milano"))
	file := milano.backup("a")
	roma.hear(milano)
	roma.accepts(state.Command{Policy: &state.SetPolicy{Source: []byte(homedIn("roma")), Over: roma.View().Policies.Number, Gone: []bucket.Region{"milano"}}})

	again := founded(t, "milano")
	again.hear(roma)
	again.restore(file)
	equal(t, "roma decides", roma.View().Decides(roma.key().Limit), true)
	equal(t, "milano decides", again.View().Decides(roma.key().Limit), false)
	equal(t, "the policy", again.View().Policies.Stamp(), roma.View().Policies.Stamp())
}

func TestARestoreKeepsWhatOtherRegionsGaveBack(t *testing.T) {
	const both = `{regions: [milano, roma], limits: [{name: daily, rate: 100/day, allowance: 10, home: milano}, {name: local, rate: 100/day}]}`
	milano, roma := founded(t, "milano"), founded(t, "roma")
	milano.policy(both)
	local := bucket.Key{Limit: milano.View().Policies.Current.Limits[1].ID, Subject: subject}
	milano.append(milano.commit(25, func(_ *state.Part, r *state.Record) { r.Key = local }))
	milano.append(milano.commit(10, nil))
	file := milano.backup("a")
	milano.append(milano.commit(50, nil))
	milano.accepts(state.Command{Override: state.OverrideOf(milano.key(), &bucket.Override{Note: "since the save"})})
	for range 3 {
		roma.hear(milano)
	}

	again := founded(t, "milano")
	exchange := func() {
		for range 6 {
			again.hear(roma)
			roma.hear(again)
			for _, r := range []*region{again, roma} {
				if r.View().IsTurning() {
					r.sequence++
					release := &state.Part{Partition: partition, Epoch: r.View().Owners[partition].Epoch, Release: true, Heir: "a"}
					r.append(state.Proposal(state.NewCommit(r.process("a"), r.sequence).Add(release)))
				}
			}
		}
	}
	exchange()
	equal(t, "left by the copy, less an allowance", again.left(), 40)
	again.restore(file)
	exchange()
	equal(t, "milano decides", again.View().Decides(again.key().Limit), true)
	equal(t, "left, less another", again.left(), 30)
	equal(t, "left in roma", roma.left(), 30)
	equal(t, "override", again.View().Override(again.key(), again.now).Note, "since the save")
	equal(t, "left of the other limit", leftIn(again.Machine, local, again.View().Policies.Current.Limits[1].Rules[0], again.now), 75)
}

func TestOtherRegionsFollowARestore(t *testing.T) {
	milano, roma := founded(t, "milano"), founded(t, "roma")
	milano.policy(homedIn("milano"))
	milano.append(milano.commit(70, nil))
	file := milano.backup("a")
	milano.append(milano.commit(20, nil))
	follow := func(want bucket.Units) {
		t.Helper()
		for range 3 {
			roma.hear(milano)
		}
		equal(t, "left of the copy", roma.left(), want)
	}
	follow(80)

	// A copy is no use of the region that keeps it, and comes again after a restore there.
	records, _ := roma.Holdings()
	equal(t, "roma's own records", records, 0)
	stale := roma.backup("a")

	milano.restore(file)
	follow(30)
	roma.restore(stale)
	follow(30)
}

func TestLimitsWithAHomeFitOnlyTheirOwnRegion(t *testing.T) {
	milano := founded(t, "milano")
	milano.policy(daily)
	equal(t, "without one", founded(t, "roma").upload("u", milano.backup()), "")
	milano.policy(homedIn("milano"))
	equal(t, "with one", founded(t, "roma").upload("u", milano.backup()), state.Elsewhere)
}
