package main

import (
	"fmt"
	"math"
)

// A target bounds one row's figure by a multiple of another row's, or by a number.
type target struct {
	work     string
	metric   metric
	row      string
	relation relation
	bound    float64
	of       string // the other row, if there is one
}

type relation string

const (
	under   relation = "under"
	atMost  relation = "at most"
	atLeast relation = "at least"
)

var targets = []target{
	{"1 node, HTTP", cpu, "varco1/http", atMost, 0.9, "redis1/unary"},
	{"1 node, unary gRPC", cpu, "varco1/unary", atMost, 1.25, "floor1/unary"},
	{"1 node, 100 a call", cpu, "varco1/batch", atMost, 1.0 / 4, "redis1/batch"},
	{"3 nodes, unary gRPC", cpu, "varco3/unary", atMost, 1.0 / 4, "gubernator3/unary"},
	{"3 nodes, HTTP", cpu, "varco3/http", atMost, 1.0 / 8, "gubernator3/http"},
	{"3 nodes, 100 a call", cpu, "varco3/batch", atMost, 1.0 / 10, "gubernator3/batch"},
	{"3 nodes, one call in flight", p50, "varco3/single", atMost, 1.0 / 2, "gubernator3/single"},
	{"1 node, a commit before every answer", throughput, "varco1/strict", atLeast, 1.2, "redis1/strict"},
	{"3 nodes, a commit before every answer", throughput, "varco3/strict", atLeast, 1, "gubernator3/unary"},
	{"3 nodes, a reserve and its settlement", throughput, "varco3/reserved", atLeast, 0.5, "varco3/strict"},
	{"3 nodes, one hot subject", throughput, "varco3/hot", atLeast, 1, "varco3/unary"},
	{"Go client with blocks", throughput, "varco3/blocks", atLeast, 25, "redis1/batch"},
	{"Live buckets, never logged", perBucket, "varco1/unlogged", under, 170, ""},
	{"Live buckets, logged", perBucket, "varco1/logged", atMost, 150, ""},
	{"Live buckets, logged", atRest, "varco1/logged", atMost, 110, ""},
	{"Live buckets, logged, 3 nodes", perBucket, "varco3/logged", atMost, 150, ""},
	{"Live buckets, logged, 3 nodes", atRest, "varco3/logged", atMost, 110, ""},
	{"One replica's ceiling", applied, "varco1/logged", atLeast, 900_000, ""},
	{"Ten times as many, never logged", perBucket, "varco1/unlogged-x10", atMost, 1.5, "varco1/unlogged"},
	{"Ten times as many, never logged", cpu, "varco1/unlogged-x10", atMost, 1.5, "varco1/unlogged"},
	{"Ten times as many, logged", perBucket, "varco1/logged-x10", atMost, 150, ""},
	{"Ten times as many, logged", atRest, "varco1/logged-x10", atMost, 110, ""},
	{"Ten times as many, logged", perBucket, "varco1/logged-x10", atMost, 1.5, "varco1/logged"},
	{"Ten times as many, logged", cpu, "varco1/logged-x10", atMost, 1.5, "varco1/logged"},
}

type verdict string

const (
	met         verdict = "met"
	missed      verdict = "**missed**"
	notMeasured verdict = "not measured"
)

// judge returns the row's figure as a multiple of the other's best, or as it is.
func (t target) judge(f figures) (ratio float64, v verdict) {
	if ratio = f.median(t.row, t.metric); t.of != "" {
		ratio /= f.best(t.of, t.metric)
	}
	switch {
	case !(ratio > 0) || math.IsInf(ratio, 0): // a row is missing, or was shorter than a tick of CPU
		return math.NaN(), notMeasured
	case t.relation == under && ratio < t.bound, t.relation == atMost && ratio <= t.bound, t.relation == atLeast && ratio >= t.bound:
		return ratio, met
	}
	return ratio, missed
}

func (b *bench) printTargets(targets []target, about string) {
	t := table{
		title:   "Targets",
		about:   about,
		columns: []string{"Work", "Measure", "Varco", "Against", "Its figure", "Ratio", "Target", "Verdict"},
	}
	for _, target := range targets {
		ratio, verdict := target.judge(b.figures)
		against, theirs, times, bound := "", "", "", fmt.Sprintf("%s %g", target.relation, target.bound)
		if target.of != "" {
			against, theirs, times, bound = target.of, figure(b.figures.best(target.of, target.metric)), figure(ratio), bound+"×"
		}
		t.add(target.work, string(target.metric), figure(b.figures.median(target.row, target.metric)), against, theirs, times, bound, string(verdict))
	}
	t.print(b.out)
}
