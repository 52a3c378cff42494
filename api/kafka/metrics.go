package kafka

import "github.com/prometheus/client_golang/prometheus"

var (
	topUpsDesc = prometheus.NewDesc("varco_kafka_topups_total",
		"Messages of the topic of top-ups, by what became of them.", []string{"outcome"}, nil)
	readingDesc = prometheus.NewDesc("varco_kafka_reading",
		"Whether this node is in the consumer group that reads top-ups.", nil, nil)
	waitingDesc = prometheus.NewDesc("varco_kafka_topups_waiting",
		"Top-ups that the region cannot grant at the moment, each holding up its partition of the topic.", nil, nil)
	eventsDesc = prometheus.NewDesc("varco_kafka_events_total",
		"Events, by whether the brokers took them.", []string{"type", "outcome"}, nil)
)

// Describe is part of prometheus.Collector.
func (b *Bridge) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(b, to) }

// Collect is part of prometheus.Collector.
func (b *Bridge) Collect(to chan<- prometheus.Metric) {
	if r := b.reader; r != nil {
		for o := range outcomes {
			to <- prometheus.MustNewConstMetric(topUpsDesc, prometheus.CounterValue, float64(r.counts[o].Load()), o.String())
		}
		var reading float64
		if r.reading.Load() {
			reading = 1
		}
		to <- prometheus.MustNewConstMetric(readingDesc, prometheus.GaugeValue, reading)
		to <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, float64(r.waiting.Load()))
	}
	if p := b.publisher; p != nil {
		for k := range kinds {
			to <- prometheus.MustNewConstMetric(eventsDesc, prometheus.CounterValue, float64(p.published[k].Load()), k.String(), "published")
			to <- prometheus.MustNewConstMetric(eventsDesc, prometheus.CounterValue, float64(p.lost[k].Load()), k.String(), "lost")
		}
	}
}
