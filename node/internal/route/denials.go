package route

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

const (
	// rememberFor is the longest that a denial is answered without its owner.
	rememberFor = 500 * time.Millisecond
	// floodAfter is how many denials in that time make a flood. Fewer still go to the
	// owners, so that ordinary callers get exact figures and see a reset at once.
	floodAfter = 8
	// denialSlots bounds the memory. A flood that loses its slot just travels again.
	denialSlots = 4096
	// tenantSlots is how many of those the tenants of one fair bucket are spread over.
	tenantSlots = 64
)

// denials remembers the buckets that a flood is being denied by, so that it neither
// travels nor places holds on other limits.
type denials struct {
	// until is when the last remembered denial lapses. After that, checks skip the slots and their locks.
	until atomic.Int64
	slots [denialSlots]struct {
		sync.Mutex
		denial
	}
}

type denial struct {
	drawKey drawKey
	need    bucket.Units
	verdict bucket.Verdict
	count   int
	// Both are monotonic.
	at, until time.Duration
	// lapses is the same moment as until, on the wall clock. Both are checked, since a pause of
	// the machine may freeze either clock.
	lapses bucket.Instant
}

// drawKey is all that must be the same for a denial to apply again.
type drawKey struct {
	key      bucket.Key
	rule     bucket.RuleRef
	tenant   bucket.Tenant
	revision state.RevisionNumber
}

func drawKeyOf(d *bucket.Draw, v *state.View) drawKey {
	return drawKey{key: d.Key(), rule: d.Rule.Ref(), tenant: d.Tenant, revision: v.Policies.Number}
}

func slotOf(k bucket.Key) uint64 { return (k.Subject.Lo ^ uint64(k.Limit)) % denialSlots }

func tenantsSlot(k bucket.Key, t bucket.Tenant) uint64 {
	return (slotOf(k) + uint64(t)%tenantSlots) % denialSlots
}

// note takes an owner's verdict on a check that was sent no sooner than the given time.
// A denial that holds caused may end at any moment, so it is not remembered. Nor is one
// that counts towards a reputation.
func (ds *denials) note(d *bucket.Draw, v *state.View, verdict *bucket.Verdict, sent clock.Reading) {
	if verdict.Reason == bucket.Fits || verdict.Held || verdict.Watched || d.Rule.Limit.Shadow {
		return
	}
	lasts := rememberFor
	if verdict.Retry > 0 {
		lasts = min(lasts, verdict.Retry)
	}
	fresh := denial{drawKey: drawKeyOf(d, v), need: d.Need, verdict: *verdict, at: sent.Mono, until: sent.Mono + lasts, lapses: sent.Wall.Add(lasts)}
	s := &ds.slots[tenantsSlot(d.Key(), d.Tenant)]
	s.Lock()
	if s.drawKey == fresh.drawKey && sent.Mono-s.at <= 2*rememberFor {
		fresh.count = s.count
	}
	fresh.count = min(fresh.count+1, floodAfter)
	s.denial = fresh
	s.Unlock()
	if fresh.count == floodAfter && int64(fresh.until) > ds.until.Load() {
		ds.until.Store(int64(fresh.until))
	}
}

// recall reports whether a draw is still denied, and gives the verdict if so.
func (ds *denials) recall(d *bucket.Draw, v *state.View, now clock.Reading, verdict *bucket.Verdict) bool {
	s := &ds.slots[tenantsSlot(d.Key(), d.Tenant)]
	s.Lock()
	defer s.Unlock()
	if s.count < floodAfter || now.Mono >= s.until || now.Wall >= s.lapses || s.drawKey != drawKeyOf(d, v) || d.Need < s.need ||
		d.Need > s.verdict.Capacity && s.verdict.Reason != bucket.TooLarge {
		return false
	}
	age := max(now.Mono-s.at, 0)
	*verdict = s.verdict
	verdict.BanBegan = false
	verdict.Retry, verdict.Before.Reset = max(verdict.Retry-age, 0), max(verdict.Before.Reset-age, 0)
	verdict.Before.Next = max(verdict.Before.Next-age, 0)
	return true
}

// forget drops what is remembered of a bucket that this node has just changed.
func (ds *denials) forget(key bucket.Key) {
	for t := range bucket.Tenant(tenantSlots) {
		s := &ds.slots[tenantsSlot(key, t)]
		s.Lock()
		if s.drawKey.key == key {
			s.denial = denial{}
		}
		s.Unlock()
	}
}
