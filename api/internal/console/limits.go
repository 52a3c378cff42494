package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	limitsPerPage = 50
	// listedBans is also how many tenants and queues a limit's page has.
	listedBans = 20
)

type limitRow struct {
	flow
	Words string
	Tags  []string
}

type limitsPage struct {
	Find  string
	Rows  []limitRow
	Pager pager
}

func limits(v *visit) error {
	traffic, err := v.admin.Traffic(v.ctx, &varcov1.TrafficRequest{})
	if err != nil {
		return err
	}
	p := limitsPage{Find: v.field("find")}
	found := slices.DeleteFunc(slices.Clone(v.rules.Limits), func(l *bucket.Limit) bool { return !strings.Contains(strings.ToLower(l.Name), strings.ToLower(p.Find)) })
	found, p.Pager = paged(v, found, limitsPerPage)
	byLimit := ratesByLimit(traffic)
	var flows []flow
	for _, l := range found {
		flows = append(flows, flow{rates: byLimit[l.Name], Limit: l.Name})
	}
	for i, f := range scaled(flows) {
		p.Rows = append(p.Rows, limitRow{f, inWords(found[i], v.rules.Per(found[i])), tagsOf(found[i])})
	}
	return v.show(page{Template: "limits", Title: "Limits", Section: "Limits", Refresh: v.here("find", p.Find), Data: p})
}

// tagsOf names what sets a limit apart.
func tagsOf(l *bucket.Limit) (tags []string) {
	for _, tag := range []struct {
		name string
		has  bool
	}{
		{"shadow", l.Shadow}, {plural(len(l.Rules)-1, "variant"), len(l.Rules) > 1}, {"fair", l.Fair}, {"bans", l.Bans()},
		{"adaptive", l.Tuning != nil}, {"usage", l.KeepUsage > 0}, {"home " + string(l.Home), l.Home != ""},
	} {
		if tag.has {
			tags = append(tags, tag.name)
		}
	}
	return tags
}

// settingLabels word the keys of a policy. Any other is shown by its name.
var settingLabels = map[string]string{
	"match": "Applies to", "except": "Except", "unit": "Counts", "cost": "Cost of a request", "prices": "Prices", "starts_on": "Billing day",
	"status": "Denies with", "message": "Message", "timezone": "Time zone", "schedule": "Schedule", "reputation": "Reputation",
	"adaptive": "Follows demand", "ban": "Bans", "fair": "Shared fairly", "notify": "Warns at", "shadow": "Never denies",
	"on_partition": "In a partition", "allowance": "Allowance", "usage": "Usage", "home": "Home region", "replaces": "Replaces",
}

type arm struct {
	display.Arm
	Condition string
	// Weight and Priority are zero unless the limit is fair.
	Weight   bucket.Weight
	Priority bucket.Priority
}

// DeniedShare is what an A/B test compares.
func (a arm) DeniedShare() string { return display.Share(float64(a.Denied), float64(a.Checks)) }

type banRow struct {
	*varcov1.Ban
	Who  mention
	Lift string
}

type queueRow struct {
	*varcov1.Queue
	Who mention
}

type shareRow struct {
	*varcov1.TenantShare
	Who mention
	// InUse is what it owes and holds.
	InUse string
}

// Percent is the tenant's part of the bucket.
func (s shareRow) Percent() float64 { return percent(s.Part, 1) }

type limitPage struct {
	Limit       *bucket.Limit
	Words       string
	Description policy.Description
	// Shared says that everyone has one bucket.
	Shared bool

	Total            rates
	Plot             *plot
	Traffic          *varcov1.TrafficResponse
	Unheard          []string
	Heaviest, Denied []flow
	Arms             []arm
	// Tested says that some variant has a share.
	Tested   bool
	Queues   []queueRow
	BanCount int64
	Bans     []banRow
	Adaptive *varcov1.AdaptiveLimit

	// Shares are of the one bucket of a fair limit. One with `per` has a bucket for each subject, and Tenants instead.
	Shares        []shareRow
	SharesProblem error
	Tenants       []flow
}

func limit(v *visit) error {
	l, err := v.rules.Named(v.field("name"))
	if err != nil {
		return err
	}
	traffic, err := v.admin.Traffic(v.ctx, &varcov1.TrafficRequest{Limit: l.Name, Subjects: followedSubjects})
	if err != nil {
		return err
	}
	per := v.rules.Per(l)
	p := &limitPage{
		Limit: l, Words: inWords(l, per), Description: v.rules.Describe(l), Shared: len(per) == 0,
		Total: ratesByLimit(traffic)[l.Name], Traffic: traffic, Unheard: unheard(traffic), BanCount: bansInForce(traffic),
		Heaviest: v.firstSubjects(traffic.Subjects, byChecks), Denied: v.mostDenied(traffic), Tenants: v.firstSubjects(traffic.Tenants, byChecks),
	}
	for i, s := range p.Description.Settings {
		p.Description.Settings[i].Key = cmp.Or(settingLabels[s.Key], s.Key)
	}
	for _, q := range traffic.Queues[:min(len(traffic.Queues), listedBans)] {
		p.Queues = append(p.Queues, queueRow{q, v.mention(l.Name, q.Whose, q.Subject)})
	}
	p.addArms(v)
	p.addShares(v)
	if err := cmp.Or(p.addBans(v), p.addAdaptive(v)); err != nil {
		return err
	}
	var refresh string
	p.Plot, refresh = v.pulse(p.Total)
	return v.show(page{Template: "limit", Title: l.Name, Section: "Limits", Refresh: refresh, Data: p})
}

func (p *limitPage) addArms(v *visit) {
	if len(p.Limit.Rules) == 1 || !v.rules.ReadsFileOf(p.Limit) {
		return
	}
	for i, rule := range p.Limit.Rules {
		a := arm{Arm: display.ArmOf(v.rules, rule, p.Traffic.Rules), Weight: rule.Weight, Priority: rule.Priority}
		if i > 0 && i <= len(p.Description.Conditions) {
			a.Condition = p.Description.Conditions[i-1]
		}
		p.Arms, p.Tested = append(p.Arms, a), p.Tested || a.Share != ""
	}
}

func (p *limitPage) addShares(v *visit) {
	if !p.Limit.Fair || !p.Shared {
		return
	}
	b, err := v.admin.GetBucket(v.ctx, &varcov1.BucketRequest{Limit: p.Limit.Name})
	p.Shares, p.SharesProblem = v.shareRows(b), err
}

func (v *visit) shareRows(b *varcov1.Bucket) (rows []shareRow) {
	largest := b.GetShares().GetLargest()
	for _, s := range largest[:min(len(largest), listedBans)] {
		rows = append(rows, shareRow{s, v.mention(b.Limit, s.Whose, s.Tenant), amount(b.Currency, s.Owed+s.Held)})
	}
	return rows
}

func (p *limitPage) addBans(v *visit) error {
	if p.BanCount == 0 {
		return nil
	}
	list, err := varcov1.NewBansClient(v.line).ListBans(v.ctx, &varcov1.ListBansRequest{Limit: p.Limit.Name, PageSize: listedBans})
	for _, b := range list.GetBans() {
		row := banRow{Ban: b, Who: v.mention(b.Limit, b.Whose, b.Subject)}
		if v.supports() {
			row.Lift = link("change", "do", "lift", "limit", b.Limit, "q", cmp.Or(row.Who.typed, b.Subject))
		}
		p.Bans = append(p.Bans, row)
	}
	return err
}

func (p *limitPage) addAdaptive(v *visit) error {
	if p.Limit.Tuning == nil {
		return nil
	}
	list, err := v.admin.ListAdaptive(v.ctx, &varcov1.ListAdaptiveRequest{Limit: p.Limit.Name})
	if err == nil {
		p.Adaptive = list.Limits[0]
	}
	return err
}
