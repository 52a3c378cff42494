// Package regions keeps a region in step with the others: one policy, the named tokens, and the copies,
// reports and custody of the limits that have a home.
//
// The leader asks one node of each other region for a digest, puts it in its own log, and
// asks again. The node holds a query until it has news, so a record crosses in half a round
// trip. Nothing here is on the path of a check.
package regions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/ring"
)

const (
	// heartbeat is the longest that a query waits for news.
	heartbeat = state.Term / 8
	// pace is the least time from one query to the next, so that a busy region does not
	// fill its neighbours' logs with small entries.
	pace = 10 * time.Millisecond
	// retryAfter is the pause after a query that brought nothing.
	retryAfter = 50 * time.Millisecond
	// retireAfter is the silence after which a region that a policy's list leaves out is
	// forgotten.
	retireAfter = 5 * state.Term
)

// Log is the node's part in its own region's Raft group.
type Log interface {
	replica.Log
	// Announce tells the followers at once of what has been committed.
	Announce(context.Context)
}

// Syncer is a node's dealings with the other regions.
type Syncer struct {
	Replica *replica.Replica
	Log     Log
	Peers   rpc.Client
	// Reaches reports whether this node has a stream to another.
	Reaches func(state.MemberID) bool
	// Seen returns the nodes that gossip shows.
	Seen func() []ring.Member
	// RemoveAfter is the silence after which a region is forgotten if no policy lists any.
	RemoveAfter time.Duration
}

// view is the log's latest. A digest that followed the owner's view could be older than its records.
func (s *Syncer) view() *state.View { return s.Replica.Machine.View() }

// Run follows every other region while this node leads, until ctx ends.
func (s *Syncer) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	var followed sync.Map
	for clock.Sleep(ctx, retryAfter) {
		if v := s.view(); v.Cluster != "" && s.Replica.Leads() {
			for region := range Nodes(v, s.Seen()) {
				if _, running := followed.LoadOrStore(region, true); !running {
					tasks.Go(func() {
						defer followed.Delete(region)
						(&follower{Syncer: s, region: region}).run(ctx)
					})
				}
			}
		}
	}
}

// A follower follows one region.
type follower struct {
	*Syncer
	region bucket.Region
	// leader is the one to ask, whose replica is the first to have each record.
	leader state.MemberID
	// failures picks another node after each.
	failures int
	refusal  state.Refusal
	// declined has the revisions that the region sent and may not put in force here, as judged
	// under the policy of judgedBy. Queries name them, so that they are not sent again.
	declined []state.Revision
	judgedBy state.Stamp
	// tokens is the version of the region's tokens that was last merged.
	tokens string
	// answered is when the cluster that is known by the region's name last answered this
	// follower, or else when that began, on the monotonic clock.
	answered time.Duration
}

func (f *follower) run(ctx context.Context) {
	began := f.Replica.Now()
	f.answered = began.Mono
	for f.Replica.Leads() {
		v, asked := f.view(), f.Replica.Now()
		nodes, known := Nodes(v, f.Seen())[f.region]
		if !known {
			return
		}
		pause := retryAfter
		if err := f.follow(ctx, v, nodes); err == nil {
			pause = pace - (f.Replica.Now().Mono - asked.Mono)
		} else {
			f.Replica.Logger.Debug("no digest from a region", "region", f.region, "cause", err)
			f.failures, f.leader = f.failures+1, ""
			if asked.Mono-began.Mono > state.Term {
				f.retire(ctx, v)
			}
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}

// follow asks for one digest, and puts it in the log.
func (f *follower) follow(ctx context.Context, v *state.View, nodes []Node) error {
	known := v.Abroad[f.region]
	silence := f.silence(known, nodes)
	r, err := f.ask(ctx, f.pick(nodes, known.Cluster, silence), f.query(v))
	if err != nil {
		return err
	}
	if !silence.accepts(known, &r.Digest) {
		return errors.New("the node asked is of another cluster with the region's name")
	}
	f.leader, f.answered = r.Leader, f.Replica.Now().Mono
	if slices.Equal(r.Digest.Peers, known.Peers) {
		r.Digest.Peers = nil
	}
	r.Digest.Parts = partsIfChanged(&r.Digest, known)
	unadopted := f.reconcile(ctx, r)
	unmerged := f.mergeTokens(ctx, r)
	err = f.append(ctx, state.Command{Import: &state.Import{Digest: r.Digest, After: known.Imports}})
	if err == nil && len(r.Digest.Pages) > 0 && len(v.Members) > 1 {
		go f.Log.Announce(ctx)
	}
	return errors.Join(unadopted, unmerged, err)
}

// silence says how silent the cluster is that is known by the region's name.
func (f *follower) silence(known state.Abroad, nodes []Node) silence {
	if f.Replica.Now().Mono-f.answered <= state.Term {
		return answering
	}
	inReach := slices.ContainsFunc(nodes, func(n Node) bool { return n.Cluster == known.Cluster && f.Reaches(n.ID) })
	if inReach || gossips(f.Seen(), known.Cluster) {
		return mute
	}
	return gone
}

// pick keeps to the cluster that it knows by the region's name while that answers.
func (f *follower) pick(nodes []Node, cluster string, s silence) state.MemberID {
	nodes = slices.DeleteFunc(nodes, func(n Node) bool {
		return !f.Reaches(n.ID) || s == answering && cluster != "" && n.Cluster != cluster
	})
	switch {
	case len(nodes) == 0:
		return ""
	case slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == f.leader }):
		return f.leader
	}
	return nodes[f.failures%len(nodes)].ID
}

func (f *follower) query(v *state.View) *state.Query {
	if inForce := v.Policies.Stamp(); inForce != f.judgedBy {
		f.declined, f.judgedBy = nil, inForce
	}
	q := v.Query(f.region)
	if takesTokens(v, f.region, v.Abroad[f.region].Policy) {
		q.Tokens = cmp.Or(f.tokens, noTokensYet)
	}
	for _, r := range f.declined {
		if r.Part == "" {
			q.Revisions = append(q.Revisions, r.Stamp)
		} else if holding, asked := q.Parts[r.Part]; asked {
			holding.Revisions = append(holding.Revisions, r.Stamp)
			q.Parts[r.Part] = holding
		}
	}
	return q
}

func (f *follower) ask(ctx context.Context, to state.MemberID, q *state.Query) (*reply, error) {
	r, err := askDigest.Call(ctx, f.Peers, to, *q)
	if err != nil {
		return nil, fmt.Errorf("none of its nodes is in reach and in touch with its log: %w", err)
	}
	if r.Digest.Region != f.region {
		return nil, fmt.Errorf("the node asked is in region %q", r.Digest.Region)
	}
	return &r, nil
}

// reconcile takes those of a reply's revisions that may change the policy here. If the region
// is left with one that it should give up, the policy in force is issued again above it.
func (f *follower) reconcile(ctx context.Context, r *reply) error {
	v := f.view() // The query may have waited while a policy was applied.
	taken, declined := sift(v, f.region, r.Revisions)
	f.declined = append(f.declined, declined...)
	// A region keeps no more than this, so the older ones will not come again.
	f.declined = f.declined[max(0, len(f.declined)-2*state.KeptRevisions):]
	if len(taken) > 0 {
		return f.adopt(ctx, taken)
	}
	again, due := reissue(v, f.region, r.Digest.Policy, f.declined)
	if !due {
		again, due = reissuePart(v, f.region, f.declined)
	}
	if !due || v.Policies.Stamp() != f.judgedBy {
		return nil
	}
	err := f.append(ctx, state.Command{Adopt: &state.Adopt{Revisions: []state.Revision{again}}})
	if err == nil {
		f.Replica.Logger.Warn("issued the policy again, to overrule one that may not replace it", "revision", again.Stamp.Number, "region", f.region, partAttr(again.Part))
	}
	return err
}

func (f *follower) adopt(ctx context.Context, revisions []state.Revision) error {
	err := f.append(ctx, state.Command{Adopt: &state.Adopt{Revisions: revisions}})
	part := revisions[len(revisions)-1].Part
	if is := f.view().Policies.Lineage(part).Stamp(); err == nil && (is.Number > 1 || part != "") {
		f.Replica.Logger.Info("took the policy from another region", "revision", is.Number, "applied_in", is.Region, partAttr(part))
	} else if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

var errUnchanged = errors.New("the policy in force stays")

// append says once why the log refuses what the region sends, if that will last.
func (f *follower) append(ctx context.Context, c state.Command) error {
	proposal := f.Replica.Prepared(ctx, c.Within(f.view().Level()))
	ctx, cancel := context.WithTimeout(ctx, state.Term)
	defer cancel()
	result, err := f.Log.Append(ctx, proposal)
	if err != nil || result.Refusal == "" {
		return err
	}
	switch fresh := result.Refusal != f.refusal; {
	case result.Refusal == state.Unchanged:
		return errUnchanged
	case (result.Refusal == state.Unreadable || result.Refusal == state.Early) && fresh:
		f.Replica.Logger.Warn("cannot read what another region sends: upgrade this region to its version", "region", f.region)
	case result.Refusal == state.Full && fresh:
		f.Replica.Logger.Warn("a region is left out, because there are too many", "region", f.region, "most", bucket.MaxRegions)
	}
	f.refusal = result.Refusal
	return fmt.Errorf("the log refused it as %s", result.Refusal)
}

// retire forgets a region that has been silent for long, and that nothing needs.
func (f *follower) retire(ctx context.Context, v *state.View) {
	limit := f.RemoveAfter
	if p := v.Policies.Current; p != nil && len(p.Regions) > 0 {
		limit = retireAfter
	}
	if a, known := v.Abroad[f.region]; known && !v.Needs(f.region) && v.At.Sub(a.Heard) > limit {
		if f.append(ctx, state.Command{Retire: &state.Retire{Region: f.region}}) == nil {
			f.Replica.Logger.Info("forgot a region that is silent, and that the policy does not name", "region", f.region)
		}
	}
}
