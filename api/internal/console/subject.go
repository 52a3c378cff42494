package console

import (
	"net/http"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// bucketsPerPage bounds what one page asks of the owners.
const bucketsPerPage = 12

type lookupPage struct {
	CountedBy []string
	Busiest   []flow
	// Problem is what was wrong with the subject that was asked for.
	Problem error
}

type subjectPage struct {
	Who       who
	ByHash    bool
	CountedBy []string
	// Form has the limit that the page is narrowed to, and the time and zone of the question.
	Form      map[string]string
	Standings []*standing
	Pager     pager
	Story     story
}

func subject(v *visit) error {
	w, err := v.whoInAddress()
	switch {
	case err != nil:
		return lookup(v, err)
	case w.Secret() && v.field("q") != "":
		return v.redirect(w.address("subject", v.r.Form))
	case !w.Given() && v.field("limit") == "":
		return lookup(v, nil)
	}
	p := subjectPage{Who: w, ByHash: w.hash != "", CountedBy: v.rules.CountedBy(), Form: v.fields("limit", "at", "zone")}
	meetings, err := v.meetingsOf(w, p.Form["limit"])
	if err != nil {
		return err
	}
	p.Story = v.storyOf(w, p.Form)
	meetings = firstThose(meetings, func(m admin.Meeting) bool { return p.Story.denying[m.Limit.Name] })
	meetings, p.Pager = paged(v, meetings, bucketsPerPage)
	p.Standings = make([]*standing, len(meetings))
	var asking sync.WaitGroup
	for i, m := range meetings {
		asking.Go(func() {
			defer v.line.backend.contain(func() { p.Standings[i] = &standing{Meeting: m, Problem: errFailed} })
			p.Standings[i] = v.standingOf(w, m)
		})
	}
	asking.Wait()
	p.Standings = firstThose(p.Standings, func(s *standing) bool { return s.Bucket != nil && s.State().Tone == bad })
	return v.show(page{Template: "subject", Title: w.String(), Section: "Subjects", Data: p})
}

// firstThose moves some items to the front. A ticket is about the limit that denies.
func firstThose[T any](all []T, first func(T) bool) []T {
	var front, back []T
	for _, item := range all {
		if first(item) {
			front = append(front, item)
		} else {
			back = append(back, item)
		}
	}
	return append(front, back...)
}

// lookup asks for a subject, or for a better one if there is a problem.
func lookup(v *visit, problem error) error {
	traffic, err := v.admin.Traffic(v.ctx, &varcov1.TrafficRequest{Subjects: followedSubjects})
	if err != nil {
		return err
	}
	// Each subject is listed once, under the limit that it is busiest in.
	var own []*varcov1.SubjectTraffic
	listed := map[string]bool{}
	for _, s := range traffic.Subjects {
		if s.Whose != why.Everyone && !listed[s.Subject] {
			own, listed[s.Subject] = append(own, s), true
		}
	}
	p := lookupPage{CountedBy: v.rules.CountedBy(), Busiest: v.firstSubjects(own, byChecks), Problem: problem}
	code := http.StatusOK
	if problem != nil {
		code = problemOf(problem).Status
	}
	return v.show(page{Template: "lookup", Title: "Subjects", Section: "Subjects", Code: code, Data: p})
}

// meetingsOf returns the limits that a subject meets, or the one of them that is named.
func (v *visit) meetingsOf(w who, only string) ([]admin.Meeting, error) {
	if w.hash != "" {
		return nil, nil
	}
	all, err := v.rules.MetBy(w.attributes)
	if err != nil || only == "" {
		return all, err
	}
	l, err := v.rules.Named(only)
	if err != nil {
		return nil, err
	}
	if !w.Given() && len(v.rules.Per(l)) == 0 {
		return []admin.Meeting{{Limit: l, Always: true}}, nil
	}
	return slices.DeleteFunc(all, func(m admin.Meeting) bool { return m.Limit != l }), nil
}

// A standing is how a subject stands under one limit.
type standing struct {
	admin.Meeting
	Who    who
	Bucket *varcov1.Bucket
	// Problem is why there is no Bucket.
	Problem error
	// Shared says that the bucket is everyone's, and so not for this subject's page to change.
	Shared     bool
	Changeable bool
	Shares     []shareRow
	// Wider names the bucket's subject, if that is not just the page's.
	Wider string

	Use        *dailyUse
	UseProblem error

	chosenByAttributes bool
}

// attributesUnder returns those with which to name a subject's bucket under a limit.
func (v *visit) attributesUnder(w who, l *bucket.Limit) map[string]string {
	return w.literal(slices.Concat(v.rules.Per(l)...))
}

func (v *visit) standingOf(w who, m admin.Meeting) *standing {
	s := &standing{Meeting: m, Who: w, Shared: len(m.Counted) == 0 && w.Given()}
	s.chosenByAttributes = slices.ContainsFunc(m.Limit.Rules[1:], func(r *bucket.Rule) bool {
		_, byLot := v.rules.Share(r)
		return !byLot
	})
	if reached, err := v.under(w, m.Limit); err == nil && !s.Shared && reached.String() != w.String() {
		s.Wider = reached.String()
	}
	s.Changeable = v.supports() && !s.Shared
	request := &varcov1.BucketRequest{Limit: m.Limit.Name, Attributes: v.attributesUnder(w, m.Limit)}
	s.Bucket, s.Problem = v.admin.GetBucket(v.ctx, request)
	if !s.Shared {
		s.Shares = v.shareRows(s.Bucket)
	}
	if m.Limit.KeepUsage > 0 && !s.Shared {
		s.Use, s.UseProblem = v.dailyUse(w, m.Limit, m.Counted)
	}
	return s
}

// A badge is a state in a word or two.
type badge struct {
	Tone tone
	Text string
}

// State says whether the next check would pass.
func (s *standing) State() badge {
	switch b := s.Bucket; {
	case b.Override.GetBlock():
		return badge{bad, "Blocked"}
	case b.Ban.GetInForce():
		return badge{bad, "Banned"}
	case b.Unlimited:
		return badge{plain, "Unlimited"}
	case s.Limit.Shadow:
		return badge{plain, "Shadow"}
	case b.Remaining <= 0:
		return badge{bad, "Used up"}
	case b.Remaining <= b.Capacity/5:
		return badge{warning, "Running low"}
	}
	return badge{good, "Within limit"}
}

// Counts is false for a bucket whose figures say nothing.
func (s *standing) Counts() bool { return !s.Bucket.Unlimited && !s.Bucket.Override.GetBlock() }

// HasVariants reports whether other attributes might put the subject under another rule.
func (s *standing) HasVariants() bool { return s.chosenByAttributes && !s.Shared }

// Currency is that of the limit's amounts.
func (s *standing) Currency() string { return string(s.Limit.Currency) }

// Credit is what the subject has left of its grants.
func (s *standing) Credit() (left int64) {
	for _, c := range s.Bucket.Credits {
		left += c.Remaining
	}
	return left
}

// Regular is what the subject has left beside its credit.
func (s *standing) Regular() int64 { return max(s.Bucket.Remaining-s.Credit(), 0) }

// Gauge returns what is left with credit and without, in percent of all that there could be.
func (s *standing) Gauge() [2]float64 {
	left, credit := float64(s.Bucket.Remaining), float64(s.Credit())
	whole := float64(s.Bucket.Capacity) + credit
	return [2]float64{percent(left, whole), percent(float64(s.Regular()), whole)}
}

// Numbers returns the subject's own, whether or not a block lies over them.
func (s *standing) Numbers() *varcov1.Override { return numbersOf(s.Bucket.Override) }

// Change returns the address of a change to this bucket.
func (s *standing) Change(do string, pairs ...string) string {
	return s.Who.Link("change", append(pairs, "do", do, "limit", s.Limit.Name)...)
}

// TakesCredit is false where units are slots.
func (s *standing) TakesCredit() bool {
	return s.Limit.Algorithm != bucket.Concurrency && !s.Bucket.Unlimited
}
