package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

const (
	// hintTimeout bounds what is only looked up to help with an empty answer.
	hintTimeout = 3 * time.Second
	// maxHintedBuckets is how many of the subject's buckets such an answer shows.
	maxHintedBuckets = 8
)

// Why explains a subject's denials.
func (s *Service) Why(ctx context.Context, r *varcov1.WhyRequest) (*varcov1.WhyResponse, error) {
	now := s.Node.Now()
	period, err := why.PeriodOf(r, now)
	if err != nil {
		return nil, err
	}
	who, err := s.subjectsOf(access.CallerOf(ctx), r)
	if err != nil {
		return nil, err
	}
	question := &why.Question{
		Period: period, Who: who.name, Lacking: who.lacking, Counted: len(who.limits)+len(who.sharing) > 0 || len(r.Attributes) == 0,
		Oldest: now.Add(-node.DenialsKept).Truncate(time.Minute),
	}
	response := &varcov1.WhyResponse{Since: timestamppb.New(period.Since), Until: timestamppb.New(period.Until), Timezone: period.Zone.String()}
	answers, err := s.Node.Denials(ctx, who.query(period.Since, period.Until))
	if err != nil {
		return nil, err
	}
	question.AcrossRegions = slices.ContainsFunc(answers, func(a node.DenialsOfNode) bool { return a.Region != answers[0].Region })
	response.Denials = who.denialsIn(answers)
	response.Unasked, response.Gaps = missingFrom(answers)

	var hints sync.WaitGroup
	if !slices.ContainsFunc(response.Denials, question.IsOwn) {
		limited, cancel := context.WithTimeout(ctx, hintTimeout)
		defer cancel()
		hints.Go(func() { response.Nearest = s.nearestDenials(limited, who, question, now) })
		hints.Go(func() { response.Buckets = s.bucketsNow(limited, who) })
	}
	response.Changes, response.Unread, err = s.changesAround(ctx, who, period, response.Denials)
	hints.Wait()
	if err != nil {
		return nil, err
	}
	response.Sentences = why.Tell(question, response)
	return response, nil
}

// denialsIn adds up what the nodes have of the same subject and cause.
func (w *subjects) denialsIn(answers []node.DenialsOfNode) []*varcov1.Denial {
	type kind struct {
		node.Fingerprint
		node.DenialCause
	}
	sums := map[kind]*varcov1.Denial{}
	for _, a := range answers {
		for _, f := range a.Findings {
			subject := w.byFingerprint[f.Subject]
			if w.isAnotherTenants(f.Cause, subject) {
				continue
			}
			d := sums[kind{f.Subject, f.Cause}]
			if d == nil {
				d = &varcov1.Denial{
					Limit: f.Limit, Variant: f.Variant, Subject: subject.hash.String(), Label: subject.label, Indirect: f.Indirect,
					Reason: f.Reason, Subreason: f.Subreason, Rate: f.Rate, Overridden: f.Overridden, Revision: f.Revision, Part: f.Part,
					Degraded: f.Degraded, Waiting: f.Waiting, First: timestamppb.New(f.First.Time()), Last: timestamppb.New(f.Last.Time()),
				}
				sums[kind{f.Subject, f.Cause}] = d
			}
			d.Count, d.Nodes = d.Count+f.Count, append(d.Nodes, nodeName(a))
			d.First.Seconds, d.Last.Seconds = min(d.First.Seconds, f.First.Time().Unix()), max(d.Last.Seconds, f.Last.Time().Unix())
		}
	}
	return slices.SortedFunc(slices.Values(withoutEchoes(slices.Collect(maps.Values(sums)))), func(a, b *varcov1.Denial) int {
		return cmp.Or(cmp.Compare(a.First.Seconds, b.First.Seconds), cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Last.Seconds, b.Last.Seconds),
			strings.Compare(a.Limit, b.Limit), compareTruth(a.Overridden, b.Overridden), strings.Compare(a.Subreason, b.Subreason),
			cmp.Compare(b.Count, a.Count), strings.Compare(a.String(), b.String()))
	})
}

// isAnotherTenants reports whether a denial by share was found only under the bucket that all callers share.
// Those of the tenant in question are found under the tenant too.
func (w *subjects) isAnotherTenants(cause node.DenialCause, subject labelled) bool {
	return subject.label == why.Everyone && cause.Subreason == bucket.OverShare.String() && slices.Contains(w.sharing, cause.Limit)
}

func compareTruth(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// withoutEchoes keeps the closest account of each limit's denials. A journal has a denial under
// each subject of its check, and a question may name several of them.
func withoutEchoes(all []*varcov1.Denial) []*varcov1.Denial {
	distance := func(d *varcov1.Denial) int {
		switch {
		case d.Label == why.Everyone:
			return 2
		case d.Indirect:
			return 1
		}
		return 0
	}
	closest := map[string]int{}
	for _, d := range all {
		if least, seen := closest[d.Limit]; !seen || distance(d) < least {
			closest[d.Limit] = distance(d)
		}
	}
	return slices.DeleteFunc(all, func(d *varcov1.Denial) bool { return distance(d) > closest[d.Limit] })
}

func nodeName(a node.DenialsOfNode) string { return string(a.Region) + "/" + a.Node }

func missingFrom(answers []node.DenialsOfNode) (unasked []*varcov1.UnaskedNode, gaps []*varcov1.JournalGap) {
	for _, a := range answers {
		if a.Failure != "" {
			unasked = append(unasked, &varcov1.UnaskedNode{Region: string(a.Region), Node: a.Node, Reason: a.Failure})
		}
		for _, g := range a.Gaps {
			gaps = append(gaps, &varcov1.JournalGap{
				Node: nodeName(a), Kind: string(g.Kind), Limit: g.Limit, Count: g.Count,
				First: timestamppb.New(g.First.Time()), Last: timestamppb.New(g.Last.Time()),
			})
		}
	}
	return unasked, gaps
}

// nearestDenials returns the subject's last denial before a period and its first after. They show
// when a ticket's time is in another zone than was thought.
func (s *Service) nearestDenials(ctx context.Context, who *subjects, q *why.Question, now time.Time) (nearest []*varcov1.Denial) {
	own := func(since, until time.Time) []*varcov1.Denial {
		if !since.Before(until) {
			return nil
		}
		answers, _ := s.Node.Denials(ctx, who.query(since, until)) // What has arrived in time will do.
		return slices.DeleteFunc(who.denialsIn(answers), func(d *varcov1.Denial) bool { return !q.IsOwn(d) })
	}
	if before := own(q.Oldest, q.Since); len(before) > 0 {
		nearest = append(nearest, slices.MaxFunc(before, func(a, b *varcov1.Denial) int { return cmp.Compare(a.Last.Seconds, b.Last.Seconds) }))
	}
	if after := own(q.Until, now.Truncate(time.Minute).Add(time.Minute)); len(after) > 0 {
		nearest = append(nearest, after[0])
	}
	return nearest
}

// bucketsNow leaves out a bucket that cannot be read in time.
func (s *Service) bucketsNow(ctx context.Context, who *subjects) (buckets []*varcov1.Bucket) {
	for _, limit := range who.limits[:min(len(who.limits), maxHintedBuckets)] {
		if b, err := s.GetBucket(ctx, &varcov1.BucketRequest{Limit: limit, Attributes: who.given}); err == nil {
			buckets = append(buckets, b)
		}
	}
	return buckets
}
