package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// publishEvery is how long denials are gathered for.
	publishEvery = 5 * time.Second
	// maxQueued events wait for the brokers, each for at most deliveryTimeout. Denials leave
	// a fifth of the room to plans.
	maxQueued, maxQueuedDenials = 10_000, 8_000
	deliveryTimeout             = time.Minute
)

var errQueueFull = errors.New("the queue is full: the brokers are out of reach, or too slow")

// A kind is a type of event.
type kind uint8

const (
	denied kind = iota
	exhausted
	kinds
)

func (k kind) String() string { return [...]string{"denied", "exhausted"}[k] }

// An event is a message's value.
type event struct {
	Type    string    `json:"type"`
	Time    time.Time `json:"time"`
	Region  string    `json:"region"`
	Node    string    `json:"node"`
	Limit   string    `json:"limit"`
	Variant string    `json:"variant,omitempty"`
	// Subject is left out for the subjects that were too many to tell apart.
	Subject    string            `json:"subject,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`

	// Of denials.
	Status   bucket.Status `json:"status,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Count    uint64        `json:"count,omitempty"`
	Degraded uint64        `json:"degraded,omitempty"`

	// Of a plan.
	Capacity bucket.Units    `json:"capacity,omitempty"`
	Currency bucket.Currency `json:"currency,omitempty"`
	ResetMs  int64           `json:"reset_ms,omitempty"`
}

// A publisher makes events of denials. A check only adds to a tally.
type publisher struct {
	node  Node
	topic string
	shown []string
	dial  []kgo.Opt
	// These are publishEvery and deliveryTimeout, except in tests.
	every, patience time.Duration

	// Plans have their own tally, so that no flood of other denials crowds them out.
	tallies   [kinds]tally
	announced announced

	published, lost [kinds]atomic.Uint64
	failures        failureLog
	// recreated says that the client holds on to a topic that is gone.
	recreated atomic.Bool
	// warnings is the client of Send, while the bridge runs.
	warnings atomic.Pointer[kgo.Client]
}

func newPublisher(cfg Config, dial []kgo.Opt, log *slog.Logger) *publisher {
	return &publisher{
		topic: cfg.EventsTopic, shown: cfg.Shown, dial: dial, every: publishEvery, patience: deliveryTimeout,
		failures: failureLog{log: log, began: "cannot publish events to Kafka, so some are lost", over: "publishing events to Kafka again"},
	}
}

func (p *publisher) observe(c *bucket.Check, d *bucket.Decision) {
	if d.Allowed {
		for i := range d.Limits {
			if o := &d.Limits[i]; o.Rule.Status == bucket.StatusPaymentRequired {
				p.announced.admitted(keyOf(o))
			}
		}
		return
	}
	cause := &d.Limits[d.Cause]
	describe := func(r *row) { p.describe(r, cause.Rule.Limit, c.Attributes) }
	p.tallies[denied].add(d, describe)
	// A degraded denial means that this node's lease ran out, and the plan itself may not have.
	if d.Status == bucket.StatusPaymentRequired && d.Reason == bucket.Exhausted && !d.Degraded && !p.announced.has(keyOf(cause)) {
		p.tallies[exhausted].add(d, describe)
	}
}

func keyOf(o *bucket.Outcome) bucket.Key {
	return bucket.Key{Limit: o.Rule.Limit.ID, Subject: o.Subject}
}

// describe copies the attributes that both make up the subject and may be shown.
func (p *publisher) describe(r *row, l *bucket.Limit, attributes []bucket.Attribute) {
	r.values = slices.Grow(r.values, len(p.shown))[:len(p.shown)]
	for i := range r.values {
		r.values[i] = r.values[i][:0]
	}
	p.node.Policy().EachCounted(l, attributes, func(name, value string) {
		if i := slices.Index(p.shown, name); i >= 0 && len(value) <= maxShownBytes {
			r.values[i] = append(r.values[i][:0], value...)
		}
	})
}

// connect returns a client, which dials when it has something to send.
func (p *publisher) connect() (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Clip(p.dial),
		kgo.DefaultProduceTopic(p.topic), kgo.MaxBufferedRecords(maxQueued),
		kgo.RecordDeliveryTimeout(p.patience), kgo.AllowIdempotentProduceCancellation(),
	)...)
}

func (p *publisher) run(ctx context.Context) {
	client, err := p.connect()
	if err != nil {
		p.failures.note(err)
		return
	}
	defer client.Close()
	for sleep(ctx, p.every) {
		p.publish(client)
	}
	p.publish(client)
	last, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	_ = client.Flush(last) // Close counts what is left as lost.
}

func (p *publisher) publish(client *kgo.Client) {
	if p.recreated.Swap(false) {
		client.PurgeTopicsFromProducing(p.topic)
	}
	now := p.node.Now()
	p.announced.expire(bucket.At(now))
	for _, r := range p.tallies[exhausted].take() {
		if r.rest {
			p.lost[exhausted].Add(r.count)
		} else if p.announced.add(r.Key, bucket.At(now), r.retry) {
			p.send(client, exhausted, &r, now)
		}
	}
	for _, r := range p.tallies[denied].take() {
		if client.BufferedProduceRecords() < maxQueuedDenials {
			p.send(client, denied, &r, now)
		} else {
			p.sent(denied, r.Key, errQueueFull)
		}
	}
}

func (p *publisher) send(client *kgo.Client, k kind, r *row, now time.Time) {
	e := p.eventOf(k, r, now)
	value, _ := json.Marshal(e) // It has only text, numbers and the time.
	// One subject's events stay in order.
	record, key := &kgo.Record{Key: []byte(cmp.Or(e.Subject, e.Limit)), Value: value}, r.Key
	client.TryProduce(context.Background(), record, func(_ *kgo.Record, err error) { p.sent(k, key, err) })
}

func (p *publisher) eventOf(k kind, r *row, now time.Time) event {
	self := p.node.Identity()
	e := event{
		Type: k.String(), Time: now.UTC().Truncate(time.Millisecond), Region: self.Region, Node: self.Node,
		Limit: r.limit, Variant: r.variant, Attributes: map[string]string{},
	}
	if !r.rest {
		e.Subject = r.Subject.String()
	}
	for i, value := range r.values {
		if len(value) > 0 {
			e.Attributes[p.shown[i]] = string(value)
		}
	}
	if k == denied {
		e.Status, e.Reason, e.Count, e.Degraded = r.status, r.reason.String(), r.count, r.degraded
	} else {
		e.Capacity, e.Currency, e.ResetMs = r.capacity, r.currency, r.reset.Milliseconds()
	}
	return e
}

func (p *publisher) sent(k kind, key bucket.Key, err error) {
	p.failures.note(err)
	if err == nil {
		p.published[k].Add(1)
		return
	}
	if k == exhausted {
		p.announced.forget(key) // Its next denial tries again.
	}
	if errors.Is(err, kerr.UnknownTopicID) {
		p.recreated.Store(true)
	}
	p.lost[k].Add(1)
}
