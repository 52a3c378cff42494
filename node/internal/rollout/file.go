package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
)

// fileNote is a file in the data directory, with a hash of the policy file as this node last
// read it.
const fileNote = "policy-file"

// Disk is the node's data directory.
type Disk interface {
	Note(name string) (string, bool)
	WriteNote(name, text string) error
}

// File is a node's policy file. It is applied if the region has no policy, or if it has changed
// since this node last read it. So neither a restart nor a new node with an old file undoes what
// an operator has applied since.
type File struct {
	// offered is the file as it was last read, until it has been dealt with.
	offered atomic.Pointer[policy.Policy]
}

// Offer takes the file as it was just read, or refuses it if it is not valid.
func (f *File) Offer(source []byte) error {
	parsed, err := policy.Parse(source)
	if err != nil {
		return err
	}
	f.offered.Store(parsed)
	return nil
}

// Run deals with each file that is offered as soon as the log can be reached, until ctx ends.
func (f *File) Run(ctx context.Context, s *Service, disk Disk) {
	log := s.Replica.Logger
	lastRead, _ := disk.Note(fileNote)
	var waiting *policy.Policy
	for interval := 10 * time.Millisecond; clock.Sleep(ctx, interval); {
		if s.Replica.View().Policies.Current != nil { // Until then a node that starts may be waiting for it.
			interval = 100 * time.Millisecond
		}
		file := f.offered.Load()
		if file == nil || s.Replica.Stale() {
			continue
		}
		hash := fmt.Sprintf("%x\n", sha256.Sum256(file.Source))
		v := s.Replica.View()
		switch {
		case v.Policies.Number == 0 || lastRead != "" && lastRead != hash:
			done, err := s.applyFile(ctx, v, file)
			if err != nil {
				if waiting != file {
					log.Warn("the policy file waits for the upgrade", "cause", err)
				}
				waiting, interval = file, time.Second
			}
			if !done {
				continue
			}
		case lastRead == "" && !slices.Equal(v.Policies.Current.Source, file.Source):
			log.Warn("the policy file differs from the region's policy, and is not applied because this node is new; use `varco policy apply` if it should be")
		}
		if lastRead != hash {
			if err := disk.WriteNote(fileNote, hash); err != nil {
				log.Warn("cannot note that the policy file was read", "error", err)
			}
		}
		lastRead = hash
		f.offered.CompareAndSwap(file, nil)
	}
}

// applyFile makes one attempt to replace the policy of a view, and reports whether no other is
// needed. An error says why the log cannot hold the file yet.
func (s *Service) applyFile(ctx context.Context, v *state.View, file *policy.Policy) (done bool, _ error) {
	log := s.Replica.Logger
	if barred := regions.MayApply(v, s.Replica.Time(), false); barred != nil {
		log.Warn("the policy file is not applied", "error", barred)
		return true, nil
	}
	set, err := s.command(v, file, "from the policy file")
	if err != nil {
		return false, err
	}
	result, unreached := s.Replica.Change(replica.WithActor(ctx, fileActor), state.Command{Policy: set}, auditEntry(actionApply, v, file, set))
	if unreached == nil && result.Refusal == "" {
		now := s.Replica.View().Policies
		details := []any{"revision", now.Stamp().Number}
		if before := v.Policies.Current; before != nil {
			details = append(details, "changes", policy.Outline(policy.Diff(before, now.Current)))
		}
		log.Info("applied the policy file", details...)
	}
	return unreached == nil && result.Refusal != state.Stale, nil
}
