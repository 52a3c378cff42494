package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/bucket/warning"
)

// A warningEvent is the value of a warning's message.
type warningEvent struct {
	Type string `json:"type"`
	warning.Event
}

// Send publishes a warning to the topic of events, and returns once the brokers have it. It makes a
// Bridge with such a topic a warning.Receiver. The region's queue tries again after a failure, so
// unlike other events, a warning is not lost.
func (b *Bridge) Send(ctx context.Context, e *warning.Event) error {
	p, shown := b.publisher, *e
	shown.Attributes = maps.Clone(e.Attributes)
	maps.DeleteFunc(shown.Attributes, func(name, value string) bool {
		return !slices.Contains(p.shown, name) || len(value) > maxShownBytes
	})
	value, err := json.Marshal(warningEvent{Type: "threshold", Event: shown})
	if err != nil {
		return err
	}
	client := p.warnings.Load()
	if client == nil {
		return errors.New("this node is starting or stopping")
	}
	err = client.ProduceSync(ctx, &kgo.Record{Key: []byte(e.Subject), Value: value}).FirstErr()
	if errors.Is(err, kerr.UnknownTopicID) {
		client.PurgeTopicsFromProducing(p.topic) // It was deleted and made again.
	}
	if err != nil {
		return fmt.Errorf("the brokers did not take it: %w", err)
	}
	return nil
}

// serveWarnings keeps a client for Send until ctx ends. It is apart from that of the other events,
// so that no flood of denials fills its buffer.
func (p *publisher) serveWarnings(ctx context.Context) {
	client, err := p.connect()
	if err != nil {
		p.failures.note(err)
		return
	}
	defer client.Close()
	p.warnings.Store(client)
	<-ctx.Done()
	p.warnings.Store(nil)
}
