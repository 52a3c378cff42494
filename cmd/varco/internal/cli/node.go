package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

func nodeCommand() *cobra.Command {
	drain := departure(varcov1.AdminClient.DrainNode, "%s has handed its partitions over and left the region.", &cobra.Command{
		Use:     "drain NAME",
		Short:   "Take a running node out for good, at no cost to any subject",
		Long:    "Hand a running node's partitions over and take it out of the region. Its process then exits with 0.",
		Example: `  varco node drain c`,
	})
	remove := departure(varcov1.AdminClient.RemoveNode, "%s is no longer a member of the region.", &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a dead node out",
		Long: `Take a node out of the region without its help. If it still owns partitions, each
bucket there is charged one allowance: use 'node drain' for a node that is running.`,
		Example: `  varco node remove c`,
	})
	destructive(drain, func(args []string) (string, error) {
		return fmt.Sprintf("Take %s out of its region, and end its process?", printable(args[0])), nil
	})
	destructive(remove, func(args []string) (string, error) {
		return fmt.Sprintf("Remove %s by force? If it still owns partitions, each bucket there is charged one allowance.", printable(args[0])), nil
	})
	return group("node", "Take a node out of its region", drain, remove)
}

type nodeMethod func(varcov1.AdminClient, context.Context, *varcov1.NodeRequest, ...grpc.CallOption) (*varcov1.NodeResponse, error)

func departure(method nodeMethod, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(1, 1)
	return remoteCommand(2*time.Minute, cmd, func(ctx context.Context, r *remote, args []string) error {
		left, err := method(r.admin, ctx, &varcov1.NodeRequest{Name: args[0]})
		if err != nil {
			return err
		}
		return r.print(left, func(w io.Writer) { say(w, done, left.Name) })
	})
}

const recoverWarning = `This makes the node a region by itself, from what its own disk holds. Whatever the
others committed without it is forgotten. Do it only if a majority of the voters is
gone for good, on one survivor, with every node stopped. The other nodes must never
start again with their old data: empty their data directories first.`

func recoverCommand() *cobra.Command {
	var (
		dataDir string
		output  format
	)
	cmd := &cobra.Command{
		Use:     "recover --data-dir DIR",
		Short:   "Revive a region that has lost its majority for good",
		Long:    recoverWarning,
		Example: `  varco recover --data-dir /var/lib/varco`,
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := node.Recover(dataDir, newLogger(cmd.ErrOrStderr(), slog.LevelWarn))
			if err != nil {
				return err
			}
			w := cmd.OutOrStdout()
			if output.json() {
				return printValue(w, struct {
					Name     string    `json:"name"`
					Region   string    `json:"region"`
					Buckets  int       `json:"buckets"`
					LastSeen time.Time `json:"last_seen"`
					Dropped  []string  `json:"dropped"`
				}{r.Name, r.Region, r.Buckets, r.LastSeen.UTC(), append([]string{}, r.Dropped...)})
			}
			say(w, "%s is now the only member of region %s, with %s as of %s.",
				r.Name, r.Region, plural(r.Buckets, "bucket"), r.LastSeen.UTC().Format(time.RFC3339))
			if len(r.Dropped) > 0 {
				say(w, "Dropped: %s.", strings.Join(r.Dropped, ", "))
			}
			say(w, "Start it with 'varco serve' as before. Other nodes join it with empty data directories.")
			return nil
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", os.Getenv("VARCO_DATA_DIR"), "the survivor's data `directory`; also read from VARCO_DATA_DIR")
	output.register(cmd)
	return destructive(cmd, func([]string) (string, error) {
		if dataDir == "" {
			return "", usageError(cmd, errors.New("--data-dir is required"))
		}
		return fmt.Sprintf("%s\n\nRecover from %s?", recoverWarning, printable(dataDir)), nil
	})
}
