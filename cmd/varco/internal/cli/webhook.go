package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/cmd/varco/internal/daemon"
	"github.com/varco-limiter/varco/node"
)

func registerWebhook(flags *pflag.FlagSet, w *daemon.Webhook) {
	flags.StringVar(&w.URL, "webhook-url", "", "the `URL` that the warnings of notify are posted to")
	flags.StringVar(&w.SecretFile, "webhook-secret-file", "", "a `file` with the secret that signs them, from 'varco keygen' or the receiver")
}

func webhookCommand() *cobra.Command {
	return group("webhook", "Try the receiver of warnings", webhookTestCommand())
}

func webhookTestCommand() *cobra.Command {
	var (
		to     daemon.Webhook
		output format
	)
	cmd := &cobra.Command{
		Use:   "test",
		Short: "Send a sample warning to a webhook's receiver",
		Long: `Send a sample warning from this machine, signed as a node would sign it, and exit 0 if the
receiver answers with a 2xx. It needs no cluster.

The sample's type is usage.threshold.test. As for serve, the flags are also read from
VARCO_WEBHOOK_URL and VARCO_WEBHOOK_SECRET_FILE.`,
		Example: `  varco webhook test --webhook-url https://billing.example.com/hooks/varco --webhook-secret-file webhook.secret`,
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := readEnvironment(cmd.Flags()); err != nil {
				return err
			}
			sender, err := to.Open()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), node.WarningTimeout)
			defer cancel()
			sample, err := sender.SendSample(ctx)
			if err != nil {
				return fmt.Errorf("the sample was not delivered: %w", err)
			}
			if output.json() {
				return printValue(cmd.OutOrStdout(), sample)
			}
			say(cmd.OutOrStdout(), "The receiver took the sample %s.", sample.ID)
			return nil
		},
	}
	registerWebhook(cmd.Flags(), &to)
	output.register(cmd)
	return cmd
}

// printWarnings is a part of the status, for a region that has or can deliver warnings.
func printWarnings(w io.Writer, s *varcov1.Warnings) {
	if s == nil {
		return
	}
	counts := []string{fmt.Sprint(s.Fired, " fired"), fmt.Sprintf("%d waiting of at most %d", s.Waiting, s.MaxWaiting)}
	if s.Expired > 0 {
		counts = append(counts, fmt.Sprint(s.Expired, " given up"))
	}
	fmt.Fprintln(w, "\nWarnings:", strings.Join(counts, ", "))
	if len(s.Channels) == 0 {
		return
	}
	var t table
	t.row("  CHANNEL", "COURIER", "DELIVERED", "WAITING", "OLDEST", "LAST FAILURE")
	for _, c := range s.Channels {
		oldest := "-"
		if c.Waiting > 0 {
			oldest = span(c.OldestMs)
		}
		t.row("  "+c.Name, cmp.Or(c.Courier, "none"), c.Delivered, c.Waiting, oldest, cmp.Or(c.Cause, "-"))
	}
	t.print(w)
}
