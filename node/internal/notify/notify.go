// Package notify turns the thresholds of a limit's `notify` into warnings, and delivers them.
//
// Delivery is at least once, not exactly once, and after a failure not in order. A receiver tells
// repeats by their ID.
//
// Nothing here is on the path of a check. The leader reads the region's usage from its replica,
// and proposes a warning for each threshold that is reached and has not fired. It goes by how
// usage stands, and not by how it changed, so a new leader finds whatever the last one missed.
// The log queues each warning once. For each channel one member, its courier, sends what is due,
// and then says so in the log.
package notify

import (
	"context"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// pollEvery is how often the leader looks for new warnings, and a courier for those that are due.
const pollEvery = 500 * time.Millisecond

// Service is one node's part in the region's warnings.
type Service struct {
	Replica *replica.Replica
	// Receivers has the channels that this node can deliver to.
	Receivers map[warning.Channel]warning.Receiver
	Peers     rpc.Client
	// Reaches reports whether this node has a working stream to another.
	Reaches func(state.MemberID) bool
}

// Run works until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var couriers sync.WaitGroup
	defer couriers.Wait()
	for channel := range s.Receivers {
		couriers.Go(func() { s.deliver(ctx, channel) })
	}
	var w *watch
	for clock.Sleep(ctx, pollEvery) {
		v := s.Replica.View()
		if v.Level() < state.Level2 || s.Replica.Stale() {
			continue
		}
		s.enlist(ctx, v)
		if len(v.Notifying) == 0 || !s.Replica.Leads() {
			w = nil
			continue
		}
		if w == nil || w.revision != v.Policies.Number {
			w = &watch{revision: v.Policies.Number}
		}
		if now := s.Replica.Now().Mono; now >= w.askAt {
			w.askAt = now + askAbroadEvery
			s.askAbroad(ctx, v, w)
		}
		s.look(ctx, w)
	}
}

// propose reports whether the log is known to have a change, now or from before.
func (s *Service) propose(ctx context.Context, w *state.Warn) bool {
	result, err := s.Replica.Command(ctx, state.Command{Warn: w})
	return err == nil && (result.Refusal == "" || result.Refusal == state.Unchanged)
}
