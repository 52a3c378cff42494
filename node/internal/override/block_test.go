package override_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func set(t *testing.T, n *rig.Node, user string, o bucket.Override) bucket.Subject {
	t.Helper()
	info, err := service(n).Set(t.Context(), "plan", rig.User(user), o)
	rig.Must(t, err)
	return info.Subject
}

func in(d time.Duration) bucket.Instant { return bucket.At(time.Now().Add(d)) }

func TestAnOverrideIsBackAfterABlock(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		set(t, n, "a", bucket.Override{Rate: six, Note: "contract"})
		n.Passes("a", 2)
		set(t, n, "a", bucket.Override{Block: true, Expires: in(2 * time.Second)})
		rig.Equal(t, "passed during it", n.Passes("a", 1), 0)
		rig.Equal(t, "beneath it", service(n).List()[0].Beneath.Note, "contract")
		time.Sleep(2 * time.Second)
		set(t, n, "neighbour", bucket.Override{Rate: six})
		rig.Equal(t, "passed after it", n.Passes("a", 9), 4)
	})
}

func TestAnOverrideCanEndDuringABlock(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		n.Passes("a", 3)
		set(t, n, "a", bucket.Override{Rate: bucket.Rate{Count: 1, Period: time.Second}, Capacity: 3, Expires: in(time.Second)})
		set(t, n, "a", bucket.Override{Block: true, Expires: in(5 * time.Second)})
		time.Sleep(2 * time.Second)
		rig.Equal(t, "beneath it", service(n).List()[0].Beneath, nil)
		time.Sleep(3 * time.Second)
		rig.Equal(t, "passed, having refilled at 1/s for a second", n.Passes("a", 3), 1)
	})
}

func TestEachLayerIsSetAndDeletedApart(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		s, subject := service(n), set(t, n, "a", bucket.Override{Block: true})
		set(t, n, "a", bucket.Override{Rate: six})
		rig.Equal(t, "passed with a rate that was set during a block", n.Passes("a", 1), 0)
		rest, err := s.DeleteLayer(t.Context(), "plan", subject, "")
		rig.Must(t, err)
		rig.Equal(t, "left by a deletion", *rest, bucket.Override{Rate: six})
		_, err = s.DeleteLayer(t.Context(), "plan", subject, state.BlockLayer)
		rig.Is(t, err, fail.ErrNotFound)
		rig.Equal(t, "passed once it is lifted", n.Passes("a", 2), 2)

		set(t, n, "a", bucket.Override{Block: true})
		_, err = s.DeleteLayer(t.Context(), "plan", subject, state.NumbersLayer)
		rig.Must(t, err)
		rig.Equal(t, "passed with the rate deleted beneath a block", n.Passes("a", 1), 0)
		rig.Must(t, s.Delete(t.Context(), "plan", subject))
		rig.Equal(t, "passed under the policy", n.Passes("a", 9), 1)
	})
}

func TestADenialSaysWhatItIs(t *testing.T) {
	type told struct {
		reason    bucket.Reason
		subreason bucket.Subreason
		retry     time.Duration
		detail    string
	}
	rig.Run(t, `limits: [{name: plan, per: user, rate: 0/s, burst: 2}]`, func(t *testing.T, n *rig.Node) {
		set(t, n, "for a while", bucket.Override{Block: true, Expires: in(15 * time.Minute)})
		set(t, n, "for good", bucket.Override{Block: true})
		n.Passes("trial", 2)
		for _, cutOff := range []bool{false, true} {
			left := 15 * time.Minute
			if cutOff {
				n.CutOff()
				left -= state.Term + time.Millisecond
			}
			for user, want := range map[string]told{
				"for a while": {bucket.Exhausted, bucket.Blocked, left, "Access is blocked for now."},
				"for good":    {bucket.TooLarge, bucket.Blocked, 0, "Access is blocked."},
				"trial":       {bucket.TooLarge, bucket.Spent, 0, "The quota is used up, and does not renew."},
			} {
				d := n.Check(user)
				rig.Equal(t, user, told{d.Reason, d.Subreason, d.RetryAfter.Round(time.Second), d.Detail}, told{want.reason, want.subreason, want.retry.Round(time.Second), want.detail})
			}
		}
	})
}

func TestNumbersThatExpireWithABlockLeaveAContract(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		set(t, n, "a", bucket.Override{Rate: six})
		set(t, n, "a", bucket.Override{Block: true, Capacity: 50, Expires: in(time.Second)})
		rig.Equal(t, "passed during it", n.Passes("a", 1), 0)
		time.Sleep(time.Second)
		rig.Equal(t, "passed after it", n.Passes("a", 9), 6)
	})
}
