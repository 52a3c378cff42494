package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/ring"
)

const waitEvery = 100 * time.Millisecond

func waitCommand() *cobra.Command {
	var members uint
	cmd := remoteCommand(2*time.Minute, &cobra.Command{
		Use:   "wait",
		Short: "Wait until the region has settled",
		Long: `Wait until the node answers, every member is serving and has its vote, and every
partition is where it belongs. It is then safe to stop the next node.`,
		Example: `  systemctl restart varco && varco wait
  varco wait --members 5 --timeout 10m`,
		Args: arguments(0, 0),
	}, func(ctx context.Context, r *remote, _ []string) error {
		why := errors.New("the node has not answered")
		for {
			switch s, err := r.admin.Status(ctx, &varcov1.StatusRequest{}); {
			case err == nil:
				why = unsettled(s, int(members))
				if why == nil {
					return r.print(s, func(w io.Writer) {
						say(w, "Region %s has settled, with %s.", s.Region, plural(len(s.Members), "member"))
					})
				}
			case refusedForGood(err):
				return err
			case ctx.Err() == nil:
				why = err
				r.conn.ResetConnectBackoff()
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("not settled after %s: %w", r.timeout, why)
			case <-time.After(waitEvery):
			}
		}
	})
	cmd.Flags().UintVar(&members, "members", 0, "also wait until the region has this `number` of members")
	return cmd
}

// refusedForGood tells a node that said no from one that is still starting or stopping.
func refusedForGood(err error) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.code != codes.Unavailable
}

// unsettled returns what a region has yet to do, or nil. Zero members is any number.
func unsettled(s *varcov1.StatusResponse, members int) error {
	switch {
	case !s.Ready || s.Stale:
		return fmt.Errorf("%s is not in service: %s", s.Node, strings.Join(s.Problems, "; "))
	case s.Leader == "":
		return errors.New("the region has no leader")
	case members != 0 && len(s.Members) != members:
		return fmt.Errorf("the region has %s, not %d", plural(len(s.Members), "member"), members)
	}
	var names []string
	voters := 0
	for _, m := range s.Members {
		if m.State != node.Serving.String() {
			return fmt.Errorf("%s is %s", m.Name, m.State)
		}
		if !m.Reachable {
			return fmt.Errorf("%s is out of reach", m.Name)
		}
		names = append(names, m.Name)
		if m.Voter {
			voters++
		}
	}
	if voters < min(len(s.Members), consensus.MaxVoters) {
		return errors.New("a member has yet to get its vote")
	}
	shares := make([]int32, len(names))
	for _, i := range ring.Place(names, bucket.Partitions) {
		shares[i]++
	}
	for i, m := range s.Members {
		if m.Partitions != shares[i] {
			return fmt.Errorf("%s has %d partitions, and is to have %d", m.Name, m.Partitions, shares[i])
		}
	}
	return nil
}
