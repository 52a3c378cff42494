// Package metrics gives Prometheus what a node has counted. Everything is read when it is
// scraped, and the number of series does not grow with the traffic.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/varco-limiter/varco/node"
)

// maxScrapes is how many may run at once. Past it, a scrape gets a 503.
const maxScrapes = 8

// New returns a registry with the metrics of a node and of its process. Ready says why the
// node should get no traffic.
func New(n *node.Node, ready func() error) *prometheus.Registry {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r.MustRegister(collector(func(s scrape) {
		s.checks(n)
		s.buckets(n)
		s.adaptive(n)
		s.warnings(n)
		s.region(n, ready() == nil)
	}))
	return r
}

// Handler serves a registry.
func Handler(r *prometheus.Registry) http.Handler {
	return promhttp.HandlerFor(r, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// A collector describes nothing in advance, so that each metric is defined where it is read.
type collector func(scrape)

func (collector) Describe(chan<- *prometheus.Desc)      {}
func (c collector) Collect(to chan<- prometheus.Metric) { c(to) }

// A scrape takes metrics.
type scrape chan<- prometheus.Metric

// A family takes one metric's values, each with those of its labels.
type family func(value float64, labels ...string)

func (s scrape) gauge(name, help string, labels ...string) family {
	return s.family(prometheus.GaugeValue, name, help, labels)
}

func (s scrape) counter(name, help string, labels ...string) family {
	return s.family(prometheus.CounterValue, name, help, labels)
}

func (s scrape) family(kind prometheus.ValueType, name, help string, labels []string) family {
	desc := prometheus.NewDesc(name, help, labels, nil)
	return func(value float64, labels ...string) {
		s <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (s scrape) histogram(name, help string, d node.Durations) {
	within := map[float64]uint64{}
	for bound, count := range d.Within {
		within[bound.Seconds()] = count
	}
	s <- prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, nil), d.Count, d.Seconds, within)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
