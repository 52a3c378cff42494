package why_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
)

func minute(n int) *timestamppb.Timestamp {
	return timestamppb.New(time.Date(2027, 1, 14, 13, n, 0, 0, time.UTC))
}

func tells(t *testing.T, r *varcov1.WhyResponse, want string) {
	t.Helper()
	tellsOf(t, why.Question{}, r, want)
}

func tellsOf(t *testing.T, q why.Question, r *varcov1.WhyResponse, want string) {
	t.Helper()
	q.Who, q.Counted, q.Lacking = "tenant=acme", true, []string{"ip", "user"}
	q.Period = why.Period{Since: minute(0).AsTime(), Until: minute(11).AsTime(), Zone: policy.Zone("Europe/Rome")}
	var got strings.Builder
	for _, s := range why.Tell(&q, r) {
		got.WriteString("\n" + s.Kind + ": " + s.Text)
	}
	if got.String() != want {
		t.Errorf("got%s\nwant%s", &got, want)
	}
}

func TestDenialsAndChangesAreToldInOrder(t *testing.T) {
	tells(t, &varcov1.WhyResponse{
		Denials: []*varcov1.Denial{
			{Limit: "plan", Variant: "pro", Label: "tenant=acme", Count: 1204, First: minute(2), Last: minute(5), Reason: "exhausted", Rate: "60/minute", Revision: 7},
			{
				Limit: "llm.pool", Part: "llm", Label: "tenant=acme", Count: 1, First: minute(6), Last: minute(6), Reason: "exhausted", Subreason: "over_share",
				Waiting: true, Rate: "9/s", Overridden: true, Revision: 2, Degraded: true, Nodes: []string{"roma/b"},
			},
			{Limit: "login", Label: "tenant=acme", Indirect: true, Count: 2, First: minute(7), Last: minute(7), Reason: "brand_new", Rate: "1/s", Revision: 7},
		},
		Changes: []*varcov1.AuditEntry{
			{At: minute(2), By: "ci", Action: "policy apply", Before: "revision 6", After: "revision 7", Details: []*varcov1.AuditDetail{{Text: "~ plan: rate: 600/minute -> 60/minute"}}},
			{At: minute(24 * 60), By: "desk", Action: "override set", Limit: "plan", After: "rate 600/minute", Note: "ticket 7"},
		},
		Unasked: []*varcov1.UnaskedNode{{Region: "roma", Node: "c", Reason: "it is out of reach"}},
		Gaps:    []*varcov1.JournalGap{{Node: "roma/a", Kind: "flood", Limit: "login", Count: 90000, First: minute(7), Last: minute(8)}},
	}, `
summary: From 2027-01-14 14:00 to 14:11 (Europe/Rome), tenant=acme was denied by plan, llm.pool and login.
change: At 14:02, ci made the change 'policy apply': from revision 6 to revision 7; plan: rate: 600/minute -> 60/minute.
denial: The limit plan denied 1,204 checks of tenant=acme between 14:02 and 14:05: the limit was used up. The rate was 60/minute, under the variant pro, in revision 7. Not degraded.
denial: The limit llm.pool denied 1 check of tenant=acme at 14:06: it could not be served within its wait, since it was over its fair share. The rate was 9/s, with an override, in revision 2 of the part llm. Degraded: roma/b answered without an owner, and so may have allowed less.
denial: The limit login, which counts by something else, denied 2 checks of tenant=acme at 14:07: the reason was brand new. The rate was 1/s, in revision 7. Not degraded.
change: Later, at 2027-01-15 14:00, desk made the change 'override set' on plan: from none to rate 600/minute (ticket 7).
warning: The node roma/c could not be asked: it is out of reach. The denials that it answered are missing.
warning: The limit login denied more subjects between 14:07 and 14:08 than the node roma/a keeps (about 90,000 denials went unnamed), so a subject with few denials may be missing.`)
}

func TestNoDenialIsToldWithWhereToLookNext(t *testing.T) {
	tells(t, &varcov1.WhyResponse{
		Denials: []*varcov1.Denial{{Limit: "all", Label: why.Everyone, Count: 5, First: minute(1), Last: minute(1), Reason: "exhausted", Rate: "9/s", Revision: 1}},
		Nearest: []*varcov1.Denial{{Limit: "plan", First: minute(65), Last: minute(70)}},
		Buckets: []*varcov1.Bucket{{Limit: "plan", Remaining: 4, Capacity: 60}, {Limit: "month", Remaining: 539, Capacity: 500}},
		Unasked: []*varcov1.UnaskedNode{{Region: "milano", Reason: "it is out of reach"}},
	}, `
summary: From 2027-01-14 14:00 to 14:11 (Europe/Rome), no denial of tenant=acme was found, but some may be missing.
denial: The limit all, which all callers share, denied 5 checks of any caller at 14:01: the limit was used up. The rate was 9/s, in revision 1. Not degraded.
hint: Its first denial after that was at 15:05, by plan.
hint: It now has 4 of 60 left under plan.
hint: It now has 539 left under month, with its credit.
hint: There are limits that count by ip and user. Give those attributes too, if you know them.
warning: The region milano could not be asked: it is out of reach. The denials that it answered are missing.`)
}

func TestADenialFollowsItsCauseWhateverElseChangedInThatMinute(t *testing.T) {
	tells(t, &varcov1.WhyResponse{
		Denials: []*varcov1.Denial{{
			Limit: "plan", Label: "tenant=acme", Count: 1, First: minute(1), Last: minute(1), Reason: "too_large", Subreason: "blocked",
			Rate: "9/s", Overridden: true, Revision: 2,
		}},
		Changes: []*varcov1.AuditEntry{
			{At: minute(1), By: "llm", Action: "policy apply", Target: "llm", After: "revision 5"},
			{At: minute(1), By: "desk", Action: "override set", Limit: "plan", After: "blocked"},
			{At: minute(1), By: "desk", Action: "bucket reset", Limit: "login"},
			{At: minute(1), By: "desk", Action: "override delete", Limit: "plan", Before: "blocked"},
			{At: minute(1), By: "desk", Action: "override set", Limit: "plan", After: "blocked"},
		},
	}, `
summary: From 2027-01-14 14:00 to 14:11 (Europe/Rome), tenant=acme was denied by plan.
change: At 14:01, llm made the change 'policy apply' on llm: from none to revision 5.
change: At 14:01, desk made the change 'override set' on plan: from none to blocked.
denial: The limit plan denied 1 check of tenant=acme at 14:01: an operator had blocked it. The block was an override, in revision 2. Not degraded.
change: At 14:01, desk made the change 'bucket reset' on login.
change: At 14:01, desk made the change 'override delete' on plan: from blocked to none.
change: At 14:01, desk made the change 'override set' on plan: from none to blocked.`)
}

func TestAnOverrideInOneRegionIsToldFromDenialsInOthers(t *testing.T) {
	tellsOf(t, why.Question{AcrossRegions: true}, &varcov1.WhyResponse{
		Denials: []*varcov1.Denial{{
			Limit: "plan", Label: "tenant=acme", Count: 3, First: minute(2), Last: minute(2), Reason: "exhausted", Rate: "9/s", Revision: 1,
			Nodes: []string{"roma/a", "napoli/a", "roma/b"},
		}},
		Changes: []*varcov1.AuditEntry{{At: minute(1), By: "desk", Region: "milano", Action: "override set", Limit: "plan", After: "rate 90/s"}},
	}, `
summary: From 2027-01-14 14:00 to 14:11 (Europe/Rome), tenant=acme was denied by plan.
change: At 14:01 in milano, desk made the change 'override set' on plan: from none to rate 90/s.
denial: The limit plan denied 3 checks of tenant=acme at 14:02 in napoli and roma: the limit was used up. The rate was 9/s, in revision 1. Not degraded.`)
}
