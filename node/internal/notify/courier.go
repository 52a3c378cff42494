package notify

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

const (
	// SendTimeout is how long a receiver has for one warning. Standard Webhooks suggests 15 to 30 s.
	SendTimeout = 15 * time.Second
	// A round sends up to roundSize warnings, lanes at a time, and has one entry in the log. So a
	// crash repeats that many at most.
	roundSize = 64
	lanes     = 8
	// maxCauseBytes bounds what a failure puts in the log.
	maxCauseBytes = 256
)

// enlist tells the region which channels this node has, unless it knows.
func (s *Service) enlist(ctx context.Context, v *state.View) {
	channels := slices.Sorted(maps.Keys(s.Receivers))
	if !slices.Equal(channels, v.Couriers[s.Replica.Self.ID]) {
		s.propose(ctx, &state.Warn{Courier: &state.Enlist{Process: s.Replica.Self, Channels: channels}})
	}
}

// deliver sends a channel's warnings whenever it is this node's turn, until ctx ends.
func (s *Service) deliver(ctx context.Context, channel warning.Channel) {
	for clock.Sleep(ctx, pollEvery) {
		for due := s.due(channel); len(due) > 0; due = s.due(channel) {
			outcome := s.sendRound(ctx, channel, due)
			if !s.report(ctx, outcome) {
				return
			}
		}
	}
}

// report puts a round's outcome in the log, and returns false if ctx ends first. It keeps trying, since
// otherwise every change of leader would have the round sent again.
func (s *Service) report(ctx context.Context, outcome *state.Delivery) bool {
	// A send that the node's own stop cut short is no failure of the receiver's, and is not reported.
	for ctx.Err() == nil {
		if s.propose(ctx, &state.Warn{Delivery: outcome}) {
			return true
		}
		clock.Sleep(ctx, pollEvery)
	}
	return false
}

func (s *Service) due(channel warning.Channel) []*state.Waiting {
	v := s.Replica.View()
	if len(v.Warnings.Queue) == 0 || s.Replica.Stale() {
		return nil
	}
	if courier := v.Courier(channel); courier == nil || courier.Process != s.Replica.Self {
		return nil
	}
	return v.DueWarnings(channel, s.Replica.Time(), roundSize)
}

// sendRound keeps each subject to one lane, so that its 80% goes out before its 100%. A lane ends at
// its first failure, or once it has taken SendTimeout, and leaves the rest to the next round.
func (s *Service) sendRound(ctx context.Context, channel warning.Channel, due []*state.Waiting) *state.Delivery {
	var byLane [lanes][]*warning.Event
	for _, w := range due {
		lane := crc32.ChecksumIEEE([]byte(w.Event.Subject)) % lanes
		byLane[lane] = append(byLane[lane], &w.Event)
	}
	var (
		mu      sync.Mutex
		sending sync.WaitGroup
	)
	outcome := &state.Delivery{Channel: channel}
	for _, events := range byLane {
		sending.Go(func() {
			sent, err := s.sendLane(ctx, s.Receivers[channel], events)
			mu.Lock()
			defer mu.Unlock()
			for _, e := range events[:sent] {
				outcome.Delivered = append(outcome.Delivered, e.ID)
			}
			if err != nil {
				outcome.Failed, outcome.Cause = append(outcome.Failed, events[sent].ID), s.cause(err)
			}
		})
	}
	sending.Wait()
	return outcome
}

func (s *Service) sendLane(ctx context.Context, to warning.Receiver, events []*warning.Event) (sent int, err error) {
	began := s.Replica.Now().Mono
	for _, e := range events {
		limited, cancel := context.WithTimeout(ctx, SendTimeout)
		err = to.Send(limited, e)
		cancel()
		if err != nil {
			break
		}
		sent++
		if s.Replica.Now().Mono-began >= SendTimeout {
			break
		}
	}
	return sent, err
}

func (s *Service) cause(err error) string {
	text := "from " + s.Replica.Name + ": " + err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxCauseBytes)], "")
}
