package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/abroad"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// maxNoteBytes bounds an operator's note on a revision or an override.
const maxNoteBytes = 256

// Revision is one policy that was applied.
type Revision struct {
	Number uint64
	At     time.Time
	// By is the node that it was applied through, in Region.
	By, Region string
	Note       string
	Source     []byte
	// Overruled says that it was applied on one side of a split, and the other side's won.
	Overruled bool

	compiled []byte
}

// Policy returns the policy in force, or nil before the first.
func (n *Node) Policy() *policy.Policy { return n.view().Policies.Current }

// PolicyHistory returns the revisions that the region keeps, newest first.
func (n *Node) PolicyHistory() (history []Revision) {
	policies := n.view().Policies
	ancestor := policies.Stamp()
	for _, r := range slices.Backward(policies.All()) {
		revision := revisionOf(&r)
		if r.Stamp == ancestor {
			ancestor = r.Parent
		} else {
			revision.Overruled = r.Stamp.Number >= ancestor.Number
		}
		history = append(history, revision)
	}
	// Regions that were given the same file did not disagree.
	all := slices.Clone(history)
	return slices.DeleteFunc(history, func(r Revision) bool {
		return r.Overruled && slices.ContainsFunc(all, func(o Revision) bool {
			return !o.Overruled && o.Number == r.Number && bytes.Equal(o.Source, r.Source)
		})
	})
}

func revisionOf(r *state.Revision) Revision {
	return Revision{Number: r.Stamp.Number, At: r.Stamp.At.Time(), By: r.By, Region: string(r.Stamp.Region), Note: r.Note, Source: r.Source, compiled: r.Compiled}
}

func (n *Node) revision(number uint64) (Revision, error) {
	history := n.PolicyHistory()
	if i := slices.IndexFunc(history, func(r Revision) bool { return r.Number == number && !r.Overruled }); i >= 0 {
		return history[i], nil
	}
	if len(history) == 0 {
		return Revision{}, fail.NoPolicy()
	}
	return Revision{}, fail.NotFound("revision %d; the region keeps %d to %d", number, history[len(history)-1].Number, history[0].Number)
}

// ApplyPolicy puts a policy in force, and reports whether it differs from the one that
// was. It returns once this node, those in its reach and the regions that are heard from
// have it. A policy with a mistake gives policy.Problems, and changes nothing; nor does one
// that moves a limit away from a region that is not heard from.
func (n *Node) ApplyPolicy(ctx context.Context, source []byte, note string) (_ Revision, changed bool, _ error) {
	applied, err := n.applyPolicy(ctx, source, note, false)
	return applied.Revision, applied.Changed, err
}

// Forced is what ForcePolicy did.
type Forced struct {
	Revision  Revision
	Changed   bool
	Takeovers []Takeover
}

// ForcePolicy is ApplyPolicy for when a region is gone for good. The limits that it decided
// start at their new homes from the copies there.
func (n *Node) ForcePolicy(ctx context.Context, source []byte, note string) (Forced, error) {
	return n.applyPolicy(ctx, source, note, true)
}

func (n *Node) applyPolicy(ctx context.Context, source []byte, note string, force bool) (Forced, error) {
	parsed, err := policy.Parse(source)
	if err != nil {
		return Forced{}, err
	}
	return n.enact(ctx, parsed, note, force)
}

func (n *Node) enact(ctx context.Context, parsed *policy.Policy, note string, force bool) (Forced, error) {
	if len(note) > maxNoteBytes {
		return Forced{}, bucket.Invalid("note", "has %d bytes; the most is %d", len(note), maxNoteBytes)
	}
	for {
		if err := n.writable(); err != nil {
			return Forced{}, err
		}
		v := n.view()
		if err := abroad.MayApply(v, n.agreement.Time(n.now()), force); err != nil {
			return Forced{}, fail.Unchanged(err)
		}
		takeovers, err := n.takeovers(v, parsed.Limits, force)
		if err != nil {
			return Forced{}, err
		}
		compiled, err := n.stored(parsed)
		if err != nil {
			return Forced{}, err
		}
		set := &state.SetPolicy{Source: parsed.Source, Compiled: compiled, By: n.cfg.Name, Note: note, Over: v.Policies.Number}
		for _, t := range takeovers {
			if gone := bucket.Region(t.From); !slices.Contains(set.Gone, gone) {
				set.Gone = append(set.Gone, gone)
			}
		}
		result, err := n.command(ctx, state.Command{Policy: set})
		if err != nil {
			return Forced{}, err
		}
		// Stale: another was applied meanwhile, which this node has now seen.
		if result.Refusal != state.Stale {
			history := n.view().Policies.History
			i := max(slices.IndexFunc(history, func(r state.Revision) bool { return r.Number == result.Revision }), 0)
			n.await(courtesy, func(v *state.View) bool { return n.peersHave(v, result.Revision) })
			n.await(state.Term, n.regionsHave)
			return Forced{Revision: revisionOf(&history[i]), Changed: result.Refusal == "", Takeovers: takeovers}, nil
		}
	}
}

func (n *Node) peersHave(v *state.View, revision state.RevisionNumber) bool {
	now := n.now()
	return !slices.ContainsFunc(v.Members, func(m state.Member) bool {
		heard := n.mesh.Link(m.ID).Heard(now.Mono)
		return m.Live && heard != nil && heard.Revision < revision
	})
}

// RollbackPolicy applies an earlier revision again, as a new one. Zero is the one before
// the current. As with ApplyPolicy, one that is in force already changes nothing.
func (n *Node) RollbackPolicy(ctx context.Context, to uint64) (_ Revision, changed bool, _ error) {
	if to == 0 {
		if to = max(n.view().Policies.Stamp().Number, 1) - 1; to == 0 {
			return Revision{}, false, fail.NotFound("there is no earlier revision to roll back to")
		}
	}
	old, err := n.revision(to)
	if err != nil {
		return Revision{}, false, err
	}
	// It comes back as it was meant then, whatever its text would mean today.
	meant, err := (&state.Revision{Source: old.Source, Compiled: old.compiled}).Policy()
	if err != nil {
		return Revision{}, false, err
	}
	applied, err := n.enact(ctx, meant, fmt.Sprintf("rollback to revision %d", to), false)
	return applied.Revision, applied.Changed, err
}

// OfferPolicy takes the policy file as it was just read. If it is valid it is applied in
// the background, as Config.Policy is.
func (n *Node) OfferPolicy(source []byte) error {
	parsed, err := policy.Parse(source)
	if err != nil {
		return err
	}
	n.offered.Store(parsed)
	return nil
}

// policyNote is a file in the data directory, with a hash of the policy file as this node
// last read it.
const policyNote = "policy-file"

// applyOffered deals with each policy file that is offered, as soon as the log can be
// reached. A node that has read none before applies its file only to a region without a
// policy: a new node with an old file rolls nothing back.
func (n *Node) applyOffered(ctx context.Context) {
	last, _ := n.dir.Note(policyNote)
	var refused *policy.Policy
	for interval := 10 * time.Millisecond; sleep(ctx, interval); {
		if n.answering.Load() {
			interval = 100 * time.Millisecond
		}
		file := n.offered.Load()
		if file == nil || n.Stale() {
			continue
		}
		hash, current := fmt.Sprintf("%x\n", sha256.Sum256(file.Source)), n.view().Policies.Number
		due := current == 0 || last != "" && last != hash
		barred := abroad.MayApply(n.view(), n.agreement.Time(n.now()), false)
		if due && barred != nil {
			n.cfg.Logger.Warn("the policy file is not applied", "error", barred)
		} else if due {
			before := n.Policy()
			compiled, err := n.stored(file)
			if err != nil {
				if refused != file {
					n.cfg.Logger.Warn("the policy file waits for the upgrade", "cause", err)
				}
				refused, interval = file, time.Second
				continue
			}
			set := &state.SetPolicy{Source: file.Source, Compiled: compiled, By: n.cfg.Name, Note: "from the policy file", Over: current}
			result, err := n.command(ctx, state.Command{Policy: set})
			if err != nil || result.Refusal == state.Stale {
				continue
			}
			if result.Refusal == "" {
				details := []any{"revision", n.view().Policies.Stamp().Number}
				if before != nil {
					details = append(details, "changes", policy.Outline(policy.Diff(before, n.Policy())))
				}
				n.cfg.Logger.Info("applied the policy file", details...)
			}
		} else if in := n.Policy(); last == "" && !slices.Equal(in.Source, file.Source) {
			n.cfg.Logger.Warn("the policy file differs from the region's policy, and is not applied because this node is new; use `varco policy apply` if it should be")
		}
		if last != hash {
			if err := n.dir.WriteNote(policyNote, hash); err != nil {
				n.cfg.Logger.Warn("cannot note that the policy file was read", "error", err)
			}
		}
		last = hash
		n.offered.CompareAndSwap(file, nil)
	}
}
