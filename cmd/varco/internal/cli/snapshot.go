package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/consensus/backup"
)

// snapshotTimeout lets the largest file through at a few megabytes a second.
const snapshotTimeout = 30 * time.Minute

func snapshotCommand() *cobra.Command {
	return group("snapshot", "Back a region up, and restore it", saveCommand(), inspectCommand(), restoreCommand())
}

func saveCommand() *cobra.Command {
	var stale bool
	cmd := remoteCommand(snapshotTimeout, &cobra.Command{
		Use:   "save FILE",
		Short: "Write the region's policy, overrides and buckets to a file",
		Long: `Write the region's policy, overrides and buckets to a file, while checks go on. It has
all that the owners admitted before the command began.

An older snapshot in FILE is replaced only once the new one is whole and on disk.
"-" is standard output.`,
		Example: `  varco snapshot save varco.snapshot
  varco snapshot save - | gzip > varco.snapshot.gz`,
		Args: arguments(1, 1),
	}, func(ctx context.Context, r *remote, args []string) (err error) {
		ctx, stop := untilSignal(ctx, syscall.SIGTERM, os.Interrupt)
		defer stop()
		var saved backup.Summary
		save := func(to io.Writer) (err error) {
			saved, err = r.download(ctx, to, stale)
			return err
		}
		if args[0] == "-" {
			err = save(r.out)
		} else {
			err = saveToFile(args[0], save)
		}
		if err != nil {
			return fmt.Errorf("nothing was saved: %w", err)
		}
		if saved.Stale {
			r.warnStale()
		}
		if args[0] == "-" {
			return nil
		}
		return printSnapshot(r.out, r.output, saved)
	})
	cmd.Flags().BoolVar(&stale, "allow-stale", false, "let a node that is cut off save what it last knew")
	return cmd
}

// saveAttempts is how often a save into a file starts in all.
const saveAttempts = 5

// saveToFile starts again when the node asks for that. The node cannot do so itself once it has
// sent some of the file.
func saveToFile(path string, save func(io.Writer) error) error {
	for attempt := 1; ; attempt++ {
		err := replaceSnapshot(path, save)
		if err == nil || attempt == saveAttempts || !strings.Contains(err.Error(), "save again") {
			return err
		}
	}
}

// download copies a snapshot, and verifies it on the way.
func (r *remote) download(ctx context.Context, to io.Writer, stale bool) (backup.Summary, error) {
	if err := r.reach(ctx); err != nil {
		return backup.Summary{}, err
	}
	stream, err := r.admin.SaveSnapshot(ctx, &varcov1.SaveSnapshotRequest{AllowStale: stale})
	if err != nil {
		return backup.Summary{}, streamFailure(err)
	}
	saved, err := backup.Verify(io.TeeReader(&received{stream: stream}, to))
	return saved, fileFailure("what the node sent", err)
}

type received struct {
	stream grpc.ServerStreamingClient[varcov1.SaveSnapshotResponse]
	unread []byte
}

func (r *received) Read(into []byte) (int, error) {
	for len(r.unread) == 0 {
		message, err := r.stream.Recv()
		if err != nil {
			return 0, streamFailure(err)
		}
		r.unread = message.Data
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func inspectCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "inspect FILE",
		Short:   "Verify a snapshot, and say what it holds",
		Example: `  varco snapshot inspect varco.snapshot`,
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			summary, err := verifySnapshot(cmd, args[0])
			if err != nil {
				return err
			}
			return printSnapshot(cmd.OutOrStdout(), output, summary)
		},
	}
	output.register(cmd)
	return cmd
}

func verifySnapshot(cmd *cobra.Command, path string) (backup.Summary, error) {
	file, name, err := open(cmd, path)
	if err != nil {
		return backup.Summary{}, err
	}
	defer file.Close()
	summary, err := backup.Verify(file)
	return summary, fileFailure(name, err)
}

func printSnapshot(w io.Writer, output format, s backup.Summary) error {
	if output.json() {
		return printValue(w, s)
	}
	var t table
	t.row("Region", s.Region)
	t.row("As of", s.At.Format(time.RFC3339))
	t.row("Saved by", fmt.Sprintf("%s, running varco %s", s.Node, s.Version))
	t.row("Policy", fmt.Sprint("revision ", s.PolicyRevision))
	t.row("Buckets", s.Buckets)
	t.row("Overrides", s.Overrides)
	if s.Stale {
		t.row("Stale", s.Node+" was cut off, and saved what it last knew")
	}
	if s.Charged > 0 {
		t.row("Charged", "one allowance in "+plural(s.Charged, "partition")+", whose owners did not answer")
	}
	t.print(w)
	return nil
}

func restoreCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a snapshot in the place of the region's policy, overrides and buckets",
		Long: `Put a snapshot in the place of the region's policy, overrides and buckets. The region
may have other members than the one that was saved, and keeps its own.

It happens all at once or not at all. What was used since the save is forgotten.
"-" is standard input.`,
		Example: `  varco snapshot restore varco.snapshot
  gunzip < varco.snapshot.gz | varco snapshot restore --yes -`,
		Args: arguments(1, 1),
	}
	cmd.Flags().BoolVar(&force, "force", false, "overwrite a region that is in use, or has another name")
	remoteCommand(snapshotTimeout, cmd, func(ctx context.Context, r *remote, args []string) error {
		file, _, err := open(cmd, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		restored, err := r.upload(ctx, file, force)
		if err != nil {
			return err
		}
		return r.print(restored, func(w io.Writer) {
			say(w, "Restored region %s. Revision %d of the policy is in force.", restored.Region, restored.PolicyRevision)
		})
	})
	return destructive(cmd, func(args []string) (string, error) {
		what := "the snapshot"
		// A pipe can be read but once. The node verifies either kind.
		if info, err := os.Stat(args[0]); args[0] != "-" && (err != nil || info.Mode().IsRegular()) {
			s, err := verifySnapshot(cmd, args[0])
			if err != nil {
				return "", err
			}
			what = fmt.Sprintf("those of region %s as of %s", s.Region, s.At.Format(time.RFC3339))
		}
		return fmt.Sprintf("Replace the policy, the overrides and every bucket of the region with %s?", what), nil
	})
}

func (r *remote) upload(ctx context.Context, file io.Reader, force bool) (*varcov1.RestoreSnapshotResponse, error) {
	if err := r.reach(ctx); err != nil {
		return nil, err
	}
	stream, err := r.admin.RestoreSnapshot(ctx)
	if err != nil {
		return nil, streamFailure(err)
	}
	for {
		data := make([]byte, backup.FrameBytes)
		n, err := file.Read(data)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// A send fails once the node has answered.
		if stream.Send(&varcov1.RestoreSnapshotRequest{Data: data[:n], Force: force}) != nil || err != nil {
			restored, err := stream.CloseAndRecv()
			if status.Code(err) == codes.DeadlineExceeded {
				return nil, errors.New("the node did not answer in time, and the restore may still take effect: to be sure, restore again with --force and a longer --timeout")
			}
			return restored, streamFailure(err)
		}
	}
}

// reach makes a unary call before a stream is opened. Only unary calls pass through explainFailure,
// so this is how a wrong address or a missing token gets its advice.
func (r *remote) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	_, err := r.admin.Status(ctx, &varcov1.StatusRequest{})
	if refusedWith(err, codes.PermissionDenied) {
		return nil // A token may have the right for the stream, and not this one.
	}
	return err
}

func streamFailure(err error) error {
	switch s, ok := status.FromError(err); {
	case err == nil || !ok:
		return err
	case s.Code() == codes.DeadlineExceeded:
		return errors.New("the node did not finish in time: wait longer with --timeout")
	default:
		return refusalOf(s)
	}
}

// fileFailure names the file that a fault is of.
func fileFailure(name string, err error) error {
	if backup.IsFault(err) {
		return fmt.Errorf("%s is %w", name, err)
	}
	return err
}
