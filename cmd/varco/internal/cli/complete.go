package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varco-limiter/varco/api/kafka"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/cmd/varco/internal/load"
)

// completionTimeout is how long a press of Tab may wait for a node.
const completionTimeout = 2 * time.Second

func completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script that completes varco in bash, zsh, fish or powershell",
		Long: `Print the script that completes varco in bash, zsh, fish or powershell. Limits, attributes,
nodes, revisions and regions are asked of the node that the command would talk to.`,
		Example: `  varco completion bash > ~/.local/share/bash-completion/completions/varco
  varco completion zsh > "${fpath[1]}/_varco"
  varco completion fish > ~/.config/fish/completions/varco.fish`,
		Args:      arguments(1, 1),
		ValidArgs: shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, w := cmd.Root(), cmd.OutOrStdout(); strings.ToLower(args[0]) {
			case "bash":
				return root.GenBashCompletionV2(w, true)
			case "zsh":
				return root.GenZshCompletion(w)
			case "fish":
				return root.GenFishCompletion(w, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(w)
			}
			return fmt.Errorf("there is no completion for %q: give one of %s", args[0], choices(shells))
		},
	}
}

// addCompletion chooses what to offer by the placeholders, such as FILE, in the usage of cmd and its flags.
func addCompletion(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
		cmd.ValidArgsFunction = completeOffline
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if _, has := cmd.GetFlagCompletionFunc(f.Name); !has && f.NoOptDefVal == "" {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(f.Name, completeFlag(f)))
		}
	})
}

func completeFlag(f *pflag.Flag) cobra.CompletionFunc {
	switch kind, _ := pflag.UnquoteUsage(f); strings.ToLower(kind) {
	case "file":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "directory":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	values := map[string][]string{
		"mode": texts(load.Modes), "distribution": texts(load.Distributions), "from": {"envoy"}, "dates": {"dmy", "mdy"},
		"log-level": {"debug", "info", "warn", "error"}, "kafka-sasl": kafka.Mechanisms, "expires": {"1h", "1d", "30d", "never"},
		"paths": {"exact", "loose"},
	}[f.Name]
	if choice, ok := f.Value.(*format); ok {
		values = choice.choices
	}
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}

func texts[T ~string](all []T) (names []string) {
	for _, name := range all {
		names = append(names, string(name))
	}
	return names
}

func completeOffline(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	switch parameterAt(cmd, len(args)) {
	case "FILE", "OLD", "PATH", "POLICY", "TESTS":
		return nil, cobra.ShellCompDirectiveDefault
	case "NAME=VALUE":
		if parameterAt(cmd, 0) == "FILE" && args[0] != "-" {
			cmd.SetErr(io.Discard) // its warnings
			if p, err := loadPolicy(cmd, args[0]); err == nil {
				return completeAttribute(p, nil, args[1:])
			}
		}
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// complete offers what the node knows, and nothing if it does not answer.
func (r *remote) complete(cmd *cobra.Command, args []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
	parameter := parameterAt(cmd, len(args))
	if !slices.Contains([]string{"LIMIT", "NAME=VALUE", "NAME", "REVISION"}, parameter) || r.connect(cmd) != nil {
		return completeOffline(cmd, args, typed)
	}
	defer r.conn.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	switch {
	case parameter == "NAME" && cmd.Parent().Name() == "token":
		list, _ := varcov1.NewTokensClient(r.conn).ListTokens(ctx, &varcov1.ListTokensRequest{})
		for _, t := range list.GetTokens() {
			offers = append(offers, offer(t.Name, strings.Join(t.Rights, ",")))
		}
	case parameter == "NAME":
		s, _ := r.admin.Status(ctx, &varcov1.StatusRequest{})
		for _, m := range s.GetMembers() {
			offers = append(offers, offer(m.Name, m.State))
		}
	case parameter == "REVISION":
		history, _ := r.admin.PolicyHistory(ctx, historyOfPart(cmd))
		for _, revision := range history.GetRevisions() {
			offers = append(offers, offer(fmt.Sprint(revision.Number), moment(revision.AppliedAt)+" "+revision.Note))
		}
	default:
		p, _, _ := r.wholeInForce(ctx)
		if p == nil {
			break
		}
		var named *bucket.Limit
		for _, l := range p.Limits {
			offers = append(offers, offer(l.Name, l.Algorithm.String()))
			if len(args) > 0 && l.Name == args[0] {
				named = l
			}
		}
		if parameter == "NAME=VALUE" {
			return completeAttribute(p, named, args)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// completeRegion offers those where the revision that is given, or else any, was applied.
func (r *remote) completeRegion(cmd *cobra.Command, args []string, _ string) (offers []string, _ cobra.ShellCompDirective) {
	number, err := revisionArgument(args)
	if err != nil || r.connect(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer r.conn.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	history, _ := r.admin.PolicyHistory(ctx, historyOfPart(cmd))
	for _, revision := range history.GetRevisions() {
		if region := printable(revision.Region); (number == 0 || number == revision.Number) && !slices.Contains(offers, region) {
			offers = append(offers, region)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

// historyOfPart asks for the revisions that a command with a partFlag works on.
func historyOfPart(cmd *cobra.Command) *varcov1.PolicyHistoryRequest {
	return &varcov1.PolicyHistoryRequest{Part: cmd.Flag("part").Value.String()}
}

func offer(text, description string) string {
	return cobra.CompletionWithDesc(printable(text), printable(description))
}

// completeAttribute offers those that are not given yet. Under a limit it offers only the
// ones that name a subject, until they do: the others can only choose a variant.
func completeAttribute(p *policy.Policy, l *bucket.Limit, args []string) (offers []string, _ cobra.ShellCompDirective) {
	var given []bucket.Attribute
	for _, arg := range args {
		if name, value, ok := strings.Cut(arg, "="); ok {
			given = append(given, bucket.Attribute{Name: name, Value: value})
		}
	}
	var incomplete error
	if l != nil {
		_, incomplete = p.Select(l.Name, given)
	}
	for _, name := range p.Attributes() {
		wanted := incomplete == nil
		if !wanted {
			p.EachCounted(l, []bucket.Attribute{{Name: name, Value: "any"}}, func(string, string) { wanted = true })
		}
		if wanted && !slices.ContainsFunc(given, func(a bucket.Attribute) bool { return a.Name == name }) {
			offers = append(offers, printable(name)+"=")
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
