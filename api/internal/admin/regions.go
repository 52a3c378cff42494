package admin

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

func regionsOf(regions []node.RegionStatus) (all []*varcov1.Region) {
	for _, r := range regions {
		all = append(all, &varcov1.Region{
			Name: r.Name, State: r.State.String(), Nodes: int32(r.Nodes), Listed: r.Listed, LagMs: call.Millis(r.Lag),
			PolicyRevision: r.PolicyRevision, SamePolicy: r.SamePolicy, Limits: r.Limits, Level: int32(r.Level),
		})
	}
	return all
}

// movesOf returns the limits whose buckets are in another region than their home.
func movesOf(p *policy.Policy, regions []node.RegionStatus) (all []*varcov1.Move) {
	for _, r := range regions {
		for _, name := range r.Limits {
			if l := p.Named(name); l != nil && l.Home != "" && string(l.Home) != r.Name {
				all = append(all, &varcov1.Move{Limit: name, From: r.Name, To: string(l.Home)})
			}
		}
	}
	return all
}

func takeoversOf(f node.Forced) (all []*varcov1.Takeover) {
	for _, t := range f.Takeovers {
		takeover := &varcov1.Takeover{Limit: t.Limit, From: t.From, To: t.To}
		if !t.Copied.IsZero() {
			takeover.CopiedAt, takeover.AgeMs = timestamppb.New(t.Copied), call.Millis(max(f.Revision.At.Sub(t.Copied), 0))
		}
		all = append(all, takeover)
	}
	return all
}

// describeTakeovers is for the audit log.
func describeTakeovers(takeovers []node.Takeover) string {
	texts := make([]string, len(takeovers))
	for i, t := range takeovers {
		copies := "no copies"
		if !t.Copied.IsZero() {
			copies = "copies as of " + t.Copied.UTC().Format(time.RFC3339)
		}
		texts[i] = fmt.Sprintf("%s from %s to %s, with %s", t.Limit, t.From, t.To, copies)
	}
	return strings.Join(texts, "; ")
}
