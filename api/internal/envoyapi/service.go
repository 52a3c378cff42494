// Package envoyapi answers Envoy's RateLimitService, version 3.
//
// Each descriptor is a check of its own, all or nothing among the limits that it
// meets. The request is over its limit if any of them is denied, and the others
// are charged all the same, as envoyproxy/ratelimit charges them.
package envoyapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/envoy"
	"github.com/varco-limiter/varco/node"
)

// Service decides descriptors.
type Service struct {
	Limiter *call.Limiter
	// Policy returns the one in force, or nil before the first.
	Policy func() *policy.Policy
	// AdmitRefund, if set, is asked about the caller before each refund, and gives the context for it.
	AdmitRefund func(context.Context) (context.Context, error)
}

// ShouldRateLimit answers an encoded RateLimitRequest. A denial is never an error,
// which Envoy would let through. Neither is overload: the limits' on_partition answers then.
func (s *Service) ShouldRateLimit(ctx context.Context, message []byte) (*rls.RateLimitResponse, error) {
	class := classOf(message)
	ticket, overloaded := s.Limiter.Load.Enter(class, len(message))
	if overloaded != nil && class == shed.LargeBatch {
		return nil, overloaded
	}
	if overloaded == nil {
		defer ticket.Leave()
	}
	var r request
	if err := r.decode(message); err != nil {
		return nil, err
	}
	if overloaded == nil {
		ticket.Decoded(len(r.descriptors))
	}
	checks, err := s.checks(ctx, &r)
	if err != nil {
		return nil, err
	}
	// Refunds go first, since they may make room. The other checks go as one batch.
	refunded, batch := make(map[int]*bucket.Decision), checks[:0]
	for i := range checks {
		if !r.descriptors[i].refund {
			batch = append(batch, checks[i])
			continue
		}
		if overloaded != nil { // A refund needs its owner, so it is given up as in an outage.
			refunded[i] = &bucket.Decision{Allowed: true}
			continue
		}
		d, err := s.refund(ctx, &checks[i])
		if err != nil {
			return nil, afterRefunds(len(refunded), err)
		}
		refunded[i] = d
	}
	decisions := make([]bucket.Decision, len(batch))
	ctx, span := s.Limiter.Tracing.Start(ctx, call.Batch, s.Limiter.Tracing.ParentIn(ctx))
	err = overloaded
	if err == nil {
		err = s.Limiter.Node.CheckBatch(ctx, batch, decisions)
	}
	err = s.Limiter.FallBack(ctx, err, batch, decisions)
	call.EndSpan(span, decisions, err)
	if err != nil {
		return nil, afterRefunds(len(refunded), err)
	}
	response, next := respond(decisions), 0
	for i := range r.descriptors {
		d := refunded[i]
		if d == nil {
			d, next = &decisions[next], next+1
		}
		response.Statuses = append(response.Statuses, statusOf(d))
	}
	return response, nil
}

// maxGatewayDescriptors is far more than a gateway sends for one request. An end user can make a
// message long, but cannot add descriptors, so only their number tells a batch.
const maxGatewayDescriptors = 100

func classOf(message []byte) shed.Class {
	descriptors := 0
	for r := wire.Read(message); r.Next(); {
		if r.Tag == tagDescriptors {
			descriptors++
		}
		if descriptors > maxGatewayDescriptors {
			return shed.LargeBatch
		}
	}
	return shed.Single
}

// afterRefunds keeps a request from being sent to another node once it has refunded something.
// Envoy's refunds have no id, so they would count again.
func afterRefunds(refunds int, err error) error {
	if refunds == 0 {
		return err
	}
	return fmt.Errorf("%w, so %w: its negative hits may have been refunded", err, node.ErrOutcomeUnknown)
}

// refund gives up on an owner that is out of reach, and on a caller who may not refund.
// That leaves the bucket stricter, where an error would let the request past its other
// descriptors.
func (s *Service) refund(ctx context.Context, c *bucket.Check) (*bucket.Decision, error) {
	if s.AdmitRefund != nil {
		admitted, refusal := s.AdmitRefund(ctx)
		if refusal != nil {
			return &bucket.Decision{Allowed: true}, nil
		}
		ctx = admitted
	}
	var d bucket.Decision
	err := s.Limiter.Node.Charge(ctx, c, &d)
	if errors.Is(err, node.ErrUnavailable) {
		return &bucket.Decision{Allowed: true}, nil
	}
	return &d, err
}

// checks returns one for each descriptor. It has to know the limits that they meet:
// an override names none, and a limit may replace another descriptor's.
func (s *Service) checks(ctx context.Context, r *request) ([]bucket.Check, error) {
	p := s.Policy()
	if p == nil {
		p = new(policy.Policy)
	}
	checks, met := make([]bucket.Check, len(r.descriptors)), make([][]bucket.Draw, len(r.descriptors))
	if err := call.Confine(ctx, checks); err != nil {
		return nil, err
	}
	replaced := make(map[*bucket.Limit]bool)
	for i := range checks {
		c, d := &checks[i], &r.descriptors[i]
		c.Attributes = d.Attributes(r.domain)
		if s.Limiter.Enrich != nil {
			c.Attributes = s.Limiter.Enrich(c.Attributes)
		}
		var err error
		met[i], err = p.Match(c, nil)
		if err == nil {
			err = d.price(c, met[i])
		}
		if err != nil {
			return nil, within(i, err)
		}
		for _, draw := range met[i] {
			for _, l := range p.ReplacesFor(draw.Rule.Limit, c) {
				replaced[l] = true
			}
		}
	}
	for i := 0; i < len(checks) && len(replaced) > 0; i++ {
		var names []string
		for _, draw := range met[i] {
			if l := draw.Rule.Limit; replaced[l] {
				names = append(names, l.Name)
			}
		}
		checks[i].Attributes = append(slices.Clip(checks[i].Attributes), bucket.Attribute{Name: policy.Replaced, Value: strings.Join(names, " ")})
	}
	return checks, nil
}

// price gives c the hits and the override of d, for the limits that it meets.
func (d *descriptor) price(c *bucket.Check, met []bucket.Draw) error {
	hits := d.hits
	for _, draw := range met {
		if !c.Reaches(draw.Rule.Limit) {
			continue
		}
		hits = min(hits, bucket.MaxUnits/draw.Rule.Cost) // too many is a denial, not an overflow
		if l := draw.Rule.Limit; l.CallerRate && d.Override.Period != 0 {
			if err := policy.CheckRate(l, d.Override); err != nil {
				return bucket.Invalid("limit", "%v", err)
			}
			c.Rates = append(c.Rates, bucket.CallerRate{Limit: l.Name, Rate: d.Override})
		}
	}
	if d.refund {
		hits = -hits
	}
	c.Cost, c.Units = hits, []bucket.Amount{{Unit: envoy.Hits, Units: hits}}
	return nil
}
