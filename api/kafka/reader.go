package kafka

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DefaultGroup starts the consumer group's name, unless Config.Group does.
const DefaultGroup = "varco"

const (
	// sessionTimeout is how long a crashed node keeps its part of the topic.
	sessionTimeout = 10 * time.Second
	lookupTimeout  = 10 * time.Second
	// lookUpEvery is how many of a reader's ticks pass between two lookups of the topic.
	lookUpEvery = 10
	// maxPolled bounds the grants in flight, and maxFetchBytes what one broker sends at once.
	maxPolled     = 256
	maxFetchBytes = 1 << 20
	// maxBatchBytes is what a compressed batch may grow to: 64 times the brokers' default.
	maxBatchBytes = 64 << 20
)

// Why a session ends with nothing wrong at the brokers.
var (
	errOutOfTouch = errors.New("this node is out of touch with its region")
	errRestored   = errors.New("the region was restored from a snapshot")
	errRecreated  = errors.New("the topic was deleted and made again")
)

// A reader is a node's member of its region's consumer group. It delivers each message at
// least once: an offset is committed only after every top-up before it is on record.
type reader struct {
	granter
	topic, group string
	dial         []kgo.Opt
	// pace is how often it looks at the node and the topic, and commits.
	pace     time.Duration
	failures failureLog
	reading  atomic.Bool
	// joined is the name of the last group that it was in.
	joined atomic.Value
}

func newReader(cfg Config, dial []kgo.Opt, log *slog.Logger) *reader {
	return &reader{
		granter: newGranter(log), topic: cfg.TopUpsTopic, group: cmp.Or(cfg.Group, DefaultGroup), dial: dial, pace: time.Second,
		failures: failureLog{log: log, began: "cannot read top-ups from Kafka; they wait there", over: "top-ups from Kafka are in order again"},
	}
}

func (r *reader) run(ctx context.Context) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 2 * r.pace, Multiplier: 2, MaxInterval: 10 * r.pace}
	for {
		pause := r.pace
		var err error
		if r.inTouch() {
			err = r.session(ctx)
		}
		r.reading.Store(false)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errRecreated):
			r.log.Warn("the topic of top-ups was deleted and made again: reading the new one from its start")
			fallthrough
		case err == nil, errors.Is(err, errOutOfTouch), errors.Is(err, errRestored):
			pauses.Reset()
		default:
			r.failures.note(err)
			pause = pauses.NextBackOff()
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// inTouch is false for a node that could grant nothing. It leaves the topic to the others.
func (r *reader) inTouch() bool { return r.node.Ready() == nil && !r.node.Stale() }

type topicID = [16]byte

// groupFor puts the IDs of the cluster and of the topic into the consumer group's name, because
// its offsets are valid only for that pair. A region that was restored has lost grants, and a
// topic that was made again has other messages at the same offsets: either gets a new group,
// which reads from the beginning. Two regions that share a name get different groups too.
func (r *reader) groupFor(topic topicID) string {
	self := r.node.Identity()
	sum := sha256.Sum256(fmt.Appendf(topic[:], "%s/%s", self.Cluster, r.topic))
	return fmt.Sprintf("%s.%s.%x", r.group, self.Region, sum[:6])
}

// session reads one topic until something goes wrong.
func (r *reader) session(ctx context.Context) error {
	// With few retries, a failure has its own cause, and not that time ran out.
	metadata, err := kgo.NewClient(append(r.dial, kgo.RequestRetries(2))...)
	if err != nil {
		return err
	}
	defer metadata.Close()
	id, err := r.lookUp(ctx, metadata)
	if err != nil {
		return err
	}

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// The client outlives the session by up to stopTimeout, to commit its offsets and leave the group.
	connected, disconnect := context.WithCancel(context.Background())
	defer disconnect()
	group, start := r.groupFor(id), kgo.NewOffset().AtStart()
	client, err := kgo.NewClient(append(r.dial,
		kgo.WithContext(connected), kgo.ConsumeTopics(r.topic), kgo.ConsumerGroup(group),
		kgo.ConsumeStartOffset(start), kgo.ConsumeResetOffset(start), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(r.pace), kgo.FetchMaxBytes(maxFetchBytes), kgo.MaxDecompressBatchBytes(maxBatchBytes),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(r.pace),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(r.pace),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
			r.reading.Store(true)
			before := r.joined.Swap(group)
			if before != group {
				r.log.Info("reading top-ups", "group", group)
			}
		}),
	)...)
	if err != nil {
		return err
	}
	var watcher sync.WaitGroup
	watcher.Go(func() { end(r.watch(ctx, metadata, id, group)) })
	end(r.consume(ctx, client, id))
	watcher.Wait()

	giveUp := time.AfterFunc(stopTimeout, disconnect)
	defer giveUp.Stop()
	client.Close() // which commits what is marked, and leaves the group
	return context.Cause(ctx)
}

// lookUp returns the topic's ID, which is zero from brokers older than 2.8.
func (r *reader) lookUp(ctx context.Context, metadata *kgo.Client) (topicID, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &r.topic}}
	response, err := request.RequestWith(ctx, metadata)
	if errors.Is(err, context.DeadlineExceeded) {
		return topicID{}, fmt.Errorf("no broker answered within %v", lookupTimeout)
	}
	if err != nil {
		return topicID{}, err
	}
	if len(response.Topics) != 1 {
		return topicID{}, fmt.Errorf("a broker described %d topics in place of one", len(response.Topics))
	}
	return response.Topics[0].TopicID, kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// watch returns why the session must end. It asks the brokers by itself, because the consumer
// reports nothing while it cannot reach them.
func (r *reader) watch(ctx context.Context, metadata *kgo.Client, id topicID, group string) error {
	for ticks := 1; sleep(ctx, r.pace); ticks++ {
		if !r.inTouch() {
			return errOutOfTouch
		}
		if r.groupFor(id) != group {
			return errRestored
		}
		if ticks%lookUpEvery != 0 {
			continue
		}
		switch current, err := r.lookUp(ctx, metadata); {
		case err != nil:
			return err
		case current != id:
			return errRecreated
		case r.reading.Load():
			r.failures.note(nil)
		}
	}
	return nil
}

// consume works on the topic's partitions side by side, and on each in order.
func (r *reader) consume(ctx context.Context, client *kgo.Client, id topicID) (failure error) {
	for failure == nil && ctx.Err() == nil {
		var partitions sync.WaitGroup
		client.PollRecords(ctx, maxPolled).EachTopic(func(t kgo.FetchTopic) {
			if t.TopicID != id && t.TopicID != (topicID{}) {
				failure = errRecreated
				return
			}
			for _, p := range t.Partitions {
				if _, lost := errors.AsType[*kgo.ErrDataLoss](p.Err); lost {
					r.log.Warn("the brokers have lost messages, which may have been top-ups", "error", p.Err)
				} else {
					failure = cmp.Or(failure, p.Err)
				}
				partitions.Go(func() {
					for i := 0; i < len(p.Records) && r.settle(ctx, p.Records[i]); i++ {
						client.MarkCommitRecords(p.Records[i])
					}
				})
			}
		})
		partitions.Wait()
	}
	return failure
}
