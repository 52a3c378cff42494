package kafka

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/warning"
)

func warningBridge(t *testing.T, cfg Config) *bridge {
	cfg.TopUpsTopic = ""
	return newBridge(cfg).start(t, &still{})
}

func TestAWarningIsPublishedWithOnlyTheAttributesThatMayBeShown(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	b := warningBridge(t, k.config())
	e := &warning.Event{ID: warning.ID{1}, Subject: "5f", Percent: 80, Attributes: map[string]string{"tenant": "acme", "api_key": "sk-live-1"}}
	eventually(t, "a delivery", func() bool { return b.Send(t.Context(), e) == nil })
	_, text := k.events(1)
	if !strings.HasPrefix(text, `5f {"type":"threshold","id":"`+e.ID.String()) || !strings.Contains(text, `"attributes":{"tenant":"acme"},"percent":80`) {
		t.Errorf("it came as %s", text)
	}
	if len(e.Attributes) != 2 {
		t.Error("the queue's own event was changed")
	}
}

func TestAWarningThatNoBrokerTookIsAFailure(t *testing.T) {
	t.Parallel()
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	b := warningBridge(t, Config{Connection: Connection{Brokers: []string{silent.Addr().String()}}, EventsTopic: events})
	eventually(t, "the client", func() bool { return b.publisher.warnings.Load() != nil })
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := b.Send(ctx, &warning.Event{}); err == nil || !strings.Contains(err.Error(), "deadline") {
		t.Errorf("got %v", err)
	}
}
