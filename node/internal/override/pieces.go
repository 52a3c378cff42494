package override

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const (
	// pieceBytes is the size past which a sync starts another piece. It is about 1,000 rows. The
	// commits that checks wait for are applied between two pieces.
	pieceBytes = 32 << 10
	// maxPartitionBytes is over three times a partition's share of the most rows with the longest notes.
	maxPartitionBytes = 1 << 20
	// piecePatience is how long one piece is sent again: several elections.
	piecePatience = 5 * state.Term
	piecePause    = 50 * time.Millisecond
)

// syncAtHome puts a piece in the log of the region that is asked, through any of its members. Sent
// twice, it gets the same answer. It needs feature level 2.
var syncAtHome = rpc.Method[pieceFromAbroad, pieceResult]{Kind: op.SyncOverrides, Timeout: 2 * state.Term}

type pieceFromAbroad struct {
	Piece state.SyncPiece `json:"piece"`
	By    state.Actor     `json:"by"`
}

type pieceResult struct {
	state.Result
	// Counts come with the last piece.
	Counts state.SyncCounts `json:"counts"`
}

// commitSync sends a plan to the log of the region that decides its limit, and returns once the owners
// of the limit's buckets have it.
func (s *Service) commitSync(ctx context.Context, p *plan, head state.SyncHead) (state.SyncCounts, error) {
	if err := s.Replica.Writable(); err != nil {
		return state.SyncCounts{}, err
	}
	head.ID = state.UploadID(rand.Text())
	pieces, err := s.cut(p, head)
	if err != nil {
		return state.SyncCounts{}, err
	}
	var result pieceResult
	for _, piece := range pieces {
		result, err = s.sendUntilAnswered(ctx, p.limit, piece)
		if err == nil {
			err = refusalOf(p.limit, result)
		}
		if err != nil {
			return result.Counts, err
		}
	}
	s.awaitOwners(ctx, p.limit, result.Index)
	return result.Counts, nil
}

// cut divides a plan into pieces of whole partitions. The work of a piece is in its rows, and in the
// overrides that its partitions have already, so those count towards its size too.
func (s *Service) cut(p *plan, head state.SyncHead) (pieces []*state.SyncPiece, _ error) {
	const bytesPerOverride = 8
	v, size := s.Replica.View(), pieceBytes
	for partition := range bucket.Partition(bucket.Partitions) {
		if size >= pieceBytes {
			pieces, size = append(pieces, &state.SyncPiece{SyncHead: head, First: partition}), 0
		}
		var encoded []byte
		for _, row := range p.rows[partition] {
			encoded = state.AppendSyncRow(encoded, row)
		}
		if len(encoded) > maxPartitionBytes {
			return nil, bucket.Invalid("file", "has %d subjects in one partition, which is too many for one sync; divide it", len(p.rows[partition]))
		}
		piece := pieces[len(pieces)-1]
		piece.Rows = append(piece.Rows, encoded)
		size += len(encoded) + bytesPerOverride*v.OverridesIn(partition)
	}
	return pieces, nil
}

// sendUntilAnswered outlasts a change of leader, since a piece is safe to repeat. Only the last piece
// can leave the outcome in doubt.
func (s *Service) sendUntilAnswered(ctx context.Context, l *bucket.Limit, piece *state.SyncPiece) (pieceResult, error) {
	deadline, inDoubt := s.Replica.Now().Mono+piecePatience, false
	for attempt := uint64(0); ; attempt++ {
		result, err := s.send(ctx, l, piece, attempt)
		if err == nil && inDoubt && (result.Refusal == state.Stale || result.Refusal == state.Elsewhere) {
			return result, errSyncInDoubt // A restore, or a move of the home, came between the attempts.
		}
		if err == nil {
			return result, nil
		}
		inDoubt = inDoubt || piece.Last() && !errors.Is(err, fail.ErrUnchanged)
		switch {
		case errors.Is(err, fail.ErrUnavailable) && s.Replica.Now().Mono < deadline && clock.Sleep(ctx, piecePause):
		case inDoubt:
			return result, errSyncInDoubt
		default:
			return result, fail.Unchanged(err)
		}
	}
}

var errSyncInDoubt = fail.Unavailable("the sync may or may not have been made, though never in part; it is safe to send again")

func (s *Service) send(ctx context.Context, l *bucket.Limit, piece *state.SyncPiece, attempt uint64) (pieceResult, error) {
	custody := s.Replica.View().Homed[l.ID]
	if custody == nil || custody.Holder == s.Replica.Region {
		return s.commitPiece(ctx, piece)
	}
	// Each attempt asks the owner of another partition, in case a member is down.
	member := s.Router.OwnerOf(bucket.Key{Limit: l.ID, Subject: bucket.Subject{Hi: attempt}})
	result, err := syncAtHome.Call(ctx, s.Peers, member, pieceFromAbroad{*piece, s.Replica.Actor(ctx)})
	if failure, failed := errors.AsType[*rpc.Error](err); failed {
		err = fail.Unavailable("the home of limit %q cannot be reached, or cannot commit", l.Name)
		if !failure.Outcome.InDoubt() {
			err = fail.Unchanged(err)
		}
	}
	if err == nil && result.Refusal == "" && piece.Last() {
		s.Replica.Await(replica.Courtesy, func(v *state.View) bool { return v.Abroad[custody.Holder].Round.Since >= result.Index })
	}
	return result, err
}

// commitPiece puts a piece in this region's log. The last has the sync's one entry in the audit trail,
// to which the log adds the counts and the subjects.
func (s *Service) commitPiece(ctx context.Context, piece *state.SyncPiece) (result pieceResult, err error) {
	command := state.Command{Sync: piece}
	if !piece.Last() {
		result.Result, err = s.Replica.Command(ctx, command)
		return result, err
	}
	entry := state.AuditEntry{Action: state.ActionSync}
	if l := s.Replica.View().Policies.Known(piece.Limit); l != nil {
		entry.Limit = l.Name
	}
	result.Result, err = s.Replica.Change(ctx, command, entry)
	result.Counts = s.Replica.View().SyncCounts(piece.ID)
	return result, err
}

func refusalOf(l *bucket.Limit, r pieceResult) error {
	switch r.Refusal {
	case "":
		return nil
	case state.Sweeping:
		return &fail.Error{Kind: nothingSynced{}, Cause: fmt.Errorf("pruning would remove %d of the %d overrides of %q, so the file may be the wrong one, "+
			"or cut short; --dry-run lists them, and --force goes ahead", r.Counts.Removed, r.Counts.Had, l.Name)}
	case state.Full:
		return bucket.Invalid("file", "would take the region past the most overrides that one can have, %d", state.MaxOverrides)
	case state.NotFound:
		return fail.NotFound("limit %q has left the policy, or has another algorithm or per", l.Name)
	case state.Early:
		return errEarly
	case state.Busy:
		return fail.Unchanged(fail.Unavailable("%d other syncs are under way; try again", state.MaxOpenSyncs))
	case state.Elsewhere:
		return fail.Unchanged(fail.Unavailable("limit %q is moving to another region; see `varco status`", l.Name))
	}
	return fail.Unchanged(fail.Unavailable("the sync was interrupted, and changed nothing; try again"))
}

// nothingSynced is fail.ErrNeedsForce, in words that fit a sync.
type nothingSynced struct{}

func (nothingSynced) Error() string { return "nothing was synced" }
func (nothingSynced) Unwrap() error { return fail.ErrNeedsForce }

// awaitOwners returns once each owner that is in reach has applied an entry of the limit's home, so that
// a check after the sync meets it on any node.
func (s *Service) awaitOwners(ctx context.Context, l *bucket.Limit, entry state.Index) {
	var waiting sync.WaitGroup
	asked := map[state.MemberID]bool{}
	for partition := range uint64(bucket.Partitions) {
		d := bucket.Draw{Rule: l.Rules[0], Subject: bucket.Subject{Hi: partition, Lo: 1}}
		if owner := s.Router.OwnerOf(d.Key()); !asked[owner] {
			asked[owner] = true
			// The sync is made by now, so a failure here is none of its own.
			waiting.Go(func() { _, _ = s.Router.Administer(ctx, d, op.Request{Kind: op.Inspect, After: entry}) })
		}
	}
	waiting.Wait()
}

func (s *Service) takePieceFromAbroad(ctx context.Context, sent pieceFromAbroad) (pieceResult, error) {
	if s.Replica.View().Homed[sent.Piece.Limit] == nil {
		return pieceResult{Result: state.Result{Refusal: state.Elsewhere}}, nil
	}
	return s.commitPiece(replica.WithActor(ctx, sent.By), &sent.Piece)
}
