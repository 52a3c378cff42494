package cluster

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// BenchmarkFailover measures single faults on three processes with default settings, one
// fault an iteration. Run it on a quiet machine:
//
//	go test ./test/cluster -run '^$' -bench Failover -benchtime 10x
//
// It reports the time from the signal until both survivors show every partition as
// theirs, and the slowest check on a live node from the signal until the victim is back.
// It fails if such a check does.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []struct {
		name   string
		signal syscall.Signal
	}{{"kill", syscall.SIGKILL}, {"pause", syscall.SIGSTOP}, {"stop", syscall.SIGTERM}} {
		for _, role := range roles {
			b.Run(fault.name+"/"+role.name, func(b *testing.B) {
				c := proc.NewCluster(b, traffic.Policy(exact, loose, leased))
				c.Flags = nil
				c.Found("a", "b", "c")
				s := underLoad(b, c, exact, loose, leased)
				var owned []time.Duration
				var slowest time.Duration
				for b.Loop() {
					took, check := s.failOver(role.pick(c), fault.signal)
					owned, slowest = append(owned, took), max(slowest, check)
				}
				s.load.Stop()
				slices.Sort(owned)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(owned[len(owned)/2].Seconds()*1000, "owned-median-ms")
				b.ReportMetric(owned[len(owned)-1].Seconds()*1000, "owned-max-ms")
				b.ReportMetric(slowest.Seconds()*1000, "check-max-ms")
			})
		}
	}
}

// failOver signals a node, waits for the others to take over, and brings it back.
func (s *scenario) failOver(victim *proc.Node, signal syscall.Signal) (owned, slowestCheck time.Duration) {
	s.t.Helper()
	survivors, away, from := s.Running(victim), s.targets[victim], s.Now()
	s.load.Remove(away)
	victim.Signal(signal)
	for _, n := range survivors {
		proc.Eventually(s.t, "every partition to have a live owner", func() error { return ownedWithout(n.Status(), victim.Name) })
	}
	owned = s.Now() - from
	s.settle(victim)

	if signal == syscall.SIGSTOP {
		victim.Signal(syscall.SIGCONT)
		delete(s.targets, victim)
		s.settle()
	} else {
		victim.Wait()
		s.join(victim.Name)
	}
	for _, op := range s.Ops() {
		if op.Return < from || strings.HasPrefix(op.Node, victim.Name+"/") && op.Call < from+owned {
			continue
		}
		if slowestCheck = max(slowestCheck, op.Return-op.Call); op.Answer == history.Failed {
			s.t.Errorf("a check on a live node failed: %v", &op)
		}
	}
	return owned, slowestCheck
}

func ownedWithout(s *varcov1.StatusResponse, victim string) error {
	var owned int32
	for _, m := range s.Members {
		if m.Name != victim {
			owned += m.Partitions
		}
	}
	if owned < proc.Partitions {
		return fmt.Errorf("%s sees %d of them owned", s.Node, owned)
	}
	return nil
}
