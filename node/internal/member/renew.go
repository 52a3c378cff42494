package member

import (
	"context"
	"slices"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// renewEvery leaves most of a term in hand when a leader is lost, which is enough for
// two elections.
const renewEvery = state.Term / 8

type renewal struct {
	sequence state.Sequence
	sent     clock.Reading
	intent   state.Intent
	// clockAgrees says that the wall clock agreed with the voters'. If not, the renewal
	// keeps the member's place but gives it no term to decide in.
	clockAgrees bool
}

// renew renews the term at intervals, and at once when there is something new to say.
// It does not wait on one renewal past the time for the next: what counts is that the
// replica accepts it.
func (m *Member) renew(ctx context.Context) {
	last, began := &renewal{}, m.Now()
	for settled := false; clock.Sleep(ctx, tick); {
		now := m.Now()
		next := &renewal{sequence: last.sequence + 1, sent: now, intent: state.Serving, clockAgrees: !m.Agreement.Off(now)}
		switch {
		case m.stopping.Load():
			next.intent = state.Stopping
		case !next.clockAgrees:
			next.intent = state.Aside
		}
		if settled && next.intent == last.intent && now.Within(renewEvery-tick/2, last.sent) || !m.mayRenew() {
			continue
		}
		if !m.Joined() && now.Mono-began.Mono < state.Term && m.awaitsOtherRegions() {
			continue
		}
		m.mu.Lock()
		last, m.sent[int(next.sequence)%len(m.sent)] = next, next
		m.mu.Unlock()

		v := m.Owner.View()
		r := &state.Renew{
			Process: m.Self, Contact: m.Contact, Sequence: next.sequence, Intent: next.intent,
			Seen: v.At, Flushed: m.Owner.Flushed(),
		}
		if self := v.Member(m.Self.ID); self != nil {
			r.TermsEnded = self.TermsEnded
		}
		result, err := m.propose(ctx, renewEvery, state.Command{Renew: r})
		if err == nil {
			m.refusal.Store(&result.Refusal)
		}
		// A replica that is a step behind soon catches up; other refusals last.
		settled = err == nil && (result.Refusal != state.Stale && result.Refusal != state.Behind || next.sequence%8 == 0)
	}
}

// mayRenew holds the first renewal back until the clock has been compared with the
// leader's. A cluster that has yielded lets its terms lapse, so that it has no owners.
func (m *Member) mayRenew() bool {
	leader := m.Group.Leader()
	return leader != "" && !m.Belonging.Yielded() && m.Group.Has(m.Self.ID) && (m.Joined() || m.surveyed.Load())
}

// awaitsOtherRegions reports whether this member would take partitions from the others before
// all who send checks to this region can reach it. Their handshakes can outlast a check.
func (m *Member) awaitsOtherRegions() bool {
	v := m.Owner.View()
	relieved := slices.ContainsFunc(v.Members, func(other state.Member) bool { return other.ID != m.Self.ID && other.Eligible() })
	if !relieved || v.Owned(m.Self.ID) > 0 || !v.IsHome() {
		return false
	}
	for _, a := range v.Abroad {
		if slices.ContainsFunc(a.Peers, func(p state.Peer) bool { return !m.Mesh.CalledBy(p.ID) }) {
			return true
		}
	}
	return false
}

// accept extends the term if a view shows a new renewal of this process.
func (m *Member) accept(v *state.View) {
	self := v.Running(m.Self)
	if self == nil || !self.Live {
		return
	}
	m.mu.Lock()
	r := m.sent[int(self.Renewal)%len(m.sent)]
	m.mu.Unlock()
	if r == nil || r.sequence != self.Renewal || m.accepted.Swap(r) == r {
		return
	}
	m.Leases.InContact()
	if r.clockAgrees {
		m.Owner.Renewed(r.sent)
	}
}

func (m *Member) claim(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case claim := <-m.claims:
			// Whatever the result, the next view shows what is still to be claimed.
			_, _ = m.propose(ctx, state.Term/4, state.Command{Claim: &claim})
			clock.Sleep(ctx, 2*tick)
		}
	}
}

func (m *Member) propose(ctx context.Context, within time.Duration, c state.Command) (state.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return m.Proposer.Propose(ctx, c.Proposal())
}

// foundersWait is how long the first owners wait for the other founders' first
// renewals, so that a new region starts balanced.
const foundersWait = state.Term
