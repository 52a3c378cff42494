package console

import (
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

// A tone is the colour of a state, by the name of its class. A state is always spelt out too.
type tone string

const (
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
	plain   tone = ""
)

// health is a region's status in a word and a sentence.
type health struct {
	Tone           tone
	Verdict, Bears string
	Members        []member
	Problems       []string
}

type member struct {
	*varcov1.Member
	Tone tone
	// Traffic is nil unless it has answered.
	Traffic *varcov1.NodeTraffic
	// Portion is its percentage of the partitions.
	Portion float64
}

func healthOf(s *varcov1.StatusResponse) health {
	h := health{Problems: s.Problems}
	serving := 0
	for _, m := range s.Members {
		shown := member{Member: m, Tone: warning, Portion: percent(float64(m.Partitions), float64(partitionsOf(s)))}
		switch m.State {
		case "serving":
			shown.Tone = good
			serving++
		case "down", "unreachable":
			shown.Tone = bad
		}
		h.Members = append(h.Members, shown)
	}
	switch {
	case s.Stale:
		h.Tone, h.Verdict = bad, "Cut off"
	case !s.Ready:
		h.Tone, h.Verdict = warning, "Not ready"
	case len(s.Problems) > 0 || serving < len(s.Members):
		h.Tone, h.Verdict = warning, "Degraded"
	case s.PolicyRevision == 0:
		h.Tone, h.Verdict = warning, "No policy yet"
	default:
		h.Tone, h.Verdict = good, "Healthy"
	}
	if s.Bearable != nil {
		h.Bears = fmt.Sprintf("%d of %s serving. The region can lose %s.", serving, plural(len(s.Members), "node"), display.Bearable(int(*s.Bearable)))
	}
	return h
}

func partitionsOf(s *varcov1.StatusResponse) int32 {
	all := s.Unowned
	for _, m := range s.Members {
		all += m.Partitions
	}
	return all
}

type nodesPage struct {
	Health            health
	Partitions, Owned int32
	Upgrading         bool
}

func nodes(v *visit) error {
	traffic, err := v.admin.Traffic(v.ctx, &varcov1.TrafficRequest{})
	if err != nil {
		return err
	}
	p := nodesPage{Health: healthOf(v.status), Partitions: partitionsOf(v.status)}
	p.Owned = p.Partitions - v.status.Unowned
	p.Upgrading = len(v.status.Upgrade.GetBehind()) > 0 || slices.ContainsFunc(v.status.Members, func(m *varcov1.Member) bool {
		return m.Version != "" && m.Version != display.Versions(v.status.Members) // That names the one version of all, if there is one.
	})
	for i, m := range p.Health.Members {
		for _, n := range traffic.Nodes {
			if n.Answered && n.Name == m.Name {
				p.Health.Members[i].Traffic = n
			}
		}
	}
	return v.show(page{Template: "nodes", Title: "Nodes", Section: "Nodes", Refresh: link("nodes"), Data: p})
}
