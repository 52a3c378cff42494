package rollout

import (
	"context"
	"fmt"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// rollbackNote is the note of a rollback's revision. Nothing else marks one, in any format.
const rollbackNote = "rollback to revision %d"

// RolledBack is what became of a rollback.
type RolledBack struct {
	Applied
	// Restored is the earlier revision that is in force again.
	Restored uint64
	// Warning is set if that had itself been rolled back, as it has when one rollback follows another.
	Warning string
}

// Rollback applies an earlier revision of a part, or with no name of the main policy, as a new one. Zero is
// the one before the current.
func (s *Service) Rollback(ctx context.Context, part string, to uint64) (RolledBack, error) {
	line, err := s.lineage(part)
	if err != nil {
		return RolledBack{}, err
	}
	var c Change
	if to == 0 {
		current := line.Stamp().Number
		to = preceding(line, current)
		if to == 0 {
			return RolledBack{}, fail.NotFound("there is no earlier revision to roll back to")
		}
		// If another change gets in first, "the one before" is no longer what the operator meant.
		c.IfRevision = &current
	}
	old, err := find(line, to)
	if err != nil {
		return RolledBack{}, err
	}
	// It comes back as it was meant then, whatever its text would mean today.
	meant, err := old.Policy()
	if err != nil {
		return RolledBack{}, err
	}
	c.Note = fmt.Sprintf(rollbackNote, to)
	applied, err := s.apply(ctx, actionRollback, meant, c)
	back := RolledBack{Applied: applied, Restored: to}
	if applied.Changed {
		back.Warning = undoneRollback(line, to)
	}
	return back, err
}

// restoredBy returns the revision whose text a rollback brought back, through any chain of rollbacks, or
// zero if the revision of that number is none.
func restoredBy(line state.Lineage, number uint64) (origin uint64) {
	for {
		r, err := find(line, number)
		if err != nil {
			return origin
		}
		var to uint64
		_, err = fmt.Sscanf(r.Note, rollbackNote, &to)
		if err != nil || to >= number {
			return origin
		}
		origin, number = to, to
	}
}

// undoneRollback warns if the revision that is restored was ended by a rollback to an earlier text.
func undoneRollback(line state.Lineage, restored uint64) string {
	text := restored
	if origin := restoredBy(line, restored); origin != 0 {
		text = origin
	}
	ender := following(line, restored)
	good := restoredBy(line, ender)
	if good == 0 || good >= text {
		return ""
	}
	command := "varco policy rollback"
	if line.Part != "" {
		command += " --part " + line.Part
	}
	warning := fmt.Sprintf("revision %d is back, although revision %d had rolled it back. To undo this, run '%s %d'", text, ender, command, good)
	if earlier := preceding(line, good); earlier != 0 {
		return fmt.Sprintf("%s; to go further back, '%s %d'", warning, command, earlier)
	}
	return warning + "; no revision before that is kept"
}
