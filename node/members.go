package node

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// departLimit bounds the wait for a member to leave: a handover, or the end of its term.
const departLimit = handOverLimit + 2*state.Term

// Drain has a member hand its partitions over and leave the region, which costs nothing.
// Its process then ends with ErrDrained.
func (n *Node) Drain(ctx context.Context, name string) error {
	return n.depart(ctx, name, state.Draining)
}

// Remove takes a member out of the region whether or not it can be reached. What it does
// not hand over is lost once its term has ended.
func (n *Node) Remove(ctx context.Context, name string) error {
	return n.depart(ctx, name, state.Removing)
}

func (n *Node) depart(ctx context.Context, name string, how state.Departure) error {
	if err := n.writable(); err != nil {
		return err
	}
	v := n.view()
	m := v.Named(name)
	if m == nil {
		var names []string
		for i := range v.Members {
			names = append(names, v.Members[i].Name)
		}
		return fail.NotFound("no member is named %q; the region has %s", name, strings.Join(names, ", "))
	}
	if !n.canSpare(v, m.ID) {
		return bucket.Invalid("name", "without %s the region would have no majority up: first add a node, or remove those that are down", name)
	}
	result, err := n.command(ctx, state.Command{Depart: &state.Depart{ID: m.ID, How: how}})
	if err != nil {
		return err
	}
	if result.Refusal == state.Needed {
		return bucket.Invalid("name", "no other member could take %s's partitions", name)
	}
	limited, cancel := context.WithTimeout(ctx, departLimit)
	defer cancel()
	for n.view().Member(m.ID) != nil || n.group.Has(m.ID) {
		if m.ID == n.self.ID && n.Err() != nil {
			break // The last word of the log need not reach the one that it is about.
		}
		if n.Err() != nil {
			return fail.Unavailable("%s is leaving, but this node stops before it can see that end; see `varco status` on another", name)
		}
		if !sleep(limited, 10*time.Millisecond) {
			return fail.Unavailable("%s is still leaving; see `varco status`", name)
		}
	}
	return nil
}

// canSpare reports whether the voters that remain, and the followers that would get a vote,
// have a majority up.
func (n *Node) canSpare(v *state.View, id state.MemberID) bool {
	up, down := 0, 0
	for _, s := range n.group.Servers() {
		switch m := v.Member(s.ID); {
		case s.ID == id:
		case m != nil && m.Live && m.Intent != state.Stopping && (s.ID == n.self.ID || n.mesh.Link(s.ID).Up()):
			up++
		case s.Voter:
			down++
		}
	}
	return up > down
}

// Recovered is what Recover did.
type Recovered struct {
	Region, Name string
	// Dropped has the members that are no longer part of the region.
	Dropped []string
	Buckets int
	// LastSeen is when the survivor last heard from the log. Use since then is forgotten.
	LastSeen time.Time
}

// Recover makes a stopped node a whole region by itself, for when the majority is gone for
// good. Run it on one survivor; other nodes then join that one with empty data directories.
func Recover(dataDir string, log *slog.Logger) (Recovered, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	r, err := consensus.Recover(dataDir, bucket.At(time.Now()), log)
	if err != nil {
		return Recovered{}, err
	}
	recovered := Recovered{Region: r.Region, Buckets: r.Records, LastSeen: r.Before.At.Time()}
	for _, m := range r.Before.Members {
		if m.ID == r.Self {
			recovered.Name = m.Name
		} else {
			recovered.Dropped = append(recovered.Dropped, m.Name)
		}
	}
	return recovered, nil
}
