package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// pieceAttempts lets an upload outlive the loss of a leader, or two.
const pieceAttempts = 3

// Restored is what Restore did.
type Restored struct {
	backup.Summary
	// Revision is the policy now in force: the file's, unless another region has a later one.
	Revision uint64
}

// Restore replaces the region's policy, overrides and buckets with those of a file.
//
// The file goes through the log in pieces, and one last entry puts it in force. So a restore
// that fails has changed nothing, and once one returns, no owner decides by what it replaced.
func (s *Service) Restore(ctx context.Context, from io.Reader, force bool) (Restored, error) {
	id := state.UploadID(rand.Text())
	summary, err := s.stage(ctx, id, from, force)
	if err != nil {
		return Restored{}, fail.Unchanged(err)
	}
	result, err := s.Replica.Change(ctx, state.Command{Restore: &state.Restore{ID: id}}, restoreEntry(summary, force))
	if err != nil {
		return Restored{}, err
	}
	if result.Refusal != "" {
		return Restored{}, fail.Unchanged(refusedUpload(result.Refusal))
	}
	// An owner that this node cannot hear will within two terms either have applied the entry, or
	// have lost its term.
	s.Replica.Await(2*state.Term, func(v *state.View) bool { return s.ownersHave(v, result.Revision) })
	return Restored{Summary: summary, Revision: s.Replica.View().Policies.Stamp().Number}, nil
}

// restoreEntry describes a restore for the audit trail.
func restoreEntry(file backup.Summary, force bool) state.AuditEntry {
	note := fmt.Sprintf("the region %s as of %s, with %d buckets", file.Region, file.At.UTC().Format(time.RFC3339), file.Buckets)
	if force {
		note += "; forced"
	}
	return state.AuditEntry{Action: "snapshot restore", Note: note}
}

// stage does all of a restore that comes before its last entry.
func (s *Service) stage(ctx context.Context, id state.UploadID, from io.Reader, force bool) (backup.Summary, error) {
	if err := s.Replica.Writable(); err != nil {
		return backup.Summary{}, err
	}
	file, err := backup.Open(from)
	if err != nil {
		return backup.Summary{}, badFile(err)
	}
	if err := s.Upgrade.Require("this snapshot", file.Format, upgrade.ThisRegion); err != nil {
		return backup.Summary{}, err
	}
	vacant := func() error {
		if force {
			return nil
		}
		return s.vacantFor(ctx, file.Summary)
	}
	if err := vacant(); err != nil {
		return backup.Summary{}, err
	}
	err = s.upload(ctx, id, file, s.latestDate(force))
	if err == nil {
		err = vacant() // Callers may have come meanwhile.
	}
	if err != nil {
		// If this is lost too, the replicas drop the upload in their own time.
		_, _ = s.Replica.Command(s.Replica.Running, state.Command{Upload: &state.Upload{ID: id, Abandon: true}})
	}
	return file.Summary, err
}

// vacantFor refuses a file that would overwrite something, or is meant for another region.
func (s *Service) vacantFor(ctx context.Context, file backup.Summary) error {
	if file.Region != string(s.Replica.Region) {
		return fail.NeedsForce("the snapshot is of region %q, and this is %q; --force restores it here all the same", file.Region, s.Replica.Region)
	}
	logged, current := s.logAll(ctx)
	v := s.Replica.View()
	if buckets, overrides := s.Replica.Machine.Holdings(); buckets > 0 || overrides > 0 {
		return fail.NeedsForce("region %s is in use (buckets: %d, overrides: %d); --force overwrites it, which forgets those",
			s.Replica.Region, buckets, overrides)
	}
	if !current || slices.ContainsFunc(v.Members, func(m state.Member) bool { return !logged[m.ID] && v.Owned(m.ID) > 0 }) {
		return fail.NeedsForce("an owner is out of reach, so the region may be in use; see `varco status`")
	}
	return nil
}

// upload returns once the replicas have all of a file that is whole.
func (s *Service) upload(ctx context.Context, id state.UploadID, file *backup.Reader, latest bucket.Instant) error {
	buffer := make([]byte, backup.FrameBytes)
	var headBytes uint64
	for piece := (state.Upload{ID: id, Latest: latest}); !piece.Last; piece.Piece++ {
		size, err := io.ReadFull(file, buffer)
		piece.Data, piece.Last = buffer[:size], errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !piece.Last {
			return badFile(err)
		}
		if piece.Piece == 0 {
			headBytes = state.HeadBytes(piece.Data)
		}
		piece.InHead = uint64(piece.Piece)*backup.FrameBytes < headBytes
		switch refusal, err := s.sendPiece(ctx, &piece); {
		case err != nil:
			return fmt.Errorf("the snapshot did not reach the log, so nothing was restored: %w", err)
		case refusal == state.Unsound, refusal == state.Unreadable:
			// A damaged file can cause either refusal, so read on to its checksum, which would say so.
			if _, err := io.Copy(io.Discard, file); err != nil {
				return badFile(err)
			}
			fallthrough
		case refusal != "":
			return refusedUpload(refusal)
		}
	}
	return nil
}

func (s *Service) sendPiece(ctx context.Context, piece *state.Upload) (state.Refusal, error) {
	for attempt := 1; ; attempt++ {
		result, err := s.Replica.Command(ctx, state.Command{Upload: piece})
		if err == nil || result.Refusal != "" {
			return result.Refusal, nil
		}
		if attempt == pieceAttempts || ctx.Err() != nil {
			return "", err
		}
	}
}

// badFile reports a fault in the file as the caller's mistake, and passes a broken stream's on.
func badFile(err error) error {
	if backup.IsFault(err) {
		return bucket.Invalid("snapshot", "%v", err)
	}
	return err
}

func refusedUpload(why state.Refusal) error {
	switch why {
	case state.Unreadable:
		return bucket.Invalid("snapshot", "%v than the region's leader runs", state.ErrNewerFormat)
	case state.Early:
		return bucket.Invalid("snapshot", "%v: it holds a newer format than it states", state.ErrDamaged)
	case state.Elsewhere:
		return bucket.Invalid("snapshot", "has limits with a home, so it fits only a region of the same name")
	case state.Postdated:
		return bucket.Invalid("snapshot", "is dated more than a day ahead of this region's clocks, and would age its audit trail: "+
			"check the clocks, or restore it without --force into a new region that has had no named token")
	case state.Unsound:
		return bucket.Invalid("snapshot", "%v: its checksum is right, but it holds no region's state", state.ErrDamaged)
	}
	return fail.Unavailable("another restore has begun, or this one stood still for %s, so it changed nothing", state.UploadPatience)
}

func (s *Service) ownersHave(v *state.View, revision state.RevisionNumber) bool {
	return !slices.ContainsFunc(v.Members, func(m state.Member) bool {
		theirs, heard := s.Heartbeats.Revision(m.ID)
		return m.ID != s.Replica.Self.ID && m.Live && (!heard || theirs < revision)
	})
}
