package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

// printRegions prints nothing for a region that is alone.
func printRegions(w io.Writer, regions []*varcov1.Region) {
	if len(regions) < 2 {
		return
	}
	var t table
	t.row("REGION", "STATE", "NODES", "LAG", "POLICY", "DECIDES")
	for _, r := range regions {
		nodes, lag, revision := fmt.Sprint(r.Nodes), span(r.LagMs), fmt.Sprint(r.PolicyRevision)
		switch {
		case r.State == node.NeverHeard.String():
			nodes, lag, revision = "-", "-", "-"
		case r.State == node.Here.String():
			lag = "-"
		case !r.SamePolicy:
			revision += " (differs)"
		}
		t.row(r.Name, r.State, nodes, lag, revision, strings.Join(r.Limits, ", "))
	}
	fmt.Fprintln(w)
	t.print(w)
}

// printReach says how far a policy that was just applied has got.
func printReach(w io.Writer, regions []*varcov1.Region, moves []*varcov1.Move) {
	if len(regions) < 2 {
		return
	}
	var t table
	for _, r := range regions {
		reach := "has it"
		switch {
		case r.SamePolicy:
		case r.State == node.NeverHeard.String():
			reach = "has never been heard from"
		case r.State == node.Silent.String():
			reach = "is silent, and will catch up when it is back"
		default:
			reach = "will catch up"
		}
		t.row("  "+r.Name, reach)
	}
	t.print(w)
	for _, m := range moves {
		say(w, "Limit %s has yet to move from %s to %s; 'varco status' shows when it has.", m.Limit, m.From, m.To)
	}
}

func printTakeovers(w io.Writer, takeovers []*varcov1.Takeover) {
	for _, t := range takeovers {
		if t.CopiedAt == nil {
			say(w, "Limit %s was forced from %s to %s, which has no copies: all that was used in %[2]s is forgotten.", t.Limit, t.From, t.To)
			continue
		}
		say(w, "Limit %s was forced from %s to %s, from copies that are %s old: what %[2]s admitted after %[5]s is forgotten.",
			t.Limit, t.From, t.To, span(t.AgeMs), moment(t.CopiedAt))
	}
}

// warnUnheard warns of regions that a policy names and nobody has heard from, which may be misspelt.
func (r *remote) warnUnheard(regions []*varcov1.Region) {
	for _, region := range regions {
		if region.State != node.NeverHeard.String() {
			continue
		}
		say(r.errOut, "warning: nobody here has heard from region %s: check its spelling, or start it with --region %[1]s and a node of this region in --join", region.Name)
		if len(region.Limits) > 0 {
			say(r.errOut, "warning: until then on_partition answers for %s", strings.Join(region.Limits, ", "))
		}
	}
}
