package server

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varco-limiter/varco/api/internal/shed"
)

// DefaultMaxInFlight is that of Options.MaxInFlight.
const DefaultMaxInFlight = shed.DefaultMax

// overloadLasts is how long after the last call was shed the status still says so.
const overloadLasts = 10 * time.Second

// overload tells operators of the calls that a node sheds.
type overload struct {
	load *shed.Load
	log  *slog.Logger
	// shedAt is when the last call was shed, in Unix nanoseconds.
	shedAt atomic.Int64
}

func watchOverload(load *shed.Load, log *slog.Logger) *overload {
	o := &overload{load: load, log: log}
	load.OnShed = o.note
	return o
}

// note logs the first call that is shed after a quiet spell.
func (o *overload) note() {
	now := time.Now().UnixNano()
	if quiet := time.Duration(now - o.shedAt.Swap(now)); quiet > overloadLasts {
		o.log.Warn(o.describe(), "problem", "overload")
	}
}

func (o *overload) problems() []string {
	if time.Since(time.Unix(0, o.shedAt.Load())) > overloadLasts {
		return nil
	}
	return []string{o.describe()}
}

func (o *overload) describe() string {
	return fmt.Sprintf("this node is overloaded, with over %d checks in flight: it has shed %d batches, %d single checks and %d settlements so far; "+
		"spread the callers over more nodes, or raise --max-in-flight if it has processor time to spare",
		o.load.Limit(), o.load.Shed(shed.LargeBatch)+o.load.Shed(shed.SmallBatch), o.load.Shed(shed.Single), o.load.Shed(shed.Settlement))
}

func (o *overload) register(metrics prometheus.Registerer) {
	for class := range shed.Classes {
		metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "varco_shed_calls_total", ConstLabels: prometheus.Labels{"class": class.String()},
			Help: "Calls that found too much in flight. A gateway's is answered by on_partition, and any other refused.",
		}, func() float64 { return float64(o.load.Shed(class)) }))
	}
	metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "varco_in_flight_ratio", Help: "The work in flight, as a share of --max-in-flight.",
	}, func() float64 { return float64(o.load.InFlight()) / float64(o.load.Limit()) }))
}
