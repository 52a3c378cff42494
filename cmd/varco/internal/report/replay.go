package report

import (
	"cmp"
	"io"

	"github.com/varco-limiter/varco/bucket/chart"
	"github.com/varco-limiter/varco/bucket/replay"
)

// How many limits of a policy get charts of their own, and how many of an adaptive
// limit's changes are listed.
const (
	maxSpreads = 6
	maxMoves   = 50
)

// Replay writes the page of what the named policy did.
func Replay(w io.Writer, s *replay.Summary, name string) error {
	p := newPage("Replay of "+name, &s.Stats)
	p.Figures = []figure{
		{number(s.Allowed), "allowed, " + Percent(s.Allowed, s.Requests)},
		{number(s.Denied), "denied, " + Percent(s.Denied, s.Requests)},
	}
	inShadow := 0
	for _, step := range s.Timeline.Steps {
		inShadow += step.Shadowed
	}
	if inShadow > 0 {
		p.Figures = append(p.Figures, figure{number(inShadow), "more that shadow limits would deny"})
	}
	p.Figures = append(p.Figures, figure{number(s.Unmatched), "met no limit"})
	p.add(section{Title: "Traffic and denials", Charts: []chart.Chart{timelineChart("Requests", &s.Timeline)}})
	p.add(section{Title: "Limits", Tables: []table{limitsTable("Limit", s.Limits)}})
	p.addBans("", s.Limits)
	p.addTenants("", s.Tenants)
	p.add(mostDenied(s.MostDenied))
	p.addSpreads("", s.Limits)
	p.addAdaptations("", s.Limits)
	p.add(inputSection(&s.Stats))
	return p.write(w)
}

// Comparison writes the page of what two named policies did.
func Comparison(w io.Writer, c *replay.Comparison, names [2]string) error {
	p := newPage("From "+names[0]+" to "+names[1], &c.Stats)
	first, second := &c.Policies[0], &c.Policies[1]
	p.Figures = []figure{
		{number(first.Denied) + " → " + number(second.Denied), "denied, " + Percent(first.Denied, c.Requests) + " → " + Percent(second.Denied, c.Requests)},
		{number(c.NewlyDenied), "newly denied"},
		{number(c.NewlyAllowed), "newly allowed"},
		{number(c.SubjectsAffected), "subjects affected"},
	}
	p.add(section{Title: "Traffic and denials", Charts: []chart.Chart{
		timelineChart(names[0]+": requests", &first.Timeline), timelineChart(names[1]+": requests", &second.Timeline),
	}})
	p.add(mostAffected(c.MostAffected))
	p.add(section{Title: "Limits", Tables: []table{limitsTable("Limit of "+names[0], first.Limits), limitsTable("Limit of "+names[1], second.Limits)}})
	for i, name := range names {
		p.addBans(" in "+name, c.Policies[i].Limits)
		p.addTenants(" in "+name, c.Policies[i].Tenants)
		p.addSpreads(" in "+name, c.Policies[i].Limits)
		p.addAdaptations(" in "+name, c.Policies[i].Limits)
	}
	p.add(inputSection(&c.Stats))
	return p.write(w)
}

// refusal returns how a limit's denials are drawn, and what follows its name.
func refusal(shadow bool) (chart.Series, string) {
	if shadow {
		return chart.Shadowed, " (shadow)"
	}
	return chart.Denied, ""
}

func limitsTable(heading string, limits []replay.LimitSummary) table {
	t := table{Head: []string{heading, "Met", "Denied", "Subjects", "Subjects denied"}, Texts: 1}
	add := func(name, class string, c replay.Counts) {
		t.Rows = append(t.Rows, row{Class: class, Cells: []string{name, number(c.Met), outOf(c.Denied, c.Met), number(c.Subjects), outOf(c.SubjectsDenied, c.Subjects)}})
	}
	for _, l := range limits {
		_, suffix := refusal(l.Shadow)
		add(l.Name+suffix, "", l.Counts)
		for _, v := range l.Variants {
			add(cmp.Or(v.Name, "(no variant)"), "part", v.Counts)
		}
	}
	return t
}

func (p *page) addBans(where string, limits []replay.LimitSummary) {
	t := table{Head: []string{"Limit", "Bans begun"}, Texts: 1}
	for _, l := range limits {
		if l.Bans > 0 {
			t.Rows = append(t.Rows, row{Cells: []string{l.Name, number(l.Bans)}})
		}
	}
	if len(t.Rows) > 0 {
		p.add(section{Title: "Bans" + where, Tables: []table{t}})
	}
}

func (p *page) addTenants(where string, tenants []replay.Tenant) {
	if len(tenants) == 0 {
		return
	}
	most := 0
	for _, tenant := range tenants {
		most = max(most, tenant.Requests)
	}
	t := table{Head: []string{"Tenant", "Limit", "Requests", "Denied", "Part of all taken"}, Texts: 2}
	for _, tenant := range tenants {
		t.Rows = append(t.Rows, row{
			Cells: []string{tenant.Name, tenant.Limit, number(tenant.Requests), outOf(tenant.Denied, tenant.Requests), text("%.1f%%", 100*tenant.Part)},
			Bar:   bar(most, chart.Part{Series: chart.Denied, Count: tenant.Denied}, chart.Part{Series: chart.Allowed, Count: tenant.Requests - tenant.Denied}),
		})
	}
	p.add(section{Title: "Tenants" + where, Text: "The busiest of each fair limit.", Tables: []table{t}})
}

func (p *page) addSpreads(where string, limits []replay.LimitSummary) {
	shown := 0
	for _, l := range limits {
		if l.Subjects > 1 && shown < maxSpreads {
			colour, suffix := refusal(l.Shadow)
			p.add(section{Title: "Spread over subjects: " + l.Name + suffix + where, Charts: spreadCharts(l.Spread, colour)})
			shown++
		}
	}
}

func (p *page) addAdaptations(where string, limits []replay.LimitSummary) {
	for _, l := range limits {
		a := l.Adaptive
		if a == nil {
			continue
		}
		s := section{Title: "Adaptive rate: " + l.Name + where, Text: text("Changes: %d, from %.2f to %.2f times the policy's rate.", a.Count, a.Lowest, a.Highest)}
		if a.Count == 0 {
			s.Text = "Demand never moved it."
		} else if a.Watch {
			s.Text += " The limit only watches, so none took effect."
		}
		if a.Count > maxMoves {
			s.Text += text(" These are the first %d.", maxMoves)
		}
		t := table{Head: []string{"Time, UTC", "Cause", "Why", "Rate"}, Texts: 3}
		for _, m := range a.Moves[:min(len(a.Moves), maxMoves)] {
			t.Rows = append(t.Rows, row{Cells: []string{m.At.Format(moment), string(m.Cause), m.Reason, m.Rate}})
		}
		s.Tables = []table{t}
		p.add(s)
	}
}

func mostDenied(list []replay.Denied) section {
	if len(list) == 0 {
		return section{Title: "Most denied", Text: "Nobody was denied."}
	}
	most := 0
	for _, d := range list {
		most = max(most, d.Requests)
	}
	t := table{Head: []string{"Subject", "Limit", "Requests", "Denied"}, Texts: 2}
	for _, d := range list {
		colour, suffix := refusal(d.Shadow)
		t.Rows = append(t.Rows, row{
			Cells: []string{d.Subject, d.Limit + suffix, number(d.Requests), outOf(d.Denied, d.Requests)},
			Bar:   bar(most, chart.Part{Series: colour, Count: d.Denied}, chart.Part{Series: chart.Allowed, Count: d.Requests - d.Denied}),
		})
	}
	return section{Title: "Most denied", Tables: []table{t}}
}

func mostAffected(list []replay.Affected) section {
	if len(list) == 0 {
		return section{Title: "Most affected", Text: "The two policies decide every request alike."}
	}
	t := table{Head: []string{"Subject", "Newly denied", "Newly allowed"}, Texts: 1}
	for _, s := range list {
		t.Rows = append(t.Rows, row{
			Cells: []string{s.Subject, number(s.NewlyDenied), number(s.NewlyAllowed)},
			Bar:   bar(list[0].NewlyDenied+list[0].NewlyAllowed, chart.Part{Series: chart.Denied, Count: s.NewlyDenied}, chart.Part{Series: chart.Allowed, Count: s.NewlyAllowed}),
		})
	}
	return section{Title: "Most affected", Tables: []table{t}}
}
