package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
)

// These are files in the data directory: a hash of the policy file as this node last read it, and a copy.
// The first release keeps only the hash, so a copy counts only if it has that hash.
const (
	hashNote = "policy-file"
	copyNote = "policy-file.yaml"
)

// The notes of the revisions that a policy file makes.
const (
	fileNote       = "from the policy file"
	overrulingNote = fileNote + ", overruling revision "
)

// Disk is the node's data directory.
type Disk interface {
	Note(name string) (string, bool)
	WriteNote(name, text string) error
}

// File is a node's policy file. It is applied if the region has no policy, or if its meaning has changed
// since this node last read it. So neither a restart, nor a new comment, nor a new node with an old file undoes
// what an operator has applied since.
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
	last := recall(disk)
	var stalled stall
	for interval := 10 * time.Millisecond; clock.Sleep(ctx, interval); {
		if s.Replica.View().Policies.Current != nil { // Until then a node that starts may be waiting for it.
			interval = 100 * time.Millisecond
		}
		file := f.offered.Load()
		if file == nil || s.Replica.Stale() {
			continue
		}
		done, err := s.considerFile(ctx, file, last)
		if err != nil && stalled.outlasts(file, upgradeGrace) {
			if !stalled.reported {
				log.Warn("the policy file waits for the upgrade", "cause", err)
			}
			stalled.reported, interval = true, time.Second
		}
		if !done {
			continue
		}
		if read := (reading{hashOf(file.Source), file.Source}); read.hash != last.hash || last.source == nil {
			if err := read.keep(disk); err != nil {
				log.Warn("cannot note that the policy file was read", "error", err)
			}
			last = read
		}
		f.offered.CompareAndSwap(file, nil)
	}
}

// upgradeGrace is how long a file waits for a feature level without a warning. A new region starts
// at level 1, and rises by itself well within that.
const upgradeGrace = 5 * time.Second

// A stall is one file's wait for a feature level.
type stall struct {
	file     *policy.Policy
	since    time.Time
	reported bool
}

// outlasts notes that a file cannot be applied yet, and reports whether that has been so for some time.
func (s *stall) outlasts(file *policy.Policy, d time.Duration) bool {
	if s.file != file {
		*s = stall{file: file, since: time.Now()}
	}
	return time.Since(s.since) >= d
}

// A reading is the policy file as a node once read it. It is zero if the node never has, and has no
// source if only the first release has.
type reading struct {
	hash   string
	source []byte
}

func hashOf(source []byte) string { return fmt.Sprintf("%x\n", sha256.Sum256(source)) }

func recall(disk Disk) (last reading) {
	last.hash, _ = disk.Note(hashNote)
	if text, _ := disk.Note(copyNote); hashOf([]byte(text)) == last.hash {
		last.source = []byte(text)
	}
	return last
}

func (r reading) keep(disk Disk) error {
	if err := disk.WriteNote(copyNote, string(r.source)); err != nil {
		return err
	}
	return disk.WriteNote(hashNote, r.hash)
}

// meaning returns nil if that cannot be told. Without a copy, the region's history may have the text.
func (r reading) meaning(policies *state.Policies) *policy.Policy {
	source := r.source
	for _, revision := range policies.All() {
		if source == nil && hashOf(revision.Source) == r.hash {
			source = revision.Source
		}
	}
	meant, _ := policy.Parse(source)
	return meant
}

// alike reports whether two main policies differ only in comments and spelling. The first may be nil.
func alike(a, b *policy.Policy) bool { return a != nil && len(policy.Diff(a, b)) == 0 }

// considerFile makes one attempt to do what a file calls for, and reports whether no other is
// needed. An error says why the log cannot hold the file yet.
func (s *Service) considerFile(ctx context.Context, file *policy.Policy, last reading) (done bool, _ error) {
	v, log := s.Replica.View(), s.Replica.Logger
	main := v.Policies.Lineage("")
	switch {
	case main.Latest == nil:
		return s.applyFile(ctx, v, file, fileNote)
	case last.hash == hashOf(file.Source), alike(main.Latest, file):
		return true, nil
	case last.hash == "":
		log.Warn("the policy file differs from the region's policy, and is not applied because this node is new; use `varco policy apply` if it should be")
		return true, nil
	}
	before := last.meaning(v.Policies)
	switch {
	case alike(before, file):
		log.Warn("the policy file differs from the region's policy, and is not applied because it means what it did when it was last read; use `varco policy apply` if it should be")
		return true, nil
	case alike(before, main.Latest), strings.HasPrefix(main.Last().Note, fileNote):
		return s.applyFile(ctx, v, file, fileNote)
	}
	return s.applyFile(ctx, v, file, fmt.Sprint(overrulingNote, main.Stamp().Number))
}

// applyFile makes one attempt to replace the main policy of a view. Its results are those of considerFile.
func (s *Service) applyFile(ctx context.Context, v *state.View, file *policy.Policy, note string) (done bool, _ error) {
	log, before := s.Replica.Logger, v.Policies.Lineage("")
	barred := regions.MayApply(v, s.Replica.Time(), false)
	if barred == nil {
		barred = fits(v.Policies, file)
	}
	if barred != nil {
		log.Warn("the policy file is not applied", "error", barred)
		return true, nil
	}
	set, err := s.command(v, file, note)
	if err != nil {
		return false, err
	}
	changes := policy.Diff(before.Latest, file)
	result, unreached := s.Replica.Change(replica.WithActor(ctx, fileActor), state.Command{Policy: set}, auditEntry(actionApply, v, changes, set))
	if unreached != nil || result.Refusal != "" {
		return unreached == nil && result.Refusal != state.Stale, nil
	}
	details := []any{"revision", v.NextRevision("")}
	if before.Latest != nil {
		details = append(details, "changes", policy.Outline(changes))
	}
	log.Info("applied the policy file", details...)
	if overruled := before.Last(); note != fileNote {
		log.Warn(fmt.Sprintf("the policy file overruled a policy that was applied since it was last read; if the file is out of date, run `varco policy rollback %d`", overruled.Stamp.Number),
			"overruled", overruled.Stamp.Number, "applied_by", overruled.Token, "applied_at", overruled.Stamp.At.Time())
	}
	return true, nil
}
