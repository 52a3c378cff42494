package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

const (
	changesPerPage = 50
	// shownDetails keeps a large policy or sync from filling the page.
	shownDetails = 10
	// trailAge is further back than the trail goes.
	trailAge = "500d"
)

type changesPage struct {
	Who      who
	Form     map[string]string
	Filtered bool
	Problem  error
	List     *varcov1.ListAuditResponse
	Entries  []entryRow
	Older    string
}

type entryRow struct {
	*varcov1.AuditEntry
	Who mention
	// InForce says that its limit has a page.
	InForce bool
	// Shown has the first of its details, and More counts the rest.
	Shown []*varcov1.AuditDetail
	More  int
}

// Actions are the kinds of change, for the filter.
func (changesPage) Actions() []string {
	return []string{"grant", "revoke", "reset", "override", "ban", "refund", "policy", "adaptive", "token", "node", "snapshot"}
}

func changes(v *visit) error {
	w, err := v.whoInAddress()
	if err != nil {
		return err
	}
	p := changesPage{Who: w, Form: v.fields("by", "action", "limit", "since", "until"), Filtered: w.Given()}
	for _, value := range p.Form {
		p.Filtered = p.Filtered || value != ""
	}
	p.List, p.Problem = v.listChanges(w, p.Form)
	if p.Problem != nil && !isInput(p.Problem) {
		return p.Problem
	}
	for _, e := range p.List.GetEntries() {
		row := entryRow{AuditEntry: e, Shown: e.Details[:min(len(e.Details), shownDetails)], More: max(len(e.Details)-shownDetails, 0)}
		row.InForce = slices.ContainsFunc(v.rules.Limits, func(l *bucket.Limit) bool { return l.Name == e.Limit })
		if e.Subject != "" {
			row.Who = v.mention(e.Limit, w.Typed(), e.Subject)
		}
		for _, d := range row.Shown {
			d.Text = strings.ReplaceAll(d.Text, " -> ", " → ")
		}
		p.Entries = append(p.Entries, row)
	}
	if next := p.List.GetNextPageToken(); next != "" {
		v.r.Form.Set("before", next)
		p.Older = w.address("changes", v.r.Form)
	}
	return v.show(page{Template: "changes", Title: "Changes", Section: "Changes", Data: p})
}

func (v *visit) listChanges(w who, form map[string]string) (*varcov1.ListAuditResponse, error) {
	request := &varcov1.ListAuditRequest{
		By: form["by"], Action: form["action"], Limit: form["limit"], Attributes: w.attributes, Subject: w.hash,
		PageSize: changesPerPage, PageToken: v.field("before"),
	}
	if form["since"]+form["until"] != "" {
		period, err := why.PeriodOf(&varcov1.WhyRequest{Since: cmp.Or(form["since"], trailAge), Until: form["until"]}, time.Now())
		if err != nil {
			return nil, err
		}
		request.Since, request.Until = timestamppb.New(period.Since), timestamppb.New(period.Until)
	}
	return varcov1.NewAuditClient(v.line).ListAudit(v.ctx, request)
}
