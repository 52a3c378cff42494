package admin

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

// SetOverride gives a subject its own numbers.
func (s *Service) SetOverride(ctx context.Context, r *varcov1.SetOverrideRequest) (*varcov1.Override, error) {
	h := lasting
	if r.Block {
		h = outage
	}
	attributes, err := s.subjectToChange(r.Limit, r.Attributes, h)
	if err != nil {
		return nil, err
	}
	draw, err := s.selected(r.Limit, attributes)
	if err != nil {
		return nil, err
	}
	override, err := readOverride(r, draw.Rule.Limit)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	info, err := s.Node.SetOverride(ctx, r.Limit, attributes, override)
	if input, ok := errors.AsType[*bucket.InputError](err); ok && input.Field == "burst" && r.Max != nil {
		err = bucket.Invalid("max", "%s", input.Problem) // The node calls any capacity a burst.
	}
	s.auditSubject(ctx, "override set", err, r.Limit, r.Attributes, fields(r, "rate", "burst", "max", "starts_on", "block", "expires_at", "note")...)
	if err != nil {
		return nil, err
	}
	answer := s.overrideOf(info)
	answer.OnlyInRegion = s.onlyInRegion(r.Limit)
	for layer := info.Replaced; layer != nil; layer = layer.Beneath {
		was := s.overrideOf(node.OverrideInfo{Limit: info.Limit, Override: *layer})
		answer.Replaced = append(answer.Replaced, &varcov1.ReplacedOverride{
			Rate: was.Rate, Burst: was.Burst, Max: was.Max, StartsOn: was.StartsOn, Block: was.Block, ExpiresAt: was.ExpiresAt, Note: was.Note,
		})
	}
	return answer, nil
}

// onlyInRegion names this region if there are others, and a change under a limit does not reach them.
func (s *Service) onlyInRegion(limit string) string {
	if l := s.named(limit); l == nil || l.Home != "" {
		return ""
	}
	regions := s.Node.Regions()
	for _, region := range regions {
		if region.State == node.Here && len(regions) > 1 {
			return region.Name
		}
	}
	return ""
}

// readOverride leaves validation to the node, except for what a bucket.Override cannot show it:
// whether a zero was sent or left out, and whether the capacity came as burst or as max.
func readOverride(r *varcov1.SetOverrideRequest, limit *bucket.Limit) (bucket.Override, error) {
	if r.BurstText != "" {
		burst, err := readAmount("burst", limit.Currency, 0, r.BurstText)
		if err != nil {
			return bucket.Override{}, err
		}
		r.Burst = new(int64(burst))
	}
	o := bucket.Override{Capacity: bucket.Units(r.GetBurst() + r.GetMax()), StartsOn: int(r.GetStartsOn()), Block: r.Block, Note: r.Note}
	switch {
	case r.Burst != nil && !limit.Algorithm.Refills():
		return o, bucket.Invalid("burst", "is for token and leaky buckets, and %s is a %s limit", limit.Name, limit.Algorithm)
	case r.Max != nil && limit.Algorithm != bucket.Concurrency:
		return o, bucket.Invalid("max", "is for concurrency limits, and %s is a %s limit", limit.Name, limit.Algorithm)
	case r.Burst != nil && *r.Burst < 1:
		return o, bucket.Invalid("burst", "must be from %s to %s; to deny everything, use block", limit.Currency.Number(1), limit.Currency.Amount(bucket.MaxUnits))
	case r.Max != nil && *r.Max < 1:
		return o, bucket.Invalid("max", "must be from 1 to %d; to deny everything, use block", bucket.MaxHolds)
	case r.StartsOn != nil && *r.StartsOn == 0:
		return o, bucket.Invalid("starts_on", "must be a day of the month, from 1 to 31")
	}
	if r.Rate != "" {
		var err error
		o.Rate, err = readRate(limit.Currency, r.Rate)
		if err != nil {
			return o, call.Within("rate", err)
		}
	}
	expires, err := expiry(r.ExpiresAt)
	if !expires.IsZero() {
		o.Expires = bucket.At(expires)
	}
	return o, err
}

// DeleteOverride removes an override.
func (s *Service) DeleteOverride(ctx context.Context, r *varcov1.DeleteOverrideRequest) (*varcov1.DeleteOverrideResponse, error) {
	layer := state.Layer(r.Only)
	if layer != "" && layer != state.BlockLayer && layer != state.NumbersLayer {
		return nil, bucket.Invalid("only", "must be %s or %s", state.BlockLayer, state.NumbersLayer)
	}
	subject, err := s.subjectOf(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	rest, err := s.Node.DeleteOverrideLayer(node.WithNote(ctx, r.Note), r.Limit, subject, layer)
	s.audit(ctx, "override delete", err, append([]any{"limit", r.Limit, "subject", subject.String()}, fields(r, "note")...)...)
	if err != nil {
		return nil, err
	}
	response := &varcov1.DeleteOverrideResponse{Limit: r.Limit, Subject: subject.String(), OnlyInRegion: s.onlyInRegion(r.Limit)}
	if rest != nil {
		response.Remaining = s.overrideOf(node.OverrideInfo{Limit: r.Limit, Subject: subject, Override: *rest})
	}
	return response, nil
}

// aboutSubject is a request that names a subject by its attributes or by its hash.
type aboutSubject interface {
	GetLimit() string
	GetAttributes() map[string]string
	GetSubject() string
}

func (s *Service) subjectOf(r aboutSubject) (bucket.Subject, error) {
	if r.GetSubject() == "" {
		attributes, err := s.subjectToChange(r.GetLimit(), r.GetAttributes(), passing)
		if err != nil {
			return bucket.Subject{}, err
		}
		draw, err := s.selected(r.GetLimit(), attributes)
		return draw.Subject, err
	}
	if len(r.GetAttributes()) > 0 {
		return bucket.Subject{}, bucket.Invalid("subject", "give this or the attributes, not both")
	}
	subject, ok := parseSubject(r.GetSubject())
	if !ok {
		return subject, bucket.Invalid("subject", "must be 32 hexadecimal digits, as a list of overrides or bans shows it")
	}
	return subject, nil
}

func parseSubject(text string) (_ bucket.Subject, ok bool) {
	hash, err := hex.DecodeString(text)
	if err != nil || len(hash) != 16 {
		return bucket.Subject{}, false
	}
	return bucket.Subject{Hi: binary.BigEndian.Uint64(hash), Lo: binary.BigEndian.Uint64(hash[8:])}, true
}

// oneSubject reads the attributes with which a caller names one subject of a limit. It refuses a
// pattern or a list.
func (s *Service) oneSubject(limit string, given map[string]string) ([]bucket.Attribute, error) {
	if p := s.Node.Policy(); p != nil {
		return p.Literal(limit, s.attributes(given))
	}
	return s.attributes(given), nil
}

var errNoPolicyYet = &node.Error{Kind: node.ErrNotReady, Cause: errors.New("it has no policy yet")}

func (s *Service) selected(limit string, attributes []bucket.Attribute) (bucket.Draw, error) {
	p := s.Node.Policy()
	if p == nil {
		return bucket.Draw{}, errNoPolicyYet
	}
	return p.Select(limit, attributes)
}

func (s *Service) named(limit string) *bucket.Limit {
	if p := s.Node.Policy(); p != nil {
		return p.Named(limit)
	}
	return nil
}

func (s *Service) overrideOf(info node.OverrideInfo) *varcov1.Override {
	currency := s.currencyOf(info.Limit)
	o := &varcov1.Override{
		Limit: info.Limit, Subject: info.Subject.String(), Currency: string(currency), Rate: rateText(currency, info.Rate), StartsOn: int32(info.StartsOn),
		Block: info.Block, ExpiresAt: timestampOf(info.Expires), Note: info.Note,
	}
	if limit := s.named(info.Limit); limit != nil && limit.Algorithm == bucket.Concurrency {
		o.Max = int64(info.Capacity)
	} else {
		o.Burst = int64(info.Capacity)
	}
	if info.Beneath != nil {
		under := s.overrideOf(node.OverrideInfo{Limit: info.Limit, Override: *info.Beneath})
		o.Beneath = &varcov1.OverrideBeneath{
			Rate: under.Rate, Burst: under.Burst, Max: under.Max, StartsOn: under.StartsOn, ExpiresAt: under.ExpiresAt, Note: under.Note,
		}
	}
	return o
}
