package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

func statusCommand() *cobra.Command {
	return remoteCommand(defaultTimeout, &cobra.Command{
		Use:   "status",
		Short: "Show the region's members, the other regions, and anything degraded",
		Example: `  varco status
  varco status --addr 10.0.0.2 --output json`,
		Args: arguments(0, 0),
	}, func(ctx context.Context, r *remote, _ []string) error {
		s, err := r.admin.Status(ctx, &varcov1.StatusRequest{})
		if err != nil {
			return err
		}
		return r.print(s, func(w io.Writer) { printStatus(w, s) })
	})
}

func printStatus(w io.Writer, s *varcov1.StatusResponse) {
	revision := "none"
	if s.PolicyRevision > 0 {
		revision = fmt.Sprint("revision ", s.PolicyRevision)
	}
	var head table
	head.row("Region", fmt.Sprintf("%s, as %s sees it", s.Region, s.Node))
	head.row("Leader", cmp.Or(s.Leader, "none"))
	if s.Bearable != nil {
		head.row("Can lose", display.Bearable(int(*s.Bearable)))
	}
	head.row("Policy", revision)
	if versions := display.Versions(s.Members); versions != "" {
		head.row("Version", versions)
	}
	head.row("Level", display.Level(s.Upgrade))
	head.row("Buckets", fmt.Sprintf("%d of at most %d", s.Buckets, s.MaxBuckets))
	if s.Unowned > 0 {
		head.row("Unowned", plural(int(s.Unowned), "partition"))
	}
	head.print(w)

	if len(s.Members) > 0 {
		var members table
		members.row("NAME", "ADDRESS", "STATE", "ROLE", "REACHABLE", "PARTITIONS", "LOSSES")
		for _, m := range s.Members {
			members.row(m.Name, m.Addr, m.State, display.Role(m), yesNo(m.Reachable), m.Partitions, m.Losses)
		}
		fmt.Fprintln(w)
		members.print(w)
	}
	printRegions(w, s.Regions)
	printWarnings(w, s.Warnings)
	printBehind(w, s.Upgrade)
	if len(s.Problems) > 0 {
		fmt.Fprintln(w, "\nProblems:")
		for _, problem := range s.Problems {
			say(w, "  %s", problem)
		}
	}
}

func healthCommand() *cobra.Command {
	return remoteCommand(3*time.Second, &cobra.Command{
		Use:   "health",
		Short: "Exit 0 if a node can answer checks, else 1",
		Long:  "Exit 0 if a node can answer checks, degraded or not, else 1. It says what /readyz says.",
		Example: `  varco health
  HEALTHCHECK CMD ["/varco", "health"]    # in a Dockerfile`,
		Args: arguments(0, 0),
	}, func(ctx context.Context, r *remote, _ []string) error {
		health, err := healthpb.NewHealthClient(r.conn).Check(ctx, &healthpb.HealthCheckRequest{})
		if err != nil {
			return err
		}
		ready := health.Status == healthpb.HealthCheckResponse_SERVING
		if r.output.json() {
			err = printValue(r.out, map[string]bool{"ready": ready})
		} else if ready {
			say(r.out, "ready")
		}
		if !ready {
			return fmt.Errorf("%s is not ready: 'varco status' says why", r.addr)
		}
		return err
	})
}
